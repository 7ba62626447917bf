"""The evaluator for environments in JAX."""

import dataclasses
import functools
from typing import NamedTuple, final

import jax
from jax import Array

from envs_jax import Environment
from tpgjax.backend.loops import in_lock_step
from tpgjax.evaluation.evaluator import Evaluation, Evaluator, Lineup, Moments
from tpgjax.evaluation.lock_step import play_in_lock_step
from tpgjax.evaluation.row_by_row import play_row_by_row
from tpgjax.heads.actor import Actor
from tpgjax.learning.rollout import Starts


@final
@dataclasses.dataclass(frozen=True)
class InJax(Evaluator):
    """Plays an environment in JAX, on the schedule that is in use."""

    moments: bool = False
    typical_size: int | None = None

    skips_episodes = False

    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        actor, teams, size, key = lineup
        starts = Starts.draw(env, key, episodes)
        returns, steps, moments = self.play(env, actor, teams, size, starts)
        return Evaluation(returns, lineup.mask(episodes), steps, moments and moments.pooled())

    @functools.partial(jax.jit, static_argnames="self")
    def play(
        self, env: Environment, actor: Actor, teams: Array, size: Array, starts: Starts
    ) -> tuple[Array, Array, Moments | None]:
        """Return the returns[teams, episodes], the steps, and the moments of each episode."""
        if in_lock_step():
            typical = self.typical_size or len(teams)
            return play_in_lock_step(env, actor, teams, size, starts, self.moments, typical)
        return play_row_by_row(env, actor, teams, size, starts, self.moments)


class Outcome(NamedTuple):
    returns: Array  # float32[individuals, episodes]
    steps: Array  # float32[]: simulated for live episodes


@functools.partial(jax.jit, static_argnames="usual")
def play(
    env: Environment,
    actor: Actor,
    individuals: Array,
    count: Array,
    starts: Starts,
    usual: int | None = None,
) -> Outcome:
    """Have the first `count` of `individuals` play every episode. The other rows are zeros.

    Args:
        usual: What `count` tends to be, if far less than all. It affects only speed.

    >>> import envs_jax, tpgjax
    >>> algo, key = tpgjax.TPG(envs_jax.make("cartpole")), jax.random.key(0)
    >>> actor, starts = algo.actor(algo.init(key).graph), Starts.draw(algo.env, key, 8)
    >>> play(algo.env, actor, jax.numpy.arange(3), 3, starts).returns.shape
    (3, 8)
    """
    return Outcome(*InJax(typical_size=usual).play(env, actor, individuals, count, starts)[:2])
