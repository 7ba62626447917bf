"""Gradient-descent Sarsa(λ) with replacing traces, for agents (*lanes*) that learn side by side."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax.fusion import stored
from envs_jax.random import derive, uniform
from envs_jax.settings import check_number
from tpgjax.backend.loops import fold_rows, sum_rows
from tpgjax.backend.tables import next_power_of_two, pick, take
from tpgjax.features.encoding import Encoder
from tpgjax.learning.traces import LazyTraces
from tpgjax.learning.weights import LastVisit, WeightTable

_MARGIN = 32  # times the largest return that an agent's rewards could add up to
_MAX_VISITS = 2**31  # A last visit, with its action, must fit in one word.


class SarsaRules(NamedTuple):
    """The paper's α, λ and ε."""

    alpha: ArrayLike = 0.1
    trace_decay: ArrayLike = 0.95
    epsilon: ArrayLike = 0.05


class Transition(NamedTuple):
    """What each lane has just seen. Each array is [lanes]."""

    inputs: Sequence[Array]
    reward: Array
    terminated: Array
    follows: Array  # whether an action led here, unlike at the start of an episode
    fails: Array  # whether the reward or an input is not finite, which ends the episode
    bits: Array  # random, for the choice of an action


def choose_action(values: Sequence[Array], bits: Array, epsilon: ArrayLike = 0.0) -> Array:
    """Return the action of the highest value, or with probability ε any. Ties break at random."""
    best, explores = values[0], uniform(derive(bits, 0)) < epsilon
    for value in values[1:]:
        best = jnp.where(value > best, value, best)
    counts = [jnp.float32(0)]
    for value in values:
        counts.append(counts[-1] + jnp.float32(explores | (value >= best)))
    draw = uniform(bits) * counts[-1]
    return sum((jnp.int32(count <= draw) for count in counts[1:-1]), jnp.zeros_like(bits, "int32"))


class _Pending(NamedTuple):
    """The pending update of an active tile: to which action's weight, and how large."""

    action: Array
    amount: Array
    trace: Array


class SarsaCarry(NamedTuple):
    """Agents in the middle of learning."""

    table: WeightTable
    traces: LazyTraces
    action: Array  # int32[lanes]: the one to take now
    expected: Array  # float32[lanes]: its value
    best: Array  # float32[lanes]: the highest value of any action in this state
    largest: Array  # float32[lanes]: the size of the largest reward so far
    scratch: tuple[Array, Array]
    pending: _Pending  # scratch space too

    @staticmethod
    def start(encoder: Encoder, table: WeightTable, traces: LazyTraces) -> "SarsaCarry":
        visits = traces.history.size * next_power_of_two(table.actions, 2)
        check_number("max_steps × agents × actions", visits, int, 1, _MAX_VISITS)
        cells, zeros = jnp.float32(encoder.first), jnp.zeros(traces.lanes, jnp.float32)
        pending = _Pending(jnp.uint32(encoder.first), cells, cells)
        action = jnp.int32(zeros)
        return SarsaCarry(table, traces, action, zeros, zeros, zeros, encoder.scratch(), pending)

    def update(
        self,
        encoder: Encoder,
        rules: SarsaRules,
        gamma: ArrayLike,
        max_steps: int,
        seen: Transition,
    ) -> "SarsaCarry":
        """Choose a′ for the new state, and learn from the step that led there.

        After every `BLOCK` updates the caller must close the block of the traces.
        """
        _, tiles = scratch = encoder.encode(seen.inputs, self.scratch)
        pending, values = self._read(encoder, tiles)
        values = stored(values)
        action = stored(choose_action(values, seen.bits, rules.epsilon))
        value = pick(values, action)
        target = seen.reward + jnp.where(seen.terminated, 0, gamma * value)
        largest = jnp.where(seen.fails, self.largest, jnp.maximum(self.largest, abs(seen.reward)))
        # A failure is worth −∞. Its stand-in stays far below the best action.
        horizon = jnp.minimum(max_steps, 1 / jnp.maximum(1 - jnp.float32(gamma), 1e-9))
        worst = self.best - _MARGIN * horizon * jnp.where(largest > 0, largest, 1)
        td_error = jnp.where(seen.fails, worst, target) - self.expected
        learns = seen.follows & jnp.isfinite(td_error)
        groups = jnp.float32(jnp.maximum(encoder.groups, 1))
        change = jnp.where(learns, rules.alpha * td_error, 0) / groups
        table, gain = self._write(encoder, tiles, pending, action, change)
        decay = jnp.where(seen.follows, jnp.float32(gamma * rules.trace_decay), 0)
        traces, best = self.traces.step(change, decay), functools.reduce(jnp.maximum, values)
        return SarsaCarry(table, traces, action, value + gain, best, largest, scratch, pending)

    def _read(self, encoder: Encoder, tiles: Array) -> tuple[_Pending, list[Array]]:
        """Return the active tiles' pending updates, and each action's value with those included."""
        look_up, actions = self.traces.reader(encoder.spread), range(self.table.actions)

        def read(band: Array) -> tuple[_Pending, Any]:
            visit = self.table.last_visits(tile := take(tiles, band))
            pending = _Pending(visit.action, *look_up(visit.entry))
            weights = self.table.weights(tile.reshape(-1, self.traces.lanes)).sum(0)
            amounts = [jnp.where(pending.action == a, pending.amount, 0) for a in actions]
            return pending, (weights, amounts)

        pending, (weights, amounts) = sum_rows(read, encoder.bands, len(tiles), self.pending)
        return pending, [weights[:, a] + encoder.totals(amounts[a]) for a in actions]

    def _write(
        self, encoder: Encoder, tiles: Array, pending: _Pending, action: Array, change: Array
    ) -> tuple[WeightTable, Array]:
        """Apply the active tiles' pending updates and this step's change, and record their visit.

        Returns the table, and how much the change added to the action's value.
        """
        entries = self.traces.entry(self.traces.time + 1) + jnp.arange(len(action), dtype="uint32")
        visit = LastVisit(encoder.spread(entries), encoder.spread(jnp.uint32(action)))
        change = encoder.spread(change)

        def write(band: Array, carry: tuple[WeightTable, Array]) -> tuple[WeightTable, Array]:
            last_action, amount, trace = take(pending, band)
            more = change * trace
            table = carry[0].update(take(tiles, band), last_action, amount + more, visit)
            return table, carry[1] + jnp.where(last_action == visit.action, more, 0)

        start = self.table, jnp.zeros_like(change)
        table, gain = fold_rows(write, encoder.bands, len(tiles), start)
        return table, encoder.totals(gain)

    def flush(self, first_tile: Array, last_tile: Array) -> "SarsaCarry":
        """Apply the pending updates of a range of tiles. The traces must be at a block's end."""
        back = self.traces.entry(self.traces.time - self.traces.start)
        table = self.table.flush(self.traces.history.ravel(), back, first_tile, last_tile)
        return self._replace(table=table, traces=self.traces.flushed())
