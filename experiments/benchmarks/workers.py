"""Training in Gymnasium on two cores, against two bare simulators that take random actions."""

import time

import gymnasium
import loky
import psutil
from harness import pin, read_options

import envs_jax
import tpgjax

TASKS = {"HalfCheetah-v5": 3, "Swimmer-v5": 2, "LunarLander-v3": 12}  # with their generations


def bare_rate(task: str, seconds: float, draws_ahead: bool) -> float:
    """Return one simulator's steps a second. Drawing a real action can take half a step's time."""
    env = gymnasium.make(task)
    drawn = [env.action_space.sample() for _ in range(1000)]
    env.reset(seed=0)
    steps, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        for action in drawn:
            *_, terminated, truncated, _ = env.step(
                action if draws_ahead else env.action_space.sample()
            )
            if terminated or truncated:
                env.reset()
        steps += len(drawn)
    return steps / (time.perf_counter() - start)


def two_bare(task: str, seconds: float) -> list[float]:
    """Return the rate of two at once: drawing each action, and with actions drawn ahead."""
    with loky.ProcessPoolExecutor(2) as pool:
        return [
            sum(pool.map(bare_rate, [task] * 2, [seconds] * 2, [ahead] * 2))
            for ahead in (False, True)
        ]


def compare(task: str, generations: int, quick: bool) -> None:
    env, marks, peak = envs_jax.make(f"gymnasium:{task}"), [], 0

    def mark(generation: int, info: tpgjax.Info) -> None:
        nonlocal peak
        marks.append((time.perf_counter(), float(info.env_steps)))
        peak = max([peak, *(each.memory_info().rss for each in psutil.Process().children())])

    seconds = 0.1 if quick else 2
    before = two_bare(task, seconds)
    small = {"roots": 10} if quick else {}
    algo = tpgjax.best_for(env)(env, finalists=1, **small)
    tpgjax.train(algo, 1 + generations, callback=mark, workers=2)
    plain, ahead = ((a + b) / 2 for a, b in zip(before, two_bare(task, seconds), strict=True))
    # The first generation includes compilation.
    rate = sum(steps for _, steps in marks[1:]) / (marks[-1][0] - marks[0][0])
    print(
        f"{task}: {rate:,.0f} steps a second, {rate / plain:.0%} of {plain:,.0f}, and "
        f"{rate / ahead:.0%} of {ahead:,.0f} with actions drawn ahead; "
        f"a worker takes {peak / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    options = read_options(__doc__, "all", *TASKS)
    pin(2)
    chosen = TASKS if options.case == "all" else {options.case: TASKS[options.case]}
    for name, length in ({"CartPole-v1": 1} if options.quick else chosen).items():
        compare(name, length, options.quick)
