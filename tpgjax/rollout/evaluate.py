"""Score a policy."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Environment
from envs_jax.settings import check_number
from tpgjax.heads.policy import Policy, check_fit
from tpgjax.rollout.episodes import Starts
from tpgjax.rollout.schedule import play

MOST_EPISODES = 10**7


def evaluate(policy: Policy, env: Environment, key: Array, episodes: int = 1000) -> Array:
    """Return float32[episodes]: the policy's return in each of that many fresh episodes.

    The environment's physics may differ from those of training. Rewards are discounted as the
    environment declares. An episode that stops being finite returns −∞.
    """
    episodes = check_number("episodes", episodes, int, 1, MOST_EPISODES)
    check_fit(policy.env.name, policy.env.input_names, policy.env.action_space.n, env)
    policy.graph.refuse_cycles()
    return _evaluate(policy, env, key, episodes)


@functools.partial(jax.jit, static_argnames="episodes")
def _evaluate(policy: Policy, env: Environment, key: Array, episodes: int) -> Array:
    starts = Starts.draw(env, key, episodes)
    return play(env, policy.actor(), policy.root[None], jnp.int32(1), starts).returns[0]
