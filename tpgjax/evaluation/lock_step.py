"""The schedule for accelerators: a *game* is one individual in one episode, and gets a lane.

All lanes run the same few kernels, though each is at its own point in its game. A lane whose game
has ended takes the next from a queue, so work follows the live games, and memory the lanes.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Environment
from tpgjax.backend.loops import batch_max
from tpgjax.backend.tables import gather, length, scatter, tree_where
from tpgjax.heads.actor import Actor
from tpgjax.learning.returns import Return, discounted
from tpgjax.learning.rollout import Starts, step_bits, transition

# More lanes than fill a large GPU only lengthen the rounds in which the last games finish.
_MAX_LANES = 2**17
_MAX_BYTES = 2**31
# Between two looks at the queue. The host has to wait for each look.
_ROUNDS = 32


class _Lanes(NamedTuple):
    """Each array is [lanes], apart from the carry."""

    game: Array
    who: Array
    now: Starts  # the keys, and the latest states and observations
    time: Array
    earned: Return
    alive: Array
    steps: Array


def play_games(
    env: Environment,
    actor: Actor,
    individuals: Array,
    starts: Starts,
    games: Array,
    count: Array,
    lanes: int,
) -> tuple[Array, Array]:
    """Play the first `count` of `games`, numbered by individual and then by episode.

    Returns float32[individuals × episodes] with their returns, and the number of steps.
    """
    episodes, size = length(starts), len(individuals) * length(starts)
    each = jax.tree.leaves(jax.eval_shape(lambda: (actor.start(1), gather(starts, games[0]))))
    room = _MAX_BYTES // sum(4 * array.size for array in each)
    lanes = max(1, min(lanes, len(games), _MAX_LANES, room))

    def deal(place: Array) -> _Lanes:
        game = jnp.where(place < count, gather(games, place), size)
        now, time = gather(starts, game % episodes), jnp.zeros(lanes, jnp.int32)
        finite = jnp.isfinite(now.obs).all(1)
        who = gather(individuals, game // episodes)
        return _Lanes(game, who, now, time, Return.start(finite), finite & (place < count), time)

    def play_round(_: Array, both: tuple[_Lanes, Any]) -> tuple[_Lanes, Any]:
        at, carry = both
        words = step_bits(at.now.keys, at.time)
        action, carry = actor.act(at.who, carry, words, at.now.obs.T, at.alive)
        states, obs, reward, finite, ends = transition(
            env, at.now.keys, at.time, at.now.states, action
        )
        moved = at._replace(
            now=Starts(at.now.keys, states, obs.T),
            time=at.time + 1,
            earned=at.earned.plus(discounted(reward, env.discount, at.time), finite),
            alive=finite & ~ends & (at.time + 1 < env.max_steps),
            steps=at.steps + 1,
        )
        return tree_where(at.alive & ~actor.busy(carry), moved, at), carry

    def play_rounds(state: Any) -> Any:
        at, carry, taken, returns = state
        at, carry = lax.fori_loop(0, _ROUNDS, play_round, (at, carry))
        free = ~at.alive
        returns = scatter(returns, jnp.where(free, at.game, size), at.earned.total)
        places = taken + jnp.cumsum(free, dtype=jnp.int32)
        at = tree_where(free, deal(places - 1)._replace(steps=at.steps), at)
        return at, actor.restart(carry, free), jnp.minimum(places[-1], count), returns

    first = deal(jnp.arange(lanes, dtype=jnp.int32))
    state = first, actor.start(lanes), jnp.int32(lanes), jnp.zeros(size, jnp.float32)
    at, *_, returns = lax.while_loop(
        lambda s: batch_max((s[0].game < size).any()), play_rounds, state
    )
    return returns, jnp.float32(at.steps).sum()
