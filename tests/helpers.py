import contextlib
import json
import math
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax

STORED = Path(__file__).parent / "files" / "stored"
cpu_only = pytest.mark.skipif(jax.default_backend() != "cpu", reason="about the CPU's code")

# Many tests train these, some at full length, so `train` optimises them. Rates, physics, seeds and
# generations may differ at no cost.
COMMON = [
    tpgjax.TPG(envs_jax.make("cartpole")),
    tpgjax.TPGActionPrograms(envs_jax.make("cartpole-continuous")),
    tpgjax.FeatureDiscovery.preset("paper", envs_jax.make("knight-joust")),
    tpgjax.Sarsa.preset("paper", envs_jax.make("knight-joust")),
]
UNOPTIMISED = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}  # for a new process


def slow(*values):
    """One case of a parametrised test, for `make test-all` alone."""
    return pytest.param(*values, marks=pytest.mark.slow)


def is_common(algo):
    algo = algo._with(scaling=None) if hasattr(algo, "scaling") else algo
    return jax.tree.structure(algo) in map(jax.tree.structure, COMMON)


@contextlib.contextmanager
def optimised(wanted=True):
    """Choose whether what is first compiled here gets optimised machine code on a CPU.

    That doubles the time to compile, runs ten times as fast, and rounds differently: the two
    sides of a bit-for-bit comparison must choose alike. XLA's own passes run either way.
    """
    flag = "jax_disable_most_optimizations"
    before = jax.config.read(flag)
    jax.config.update(flag, not wanted and jax.default_backend() == "cpu")
    try:
        yield
    finally:
        jax.config.update(flag, before)


def assert_rate(events, probability):
    """The share of true events is within 4.5 standard errors of the probability."""
    assert np.size(events) > 200
    error = math.sqrt(probability * (1 - probability) / np.size(events))
    assert abs(np.mean(events) - probability) <= 4.5 * error, (np.mean(events), probability)


def assert_uniform(values, choices):
    assert set(np.unique(values)) <= set(choices)
    for choice in choices:
        assert_rate(values == choice, 1 / len(choices))


def assert_same(*trees):
    def plain(leaf):
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return jax.random.key_data(leaf) if is_key else leaf

    chex.assert_trees_all_equal(*(jax.tree.map(plain, tree) for tree in trees))


def stack(rows):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *rows)


def policy_content(teams=([0, 1],), learners=None):
    """What a CartPole policy file holds. By default it pushes the way that the pole is going."""
    inputs = ["position", "velocity", "angle", "spin"]
    balance = ["add r0 $angle", "double r0 r0", "add r0 $spin"]
    return {
        "format": "tpgjax-policy",
        "version": 1,
        "environment": {"name": "cartpole", "inputs": inputs, "actions": 2},
        "head": "atomic",
        "instructions": "stable",
        "registers": 4,
        "teams": list(teams),
        "learners": learners or [{"action": 0, "program": []}, {"action": 1, "program": balance}],
    }


def load_content(folder, content, **options):
    (folder / "policy.json").write_text(json.dumps(content))
    return tpgjax.load_policy(folder / "policy.json", **options)


class Guess(envs_jax.Environment):
    """Each step pays 1 for telling the sign of a fresh random input."""

    name = "guess"
    input_names = ("sign", "noise")
    action_space = envs_jax.Discrete(2)
    max_steps = 10

    def reset(self, key):
        obs = jax.random.uniform(key, (len(self.input_names),), jnp.float32, -1, 1)
        return obs, obs

    def step(self, key, state, action):
        obs, _ = self.reset(key)
        reward = jnp.float32((state[0] > 0) == (action == 1))
        return obs, envs_jax.Step(obs, reward, jnp.bool_(False), jnp.bool_(False))


def guess_policy(folder, env):
    """Takes action 1 where the first input is positive."""
    learners = [{"action": 0, "program": []}, {"action": 1, "program": ["add r0 $sign"]}]
    environment = {"name": "guess", "inputs": list(env.input_names), "actions": 2}
    content = policy_content(learners=learners) | {"environment": environment}
    return load_content(folder, content, env=env)


def classes_of(samples):
    return np.array(["low", "middle", "high"])[np.digitize(np.asarray(samples)[:, 1], [102, 104])]


NAMES = "width", "height", "depth"
SAMPLES = np.random.default_rng(0).uniform(100, 106, (96, 3))
CLASSES = envs_jax.Classification(SAMPLES, classes_of(SAMPLES), NAMES)
