"""Scoring a policy in any environment."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Environment
from tpgjax.chance import seed_key
from tpgjax.heads.policy import AnyPolicy
from tpgjax.rollout.evaluate import checked_episodes, returns_of
from tpgjax.runs.simulators import simulator

TEST_EPISODES = 1000
_TEST_STREAM = 2**31  # Training splits a seed's key, which folds in small numbers only.


def evaluate(policy: AnyPolicy, env: Environment, key: Array, episodes: int = 1000) -> Array:
    """Return float32[episodes]: the policy's return in each of that many fresh episodes.

    The environment's physics may differ from those of training. Rewards are discounted as the
    environment declares. An episode that stops being finite returns −∞. With an environment in
    JAX, this is a pure function.
    """
    episodes = checked_episodes(policy, env, key, episodes)
    if not env.on_host:
        return returns_of(policy, env, key, episodes)
    with simulator(env) as opened:
        returns, _ = opened.play(policy.actor(), np.array([policy.root]), key, episodes)
    return jnp.asarray(returns[0])


def key_of_test(seed: int) -> Array:
    """Return the key of episodes that training from that seed never sees."""
    return jax.random.fold_in(seed_key(seed), np.uint32(_TEST_STREAM))


def score_on_test(policy: AnyPolicy, seed: int, episodes: int = TEST_EPISODES) -> dict[str, Any]:
    """Sum up a policy's returns on a seed's test episodes."""
    returns = np.asarray(evaluate(policy, policy.env, key_of_test(seed), episodes), float)
    with np.errstate(invalid="ignore"):
        scores = {name: float(getattr(returns, name)()) for name in ("mean", "std", "min", "max")}
    return scores | {"episodes": len(returns)}
