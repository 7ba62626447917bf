"""Exported C beside the library: its actions, its returns in Gymnasium, and its speed."""

import subprocess
import tempfile
from pathlib import Path
from statistics import fmean, median
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from c_policy import CC, CPolicy, visits
from harness import SCRATCH, read_options

import envs_jax
import tpgjax


class Chase(envs_jax.Environment):
    """Many inputs and a mixed action: follow the first input, and tell the sign of the last."""

    name = "chase"
    input_names = tuple(f"x{i}" for i in range(32))
    action_space = envs_jax.Mixed((envs_jax.Box((-1.0,), (1.0,)), envs_jax.Discrete(3)))
    max_steps = 20

    def reset(self, key: jax.Array) -> Any:
        obs = jax.random.uniform(key, (32,), jnp.float32, -1, 1)
        return obs, obs

    def step(self, key: jax.Array, state: Any, action: Any) -> Any:
        (real,), choice = action
        reward = jnp.float32(choice == jnp.int32(state[-1] > 0)) - abs(real - state[0])
        obs, _ = self.reset(key)
        return obs, envs_jax.Step(obs, reward, jnp.bool_(False), jnp.bool_(False))


GYMNASIUM = {
    "cartpole": "CartPole-v1",
    "acrobot": "Acrobot-v1",
    "mountain-car": "MountainCar-v0",
    "pendulum": "Pendulum-v1",
}
# The algorithm, the environment, and settings.
KINDS: list[tuple[str, str, dict[str, Any]]] = [
    ("tpg", "cartpole", {}),
    ("tpg", "acrobot", {"instructions": "canonical", "generations": 10}),
    ("tpg", "mountain-car", {"lasting_registers": True, "generations": 10}),
    ("tpg", "cartpole", {"preset": "paper", "generations": 20}),
    ("tpg", "cartpole", {"preset": "paper", "instructions": "canonical", "generations": 20}),
    ("lgp", "cartpole", {"generations": 10}),
    ("tpg-action-programs", "pendulum", {"generations": 20}),
    ("tpg-action-programs", "chase", {"generations": 30}),
    ("tpg-memory", "cartpole", {"generations": 10}),
    ("tpg-memory", "cartpole-continuous", {"preset": "paper", "generations": 10}),
    ("tpg-reinforce", "cartpole-continuous", {"rounds": 10}),
    ("tpg-alternating", "cartpole-continuous", {"generations": 5, "phase": 5}),
    ("feature-discovery", "knight-joust", {"generations": 5}),
    ("feature-discovery", "keepaway", {"preset": "paper", "programs": 12}),
    ("sarsa", "mountain-car", {}),
    ("sarsa", "knight-joust", {}),
    ("sarsa", "keepaway", {"generations": 2}),
    ("sarsa", "mini-soccer", {"generations": 2}),
    ("sarsa-tabular", "knight-joust", {}),
]


def trained(algorithm: str, name: str, settings: dict[str, Any], seed: int = 0) -> Any:
    env = Chase() if name == "chase" else envs_jax.make(name)
    kind, settings = tpgjax.ALGORITHMS[algorithm], dict(settings)
    preset = settings.pop("preset", None)
    algo = kind.preset(preset, env, **settings) if preset else kind(env, **settings)
    return tpgjax.train(algo, seed=seed).policy


def compiled(policy: Any) -> CPolicy:
    return CPolicy(policy, Path(tempfile.mkdtemp(dir=SCRATCH)))


def differences(policy: Any, exported: CPolicy, states: int) -> int:
    """Count the visited states in which the two take different actions."""
    wrong: list[bool] = []
    while len(wrong) < states:
        wrong.extend(exported.differs(*visits(policy, jax.random.key(len(wrong)), 256)))
    return sum(wrong[:states])


def gymnasium_returns(policy: Any, exported: CPolicy, episodes: int) -> list[float]:
    """Return the mean of the library's agent and of the C policy, from the same starts."""
    env, agent = gymnasium.make(GYMNASIUM[policy.env.name]), policy.agent()
    rng = np.random.default_rng(0)

    def in_c(observation: Any) -> Any:
        return np.array(exported(observation, rng.integers(2**32))[0])[()]

    def episode(reset: Any, decide: Any, seed: int) -> float:
        reset()
        (observation, _), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(decide(observation))
            total, over = total + float(reward), terminated or truncated
        return total

    players = (agent.reset, agent), (exported.reset, in_c)
    return [fmean(episode(*player, seed) for seed in range(episodes)) for player in players]


def nanoseconds(policy: Any) -> float:
    """Time decisions on visited states, with the policy in a translation unit of its own."""
    source = compiled(policy).source
    timer, driver = source.with_name("timer"), Path(__file__).with_suffix(".c")
    subprocess.run([*CC, "-I", source.parent, "-o", timer, driver, source, "-lm"], check=True)
    obs, *_, alive = visits(policy, jax.random.key(0), 256)
    return float(subprocess.check_output(timer, input=obs[alive][:100_000].tobytes()))


def actions(quick: bool) -> None:
    states, episodes = (1000, 1) if quick else (100_000, 100)
    print(
        f"| Algorithm | Environment | Settings | Differ, of {states:,} | Gymnasium: library | C |"
    )
    print("|---|---|---|---|---|---|")
    for algorithm, name, settings in KINDS[: 1 if quick else None]:
        policy = trained(algorithm, name, settings | ({"generations": 2} if quick else {}))
        exported, returns = compiled(policy), ["", ""]
        if name in GYMNASIUM:
            returns = [f"{mean:.2f}" for mean in gymnasium_returns(policy, exported, episodes)]
        wrong = differences(policy, exported, states)
        given = ", ".join(f"{key} {value}" for key, value in settings.items())
        print("|", " | ".join([algorithm, name, given, str(wrong), *returns]), "|", flush=True)


def speed(quick: bool) -> None:
    times = []
    for seed in range(1 if quick else 10):
        policy = trained("tpg", "cartpole", {"generations": 2} if quick else {}, seed)
        pruned = tpgjax.prune(policy, policy.env, jax.random.key(seed))
        times.append(nanoseconds(pruned))
        print(
            f"seed {seed}: {policy.graph.learner_count} learners take {nanoseconds(policy):.1f} ns;"
            f" pruned, {pruned.graph.learner_count} take {times[-1]:.1f} ns",
            flush=True,
        )
    print(f"a pruned champion's decision: median {median(times):.1f} ns, most {max(times):.1f} ns")


if __name__ == "__main__":
    options = read_options(__doc__, "actions", "speed")
    {"actions": actions, "speed": speed}[options.case](options.quick)
