"""A population of Sarsa agents learning from whole episodes.

Agents are the lanes. Each starts its next episode as soon as it ends one.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Environment
from envs_jax.fusion import stored
from envs_jax.random import derive
from envs_jax.settings import check_number
from tpgjax.backend.devices import shard_count, sharded_update
from tpgjax.backend.loops import batch_max, each_cell, in_lock_step
from tpgjax.backend.random import key_of
from tpgjax.backend.tables import gather, length, next_power_of_two, scatter, take, tree_where
from tpgjax.features.agents import Agents
from tpgjax.features.encoding import MIN_CELLS, VECTOR, Encoder, LoweredSet
from tpgjax.features.programs import LoweredPrograms, Programs
from tpgjax.learning import traces
from tpgjax.learning.returns import Return, discounted
from tpgjax.learning.sarsa import SarsaCarry, SarsaRules, Transition, all_finite
from tpgjax.learning.weights import WeightTable

_MAX_LANES = 128
_MAX_STAMPS = 2**31


class SarsaResult(NamedTuple):
    """What `learn` returns."""

    agents: Agents
    returns: Array  # float32[agents, episodes], exploration included
    steps: Array  # float32[]: of the environment


class _Course(NamedTuple):
    """Where each lane is in its episodes."""

    state: Any
    episode: Array
    time: Array
    over: Array  # int32: the lane has seen the last observation of this episode
    earned: Return  # −∞ if the observation or the reward stopped being finite
    steps: Array


@functools.partial(jax.jit, static_argnames=("episodes", "tiles"))
def learn(
    env: Environment,
    agents: Agents,
    keys: Array,
    episodes: int,
    rules: SarsaRules = SarsaRules(),  # noqa: B008
    tiles: int = 0,
    quotas: Array | None = None,
    programs: Programs | None = None,
) -> SarsaResult:
    """Have each agent learn from that many episodes.

    Args:
        keys: One for each agent. Agents with the same key meet the same chance in each episode.
        tiles: Roughly how many an agent has. It affects only speed and rounding, from 10,000 up.
        quotas: int32[agents]: each one plays only so many of the episodes, the last.
        programs: Those whose bids the features measure, if any.
    """
    count, actions = length(agents.features), agents.weights.shape[1]
    batches = shard_count() if in_lock_step() else _batches(count)
    each = -(-count // batches)
    lane = jnp.arange(each if in_lock_step() or each < 32 else -(-each // VECTOR) * VECTOR)
    numbers = jnp.arange(batches)[:, None] * each + lane[None]
    sets, first, seeds = gather((agents.features, agents.first, jax.random.key_data(keys)), numbers)
    used = (lane[None] < each) & (numbers < count)
    sets = tree_where(used, sets, jax.tree.map(jnp.zeros_like, sets))
    last = jnp.where(used, first + sets.tiles, 0).max(1) - 1
    quotas = jnp.where(used, episodes if quotas is None else gather(quotas, numbers), 0)
    gauges = programs and programs.lowered()
    jobs = (
        jax.vmap(Encoder.of)(jax.vmap(jax.vmap(LoweredSet.of))(sets, first)),
        seeds,
        quotas,
        first[:, 0],
        last,
    )

    start, period = traces.history(env.max_steps), next_power_of_two(tiles // 4, traces.PERIOD)
    stamps = 2 * (start + period) * len(lane) * next_power_of_two(actions, 2)
    check_number("max_steps × agents × actions", stamps, int, 1, _MAX_STAMPS)

    def job(words: Array, batch: Array) -> tuple[Array, Any]:
        encoder, seeds, quotas, first, last = take(jobs, batch)
        learners = SarsaCarry.start(
            encoder, WeightTable(words, actions), traces.LazyTraces.empty(start, period, len(lane))
        )
        learners, returns, steps = _learn_lanes(
            env, encoder, gauges, rules, learners, seeds, quotas, episodes, (start, first, last)
        )
        return learners.table.words, (returns[:, :each].T, steps)

    words, (returns, steps) = sharded_update(job, WeightTable.of(agents.weights).words, batches)
    agents = agents._replace(weights=WeightTable(words, actions).all_weights())
    return SarsaResult(agents, returns.reshape(-1, episodes)[:count], jnp.float32(steps).sum())


def _batches(agents: int) -> int:
    """Wide batches are quicker, but each core should have one.

    None gets so narrow that a band holds two groups, since the cores would then affect rounding.
    """
    cores = shard_count()
    return max(1, min(cores * -(-agents // (cores * _MAX_LANES)), agents // MIN_CELLS))


def _learn_lanes(
    env: Environment,
    encoder: Encoder,
    gauges: LoweredPrograms | None,
    rules: SarsaRules,
    learners: SarsaCarry,
    seeds: Array,
    quotas: Array,
    episodes: int,
    settlement: tuple[int, Array, Array],
) -> tuple[SarsaCarry, Array, Array]:
    """Returns the learners, their returns[episodes, lanes] and each lane's steps."""
    lanes = len(quotas)

    def turn(carry: tuple[SarsaCarry, _Course], _: None) -> tuple[Any, Any]:
        learners, course = carry
        course, seen = _advance(env, course, learners.action, seeds, episodes)
        if gauges:
            seen = seen._replace(inputs=gauges.read(seen.inputs))
        ended = jnp.where(course.over == 1, course.episode, episodes)
        learners = learners.update(encoder, rules, env.discount, env.max_steps, seen)
        return (learners, course), (ended, course.earned.total)

    def block(carry: Any) -> Any:
        (learners, course), (ended, totals) = lax.scan(turn, carry[:2], length=traces.BLOCK)
        cells = (ended * lanes + jnp.arange(lanes)[None]).ravel(), totals.ravel()
        returns = each_cell(lambda returns, cell: scatter(returns, *cell), carry[2], cells)
        return learners._replace(ledger=learners.ledger.close_block()), course, returns

    def is_learning(carry: Any) -> Array:
        return batch_max((carry[1].episode < episodes).any())

    def period(carry: Any) -> Any:
        def has_room(carry: Any) -> Array:
            return is_learning(carry) & ~carry[0].ledger.is_full

        learners, *rest = lax.while_loop(has_room, block, carry)
        return learners.settle(*settlement), *rest

    whole, real = jnp.zeros(lanes, jnp.int32), jnp.zeros(lanes, jnp.float32)
    state, _ = jax.vmap(env.reset)(key_of(*seeds.T[:2]))
    before = jnp.where(quotas > 0, episodes - quotas - 1, episodes)
    course = _Course(state, before, whole, whole + 1, Return(real, real), whole)
    start = learners, course, jnp.zeros(episodes * lanes + 1, jnp.float32)
    learners, course, returns = lax.while_loop(is_learning, period, start)
    return learners, returns[:-1].reshape(-1, lanes), course.steps


