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
from tpgjax.backend.devices import shard_count, sharded_update
from tpgjax.backend.loops import batch_max, each_cell, in_lock_step
from tpgjax.backend.random import key_of
from tpgjax.backend.tables import gather, length, next_power_of_two, scatter, take, tree_where
from tpgjax.features.agents import Agents
from tpgjax.features.encoding import MIN_CELLS, VECTOR, Encoder, LoweredSet
from tpgjax.features.programs import LoweredPrograms, Programs
from tpgjax.learning.returns import Return, all_finite, discounted
from tpgjax.learning.sarsa import SarsaCarry, SarsaRules, Transition
from tpgjax.learning.traces import BLOCK, MIN_PERIOD, LazyTraces
from tpgjax.learning.weights import WeightTable

_MAX_LANES = 128


class SarsaResult(NamedTuple):
    """What `learn` returns."""

    agents: Agents
    returns: Array  # float32[agents, episodes], exploration included
    steps: Array  # float32[]: of the environment


class _Batch(NamedTuple):
    """Agents that learn side by side on one device."""

    encoder: Encoder
    seeds: Array  # uint32[lanes, 2]
    quotas: Array  # int32[lanes]
    first_tile: Array
    last_tile: Array


class _Progress(NamedTuple):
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
        keys: One for each agent. Agents with the same key get the same random numbers.
        tiles: Roughly how many an agent has. It affects only speed and rounding, from 10,000 up.
        quotas: int32[agents]: each one plays only its last so many episodes.
        programs: Those whose bids the features measure, if any.

    >>> import envs_jax, jax, tpgjax
    >>> env, keys = envs_jax.CartPole(), jax.random.split(jax.random.key(0), 2)
    >>> agents = tpgjax.Agents.of(tpgjax.parse_features("Scalar(angle)", env), 2, actions=2)
    >>> tpgjax.learn(env, agents, keys, episodes=5).returns.shape
    (2, 5)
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
    lowered = programs and programs.lowered()
    encoders = jax.vmap(Encoder.of)(jax.vmap(jax.vmap(LoweredSet.of))(sets, first))
    jobs = _Batch(encoders, seeds, quotas, first[:, 0], last)

    period = next_power_of_two(tiles // 4, MIN_PERIOD)

    def job(words: Array, i: Array) -> tuple[Array, Any]:
        batch, traces = take(jobs, i), LazyTraces.empty(env.max_steps, len(lane), period)
        sarsa = SarsaCarry.start(batch.encoder, WeightTable(words, actions), traces)
        sarsa, returns, steps = _learn_batch(env, lowered, rules, sarsa, batch, episodes)
        return sarsa.table.words, (returns[:, :each].T, steps)

    words, (returns, steps) = sharded_update(job, WeightTable.of(agents.weights).words, batches)
    agents = agents._replace(weights=WeightTable(words, actions).all_weights())
    return SarsaResult(agents, returns.reshape(-1, episodes)[:count], jnp.float32(steps).sum())


def _batches(agents: int) -> int:
    """Return the number of batches. Wide batches are quicker, but each core should have one.

    None gets so narrow that a band holds two groups, since the cores would then affect rounding.
    """
    cores = shard_count()
    return max(1, min(cores * -(-agents // (cores * _MAX_LANES)), agents // MIN_CELLS))


def _learn_batch(
    env: Environment,
    programs: LoweredPrograms | None,
    rules: SarsaRules,
    sarsa: SarsaCarry,
    batch: _Batch,
    episodes: int,
) -> tuple[SarsaCarry, Array, Array]:
    """Return the carry after learning, the returns[episodes, lanes] and each lane's steps."""
    lanes = len(batch.quotas)

    def step(carry: tuple[SarsaCarry, _Progress], _: None) -> tuple[Any, Any]:
        sarsa, progress = carry
        progress, seen = _advance(env, progress, sarsa.action, batch.seeds, episodes)
        if programs:
            seen = seen._replace(inputs=programs.read(seen.inputs))
        ended = jnp.where(progress.over == 1, progress.episode, episodes)
        sarsa = sarsa.update(batch.encoder, rules, env.discount, env.max_steps, seen)
        return (sarsa, progress), (ended, progress.earned.total)

    def block(carry: Any) -> Any:
        (sarsa, progress), (ended, totals) = lax.scan(step, carry[:2], length=BLOCK)
        cells = (ended * lanes + jnp.arange(lanes)[None]).ravel(), totals.ravel()
        returns = each_cell(lambda returns, cell: scatter(returns, *cell), carry[2], cells)
        return sarsa._replace(traces=sarsa.traces.close_block()), progress, returns

    def is_learning(carry: Any) -> Array:
        return batch_max((carry[1].episode < episodes).any())

    def period(carry: Any) -> Any:
        sarsa, *rest = lax.while_loop(lambda c: is_learning(c) & ~c[0].traces.is_full, block, carry)
        return sarsa.flush(batch.first_tile, batch.last_tile), *rest

    zeros, float_zeros = jnp.zeros(lanes, jnp.int32), jnp.zeros(lanes, jnp.float32)
    state, _ = jax.vmap(env.reset)(key_of(*batch.seeds.T[:2]))
    before = jnp.where(batch.quotas > 0, episodes - batch.quotas - 1, episodes)
    progress = _Progress(state, before, zeros, zeros + 1, Return(float_zeros, float_zeros), zeros)
    start = sarsa, progress, jnp.zeros(episodes * lanes + 1, jnp.float32)
    sarsa, progress, returns = lax.while_loop(is_learning, period, start)
    return sarsa, returns[:-1].reshape(-1, lanes), progress.steps


def _advance(
    env: Environment, progress: _Progress, action: Array, seeds: Array, episodes: int
) -> tuple[_Progress, Transition]:
    """Take a step, or start the next episode where one is over."""
    over, episode = progress.over == 1, jnp.minimum(progress.episode + progress.over, episodes)
    time = jnp.where(over, 0, progress.time + 1)
    high, low = stored((derive(seeds[:, 0], episode), seeds[:, 1] + 2 * jnp.uint32(time)))

    def move(key: Array, over: Array, state: Any, action: Array) -> Any:
        (fresh, first), (state, step) = env.reset(key), env.step(key, state, action)
        # If it is split before `vmap`, XLA never has to assemble the observation.
        inputs = list(jnp.float32(first)), list(jnp.float32(step.obs))
        return *tree_where(over, (fresh, inputs[0]), (state, inputs[1])), step[1:]

    moved = jax.vmap(move)(key_of(high, low), over, progress.state, action)
    state, inputs, (reward, terminated, truncated) = stored(moved)
    reward = jnp.where(over, 0, jnp.float32(reward))
    finite = all_finite(reward, *inputs)
    ends = ~over & (terminated | truncated | (time >= env.max_steps))
    earned = tree_where(over, Return.start(over), progress.earned)
    follows = ~over & (episode < episodes)
    progress = _Progress(
        state=state,
        episode=episode,
        time=time,
        over=jnp.int32(ends | ~finite),
        earned=earned.plus(discounted(reward, env.discount, progress.time), finite),
        steps=progress.steps + jnp.int32(follows),
    )
    return progress, Transition(inputs, reward, terminated, follows, ~finite, derive(high, low + 1))
