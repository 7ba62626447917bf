"""Scoring a policy in any environment."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Classification, Environment, InputError, make
from envs_jax.settings import check_number
from tpgjax.backend.random import seed_key
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.evaluator import Lineup
from tpgjax.policies.policy import AnyPolicy, check_fit, check_policy

MAX_EPISODES = 10**7
TEST_EPISODES = 1000
_TEST_EPISODES_ON_HOST = 100
# Training splits a seed's key, which folds in small numbers only.
_TEST_STREAM, _VALIDATION_STREAM, _PROGRESS_STREAM = 2**31, 2**31 + 2, 2**31 + 3


def evaluate(policy: AnyPolicy, env: Any, key: Array, episodes: int | None = None) -> Array:
    """Return float32[episodes]: the policy's return in each of that many fresh episodes.

    By default those are 1,000 or, in a `Classification`, each sample once.
    `env` is whatever `envs_jax.make` takes, with the same spaces as in training. Rewards are
    discounted as it declares. An episode that stops being finite returns −∞. With an environment in
    JAX, this is a pure function.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=3).policy
    >>> evaluate(policy, policy.env, jax.random.key(0), episodes=2).shape
    (2,)
    """
    env = make(env)
    episodes = _usual_episodes(env) if episodes is None else episodes
    episodes = checked_episodes(policy, env, key, episodes)
    return jnp.asarray(_played(policy, env, key, episodes)[0])


def checked_episodes(policy: AnyPolicy, env: Environment, key: Array, episodes: int) -> int:
    """Refuse arguments that `evaluate` cannot serve."""
    check_policy(policy)
    if not hasattr(key, "dtype"):
        raise InputError(f"key must come from jax.random.key(seed), not be {key!r:.100}")
    check_fit(policy.env, env)
    if isinstance(env, Classification) and env.labels != policy.env.labels:
        raise InputError(
            f"this policy's labels are {policy.env.labels!s:.200}; pass them as classes"
        )
    return check_number("episodes", episodes, int, 1, MAX_EPISODES)


def lineup_of(policy: AnyPolicy, key: Array) -> Lineup:
    return Lineup(policy.actor(), policy.root[None], jnp.int32(1), key)


def returns_and_steps(
    policy: AnyPolicy, env: Environment, key: Array, episodes: int
) -> tuple[Array, Any]:
    """`evaluate` without its checks, and the steps that it took."""
    played = evaluator_for(env)(env, lineup_of(policy, key), episodes)
    return played.scores[0], played.env_steps


_compiled = jax.jit(returns_and_steps, static_argnames="episodes")


def _played(policy: AnyPolicy, env: Environment, key: Array, episodes: int) -> tuple[Array, Any]:
    play = returns_and_steps if evaluator_for(env).on_host else _compiled
    return play(policy, env, key, episodes)


def _usual_episodes(env: Environment) -> int:
    has_samples = isinstance(env, Classification) and len(env.y)
    return min(has_samples, MAX_EPISODES) or TEST_EPISODES


def default_test_episodes(env: Environment) -> int:
    """Return on how many episodes a run is tested: fewer, if the simulator is slow."""
    return _TEST_EPISODES_ON_HOST if evaluator_for(env).on_host else _usual_episodes(env)


def key_of_test(seed: int) -> Array:
    """Return the key of episodes that training from that seed never sees."""
    return jax.random.fold_in(seed_key(seed), np.uint32(_TEST_STREAM))


def score_on_test(policy: AnyPolicy, seed: int, episodes: int | None = None) -> dict[str, Any]:
    """Summarise a policy's returns on a seed's test episodes. No sample counts twice."""
    episodes = default_test_episodes(policy.env) if episodes is None else episodes
    if isinstance(policy.env, Classification) and isinstance(episodes, int):
        episodes = min(episodes, _usual_episodes(policy.env))
    returns = np.asarray(evaluate(policy, policy.env, key_of_test(seed), episodes), float)
    with np.errstate(invalid="ignore"):
        scores = {name: float(getattr(returns, name)()) for name in ("mean", "std", "min", "max")}
    return scores | {"episodes": len(returns)}


def score_in_training(
    policy: AnyPolicy, seed: int, generation: int, episodes: int
) -> tuple[float, int]:
    """Return a mean on episodes that neither training nor the test plays, and their steps."""
    key = jax.random.fold_in(seed_key(seed), np.uint32(_PROGRESS_STREAM))
    returns, steps = _played(policy, policy.env, jax.random.fold_in(key, generation), episodes)
    return float(np.asarray(returns, float).mean()), int(steps)


def score_on_validation(policy: AnyPolicy) -> float:
    """Return the mean by which seeds are compared, on episodes apart from any test's."""
    key = jax.random.fold_in(seed_key(0), np.uint32(_VALIDATION_STREAM))
    episodes = default_test_episodes(policy.env)
    return float(np.asarray(evaluate(policy, policy.env, key, episodes), float).mean())
