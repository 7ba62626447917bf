"""Gradient-descent Sarsa(λ) with replacing traces, for agents (*lanes*) that learn side by side."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax.fusion import stored
from envs_jax.random import derive, uniform
from tpgjax.backend.loops import fold_rows, sum_rows
from tpgjax.backend.tables import pick, take
from tpgjax.features.encoding import Encoder
from tpgjax.learning.traces import LazyTraces
from tpgjax.learning.weights import LastVisit, WeightTable

_MARGIN = 32  # times the largest return that an agent's rewards could add up to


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
    words: Array  # random, for the choice of an action


def all_finite(reward: Array, inputs: Sequence[Array]) -> Array:
    return functools.reduce(jnp.logical_and, map(jnp.isfinite, [reward, *inputs]))


def choose_action(values: Sequence[Array], words: Array, epsilon: ArrayLike = 0.0) -> Array:
    """Return the action of the highest value, or with chance ε any. Ties are broken at random."""
    best, explores = values[0], uniform(derive(words, 0)) < epsilon
    for value in values[1:]:
        best = jnp.where(value > best, value, best)
    counts = [jnp.float32(0)]
    for value in values:
        counts.append(counts[-1] + jnp.float32(explores | (value >= best)))
    draw = uniform(words) * counts[-1]
    return sum((jnp.int32(count <= draw) for count in counts[1:-1]), jnp.zeros_like(words, "int32"))


class _Debt(NamedTuple):
    """What an active tile is owed."""

    action: Array
    owed: Array
    trace: Array


class SarsaCarry(NamedTuple):
    """Agents in the middle of learning."""

    table: WeightTable
    ledger: LazyTraces
    action: Array  # int32[lanes]: the one to take now
    expected: Array  # float32[lanes]: its value
    best: Array  # float32[lanes]: the value of the best action in its place
    largest: Array  # float32[lanes]: the size of the largest reward so far
    scratch: tuple[Array, Array]
    debts: _Debt  # scratch space too

    @staticmethod
    def start(encoder: Encoder, table: WeightTable, ledger: LazyTraces) -> "SarsaCarry":
        cells, zeros = jnp.float32(encoder.first), jnp.zeros(ledger.lanes, jnp.float32)
        debts = _Debt(jnp.uint32(encoder.first), cells, cells)
        return SarsaCarry(
            table, ledger, jnp.int32(zeros), zeros, zeros, zeros, encoder.scratch(), debts
        )

    def update(
        self,
        encoder: Encoder,
        rules: SarsaRules,
        gamma: ArrayLike,
        max_steps: int,
        seen: Transition,
    ) -> "SarsaCarry":
        """Choose a′ for the new state, and learn from the step that led there.

        After every `BLOCK` updates the ledger must close its block.
        """
        _, tiles = scratch = encoder.encode(seen.inputs, self.scratch)
        debts, values = self._read(encoder, tiles)
        values = stored(values)
        action = stored(choose_action(values, seen.words, rules.epsilon))
        value = pick(values, action)
        target = seen.reward + jnp.where(seen.terminated, 0, gamma * value)
        largest = jnp.where(seen.fails, self.largest, jnp.maximum(self.largest, abs(seen.reward)))
        # A failure is worth −∞. Its stand-in stays far below the best action.
        horizon = jnp.minimum(max_steps, 1 / jnp.maximum(1 - jnp.float32(gamma), 1e-9))
        worst = self.best - _MARGIN * horizon * jnp.where(largest > 0, largest, 1)
        error = jnp.where(seen.fails, worst, target) - self.expected
        learns = seen.follows & jnp.isfinite(error)
        groups = jnp.float32(jnp.maximum(encoder.groups, 1))
        change = jnp.where(learns, rules.alpha * error, 0) / groups
        table, gain = self._write(encoder, tiles, debts, action, change)
        decay = jnp.where(seen.follows, jnp.float32(gamma * rules.trace_decay), 0)
        ledger, best = self.ledger.step(change, decay), functools.reduce(jnp.maximum, values)
        return SarsaCarry(table, ledger, action, value + gain, best, largest, scratch, debts)

    def _read(self, encoder: Encoder, tiles: Array) -> tuple[_Debt, list[Array]]:
        """Return what the active tiles are owed, and each action's value with that included."""
        look_up = self.ledger.reader(encoder.spread)

        def read(band: Array) -> tuple[_Debt, Any]:
            entry, marked = self.table.stamps(tile := take(tiles, band))
            debt = _Debt(marked, *look_up(entry))
            weights = self.table.weights(tile.reshape(-1, self.ledger.lanes)).sum(0)
            owed = [jnp.where(marked == a, debt.owed, 0) for a in range(self.table.actions)]
            return debt, (weights, owed)

        debts, (weights, owed) = sum_rows(read, encoder.bands, len(tiles), self.debts)
        return debts, [weights[:, a] + encoder.totals(each) for a, each in enumerate(owed)]

    def _write(
        self, encoder: Encoder, tiles: Array, debts: _Debt, action: Array, change: Array
    ) -> tuple[WeightTable, Array]:
        """Pay the active tiles, this step's change too, and stamp them for the action.

        Returns the table, and how much the change added to the action's value.
        """
        entries = self.ledger.entry(self.ledger.time + 1) + jnp.arange(len(action), dtype="uint32")
        stamp = LastVisit(encoder.spread(entries), encoder.spread(jnp.uint32(action)))
        change = encoder.spread(change)

        def write(band: Array, carry: tuple[WeightTable, Array]) -> tuple[WeightTable, Array]:
            debt = take(debts, band)
            more = change * debt.trace
            table = carry[0].pay(take(tiles, band), debt.action, debt.owed + more, stamp)
            return table, carry[1] + jnp.where(debt.action == stamp.action, more, 0)

        start = self.table, jnp.zeros_like(change)
        table, gain = fold_rows(write, encoder.bands, len(tiles), start)
        return table, encoder.totals(gain)

    def settle(self, start: int, first_tile: Array, last_tile: Array) -> "SarsaCarry":
        """Have a range of tiles collect their dues, and set the ledger's clock back to `start`.

        The ledger must have just closed a block.
        """
        back = self.ledger.entry(self.ledger.time - start)
        table = self.table.collect(self.ledger.books.ravel(), back, first_tile, last_tile)
        return self._replace(table=table, ledger=self.ledger.paid(start))
