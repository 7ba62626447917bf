"""Scoring a policy in any environment."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Classification, Environment
from tpgjax.backend.random import seed_key
from tpgjax.evaluation.simulator import simulator
from tpgjax.evaluation.tracing import MAX_EPISODES, checked_episodes, returns_of
from tpgjax.policies.policy import AnyPolicy

TEST_EPISODES = 1000
_VALIDATION_EPISODES_ON_HOST = 100
# Training splits a seed's key, which folds in small numbers only.
_TEST_STREAM, _VALIDATION_STREAM = 2**31, 2**31 + 2


def evaluate(policy: AnyPolicy, env: Environment, key: Array, episodes: int | None = None) -> Array:
    """Return float32[episodes]: the policy's return in each of that many fresh episodes.

    By default those are 1,000 or, in a `Classification`, each sample once.
    The environment's physics may differ from those of training. Rewards are discounted as the
    environment declares. An episode that stops being finite returns −∞. With an environment in
    JAX, this is a pure function.
    """
    episodes = _usual_episodes(env) if episodes is None else episodes
    episodes = checked_episodes(policy, env, key, episodes)
    if not env.on_host:
        return returns_of(policy, env, key, episodes)
    with simulator(env) as opened:
        returns, _ = opened.play(policy.actor(), np.array([policy.root]), key, episodes)
    return jnp.asarray(returns[0])


def _usual_episodes(env: Environment) -> int:
    has_samples = isinstance(env, Classification) and len(env.y)
    return min(has_samples, MAX_EPISODES) or TEST_EPISODES


def key_of_test(seed: int) -> Array:
    """Return the key of episodes that training from that seed never sees."""
    return jax.random.fold_in(seed_key(seed), np.uint32(_TEST_STREAM))


def score_on_test(policy: AnyPolicy, seed: int, episodes: int | None = None) -> dict[str, Any]:
    """Sum up a policy's returns on a seed's test episodes. No sample counts twice."""
    if isinstance(policy.env, Classification) and isinstance(episodes, int):
        episodes = min(episodes, _usual_episodes(policy.env))
    returns = np.asarray(evaluate(policy, policy.env, key_of_test(seed), episodes), float)
    with np.errstate(invalid="ignore"):
        scores = {name: float(getattr(returns, name)()) for name in ("mean", "std", "min", "max")}
    return scores | {"episodes": len(returns)}


def score_on_validation(policy: AnyPolicy) -> float:
    """Return the mean by which seeds are compared, on episodes apart from any test's."""
    key = jax.random.fold_in(seed_key(0), np.uint32(_VALIDATION_STREAM))
    episodes = _VALIDATION_EPISODES_ON_HOST if policy.env.on_host else None
    return float(np.asarray(evaluate(policy, policy.env, key, episodes), float).mean())