def _advance(
    env: Environment, course: _Course, action: Array, seeds: Array, episodes: int
) -> tuple[_Course, Transition]:
    """Take a step, or start the next episode where one is over."""
    over, episode = course.over == 1, jnp.minimum(course.episode + course.over, episodes)
    time = jnp.where(over, 0, course.time + 1)
    high, low = stored((derive(seeds[:, 0], episode), seeds[:, 1] + 2 * jnp.uint32(time)))

    def move(key: Array, over: Array, state: Any, action: Array) -> Any:
        (fresh, first), (state, step) = env.reset(key), env.step(key, state, action)
        # Split before `vmap`, an observation is never put together.
        inputs = list(jnp.float32(first)), list(jnp.float32(step.obs))
        return *tree_where(over, (fresh, inputs[0]), (state, inputs[1])), step[1:]

    moved = jax.vmap(move)(key_of(high, low), over, course.state, action)
    state, inputs, (reward, terminated, truncated) = stored(moved)
    reward = jnp.where(over, 0, jnp.float32(reward))
    finite = all_finite(reward, inputs)
    ends = ~over & (terminated | truncated | (time >= env.max_steps))
    earned = tree_where(over, Return.start(over), course.earned)
    course = _Course(
        state=state,
        episode=episode,
        time=time,
        over=jnp.int32(ends | ~finite),
        earned=earned.plus(discounted(reward, env.discount, course.time), finite),
        steps=course.steps + jnp.int32(~over & (episode < episodes)),
    )
    words = derive(high, low + 1)
    return course, Transition(
        inputs, reward, terminated, ~over & (episode < episodes), ~finite, words
    )
