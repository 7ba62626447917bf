"""Long returns are exact, and steps that are not finite are neither sought nor kept quiet."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import Guess, guess_policy
from tpgjax.learning.returns import floored

KEY = jax.random.key(0)


class Long(Guess):
    components = envs_jax.Components(scalars={"sign": (-1, 1)})
    max_steps = 100_000
    each: float = 0.0
    first: float = 0.0

    def reset(self, key):
        return jnp.float32(self.first), jnp.ones(2, jnp.float32)

    def step(self, key, bonus, action):
        return 0 * bonus, envs_jax.Step(jnp.ones(2, jnp.float32), self.each + bonus, False, False)


class Patient(Long):
    discount = 0.99999


@pytest.mark.parametrize(
    "schedule", ["row-by-row", pytest.param("lock-step", marks=pytest.mark.slow)]
)
def test_a_long_return_does_not_drift(tmp_path, schedule):
    with tpgjax.use_schedule(schedule):
        for env, expected in (Long(1.1, 0.0), 110_000), (Long(-0.001, 1e5), 99_900):
            (total,) = tpgjax.evaluate(guess_policy(tmp_path, env), env, KEY, 1)
            assert float(total) == pytest.approx(expected, rel=2e-7)


def test_nor_does_a_discounted_one_while_agents_learn():
    env = Patient(1.1, 0.0)
    agents = tpgjax.Agents.of(tpgjax.parse_features("Scalar(sign)", env), 1, 2)
    total = tpgjax.learn(env, agents, KEY[None], 1).returns.item()
    assert total == pytest.approx((1.1 * 0.99999 ** np.arange(100_000)).sum(), rel=1e-6)


class Track(envs_jax.Environment):
    """Staying near 0 costs least. To leave the track spoils the reward or the input."""

    name, input_names, action_space, max_steps = "track", ("x",), envs_jax.Discrete(2), 20
    components = envs_jax.Components(scalars={"x": (-1, 1)})
    reward: float = 0.0
    reading: float = 0.0

    def reset(self, key):
        x = jax.random.uniform(key, (1,), jnp.float32, -1)
        return x, x

    def step(self, key, x, action):
        x += jnp.where(action == 1, 0.1, -0.1)
        off = abs(x[0]) > 1.05
        reward = jnp.where(off, self.reward, -abs(x[0]))
        return x, envs_jax.Step(jnp.where(off, self.reading, x), reward, off, False)


@pytest.mark.parametrize(
    "kind", [tpgjax.Sarsa, pytest.param(tpgjax.FeatureDiscovery, marks=pytest.mark.slow)]
)
def test_agents_learn_to_avoid_steps_that_are_not_finite(kind):
    for env in Track(-np.inf, 0.0), Track(np.nan, 0.0), Track(0.0, np.nan):
        policy = tpgjax.train(kind(env, agents=8, generations=10, ranges="declared")).policy
        assert np.isinf(tpgjax.evaluate(policy, env, KEY, 200)).mean() < 0.06


def test_fewer_failures_rank_higher():
    returns = jnp.float32([[5, -np.inf, np.nan], [-9, -9, -np.inf], [-9, -9, -9]])
    assert floored(returns).mean(1).argsort().tolist() == [0, 1, 2]


class Glitch(Guess):
    """The second input is NaN on the fourth step of one episode in five."""

    def reset(self, key):
        obs, _ = super().reset(key)
        return jnp.float32([0, obs[1] > 0.6]), obs

    def step(self, key, state, action):
        time, is_cursed = state = state + jnp.float32([1, 0])
        obs = jnp.stack([time, jnp.where((time == 4) & (is_cursed > 0), jnp.nan, 0)])
        return state, envs_jax.Step(obs, jnp.float32(action), False, False)


@pytest.mark.slow
def test_a_run_whose_every_score_is_minus_infinity_says_why(tpgjax_command):
    message = "every score was −∞ in 2 of 2 generations: the input noise is nan at step 4"
    with pytest.raises(tpgjax.InputError, match=message):
        tpgjax.train(tpgjax.TPG(Glitch(), roots=10, finalists=1), 2)
    train = f"train {__name__}:Glitch --set roots=10 --set finalists=1 --generations 2 --out a"
    assert message in tpgjax_command(train, 2).err
    assert json.loads(Path("a/summary.json").read_text())["runs"][0]["test_mean"] is None
