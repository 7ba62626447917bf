"""An algorithm that compiles in milliseconds, for tests of all that surrounds an algorithm."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

import envs_jax
import tpgjax
from tests.helpers import load_content, policy_content

# It lets CartPole's pole fall soon, after a time that depends on the start and the physics.
_LEARNERS = [{"action": 0, "program": []}, {"action": 1, "program": ["add r0 $angle"]}]
with tempfile.TemporaryDirectory() as _folder:
    POLICY = load_content(Path(_folder), policy_content(learners=_LEARNERS))


class State(NamedTuple):
    key: jax.Array
    score: jax.Array
    overflow: jax.Array


class Fake(tpgjax.Algorithm):
    """A score depends on the seed, the rate and the score before, so a faulty resume shows."""

    name, measures_inputs = "fake", False
    rate: float = envs_jax.setting(0.5, "The share of a score that the next one keeps.", 0, 1)

    def init(self, key):
        return State(key, jnp.float32(0), jnp.bool_(False))

    def step(self, state):
        score = self.rate * state.score + jnp.float32(jax.random.key_data(state.key)[-1] + 1)
        return state._replace(score=score), tpgjax.Info(*[score] * 5, jnp.ceil(100 * score))

    def champion(self, state):
        return POLICY._replace(env=self.env)
