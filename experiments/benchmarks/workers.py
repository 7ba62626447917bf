"""Training in Gymnasium on two cores, against two bare simulators that take random actions."""

import multiprocessing
import time

import gymnasium
import psutil
from harness import pin, read_options

TASKS = {"HalfCheetah-v5": 2, "Swimmer-v5": 2, "LunarLander-v3": 12}  # with their generations


def bare_rate(task: str, seconds: float) -> float:
    """Return one simulator's steps a second. The actions are drawn beforehand."""
    env = gymnasium.make(task)
    actions = [env.action_space.sample() for _ in range(1000)]
    env.reset(seed=0)
    steps, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        steps += len(actions)
    return steps / (time.perf_counter() - start)


def two_bare(task: str, seconds: float) -> float:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        return sum(pool.starmap(bare_rate, [(task, seconds)] * 2, chunksize=1))


def compare(task: str, generations: int, quick: bool) -> None:
    import envs_jax  # The bare simulators' processes import this file, and need no JAX.
    import tpgjax

    env, marks, peak = envs_jax.make(f"gymnasium:{task}"), [], 0

    def mark(generation: int, info: tpgjax.Info) -> None:
        nonlocal peak
        marks.append((time.perf_counter(), float(info.env_steps)))
        peak = max([peak, *(each.memory_info().rss for each in psutil.Process().children())])

    before = two_bare(task, 0.1 if quick else 4)
    small = {"roots": 10} if quick else {}
    algo = tpgjax.best_for(env)(env, finalists=1, **small)
    tpgjax.train(algo, 1 + generations, callback=mark, workers=2)
    bare = (before + two_bare(task, 0.1 if quick else 4)) / 2
    # The first generation includes compilation.
    rate = sum(steps for _, steps in marks[1:]) / (marks[-1][0] - marks[0][0])
    print(
        f"{task}: {rate:,.0f} steps a second, {rate / bare:.0%} of {bare:,.0f}; "
        f"a worker takes {peak / 2**20:.0f} MB"
    )


if __name__ == "__main__":
    options = read_options(__doc__, "all", *TASKS)
    pin(2)
    chosen = TASKS if options.case == "all" else {options.case: TASKS[options.case]}
    for name, length in ({"CartPole-v1": 1} if options.quick else chosen).items():
        compare(name, length, options.quick)
