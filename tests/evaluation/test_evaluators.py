"""What every built-in evaluator returns."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import Guess, assert_same, guess_policy

KEY = jax.random.key(0)


class Far(Guess):
    """Its second input is far from 0, where a sum of squares would lose it. It ends at random."""

    def reset(self, key):
        obs = super().reset(key)[0] + jnp.float32([0, 3e4])
        return obs, obs

    def step(self, key, state, action):
        state, step = super().step(key, state, action)
        return state, step._replace(terminated=state[0] > 0.5)


class Counter(gymnasium.Env):
    """Counts up from a random start, for a random time."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.float32([seed % 7, 1])
        return self.obs, {}

    def step(self, action):
        self.obs = self.obs + np.float32([1, 0])
        return self.obs, 1.0, bool(self.obs[0] == 9), False, {}


gymnasium.register("Counter-v0", Counter, max_episode_steps=20)


def evaluated(policy, env, capacity):
    lineup = tpgjax.Lineup(policy.actor(), jnp.full(capacity, policy.root), jnp.int32(2), KEY)
    return tpgjax.evaluator_for(env, moments=True)(env, lineup, 20)


def assert_moments(moments, observations):
    assert int(moments.count) == 2 * len(observations)
    np.testing.assert_allclose(moments.mean, observations.mean(0), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, observations.var(0), rtol=0.01, atol=1e-9)


@pytest.mark.parametrize("schedule", ["row-by-row", "lock-step"])
def test_in_jax(schedule, tmp_path):
    policy = guess_policy(tmp_path, env := Far())
    episodes = jax.device_get(tpgjax.trace(policy, env, KEY, 20))
    with tpgjax.use_schedule(schedule):
        scores, mask, steps, moments = jax.jit(evaluated, static_argnums=2)(policy, env, 3)
    assert mask.tolist() == [[True] * 20] * 2 + [[False] * 20]
    assert scores[1].tolist() == (episodes.reward * episodes.alive).sum(1).tolist()
    assert int(steps) == 2 * episodes.alive.sum()
    assert_moments(moments, np.float64(episodes.obs[episodes.alive]))


def test_in_a_simulator_whatever_the_copies_and_the_capacity(tmp_path):
    env, policy = envs_jax.make("gymnasium:Counter-v0", copies=3), guess_policy(tmp_path, Guess())
    scores, mask, steps, moments = evaluated(policy, env, 3)
    assert (mask.sum(), steps) == (40, scores[:2].sum())
    observations = [[x, 1] for length in np.int32(scores[0]) for x in range(9 - length, 9)]
    assert_moments(moments, np.float64(observations))
    assert_same(moments, evaluated(policy, env.replace(copies=7), 11).moments)
