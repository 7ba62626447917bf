"""Gradient-descent Sarsa(λ) with replacing traces, for agents (*lanes*) that learn side by side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax.chance import derive, fraction
from envs_jax.fusion import stored
from tpgjax.features.encoding import Encoder
from tpgjax.features.traces import Ledger
from tpgjax.loops import change_rows, each_cell, fold_rows, sum_rows
from tpgjax.tables import fetch, pick, poke, take


class SarsaRules(NamedTuple):
    """The paper's α, λ and ε."""

    alpha: ArrayLike = 0.1
    trace_decay: ArrayLike = 0.95
    epsilon: ArrayLike = 0.05


class Percept(NamedTuple):
    """What each lane has just seen. Each array is [lanes]."""

    inputs: Sequence[Array]
    reward: Array
    terminated: Array
    follows: Array  # whether an action led here, unlike at the start of an episode
    words: Array  # random, for the choice of an action


def choose_action(values: Sequence[Array], words: Array, epsilon: ArrayLike = 0.0) -> Array:
    """Return the action of the highest value, or with chance ε any. Ties are broken at random."""
    best, explores = values[0], fraction(derive(words, 0)) < epsilon
    for value in values[1:]:
        best = jnp.where(value > best, value, best)
    counts = [jnp.float32(0)]
    for value in values:
        counts.append(counts[-1] + jnp.float32(explores | (value >= best)))
    draw = fraction(words) * counts[-1]
    return sum((jnp.int32(count <= draw) for count in counts[1:-1]), jnp.zeros_like(words, "int32"))


def stamped(weights: Array) -> Array:
    """Return the weights as words, each row with a stamp that is owed nothing, and a spare row."""
    return jnp.pad(_to_words(weights), ((0, 1), (0, 1)))


def unstamped(table: Array) -> Array:
    """Return the weights of a table whose tiles have all collected their due."""
    return _to_floats(table[:-1, :-1])


class _Debt(NamedTuple):
    """What an active tile is owed."""

    action: Array
    owed: Array
    trace: Array


class Learners(NamedTuple):
    """Agents in the middle of learning. A stamp holds a ledger's entry, and then an action."""

    table: Array  # uint32[tiles, actions + 1], from `stamped`
    ledger: Ledger
    action: Array  # int32[lanes]: the one to take now
    expected: Array  # float32[lanes]: its value
    scratch: tuple[Array, Array]
    debts: _Debt  # scratch space too

    @staticmethod
    def start(encoder: Encoder, table: Array, ledger: Ledger) -> "Learners":
        cells, zeros = jnp.float32(encoder.first), jnp.zeros(ledger.lanes, jnp.float32)
        debts = _Debt(jnp.uint32(encoder.first), cells, cells)
        return Learners(table, ledger, jnp.int32(zeros), zeros, encoder.scratch(), debts)

    def update(
        self, encoder: Encoder, rules: SarsaRules, gamma: ArrayLike, seen: Percept
    ) -> "Learners":
        """Choose a′ for the new state, and learn from the step that led there.

        After every `BLOCK` updates the ledger must close its block.
        """
        _, tiles = scratch = encoder.encode(seen.inputs, self.scratch)
        debts, values = self._read(encoder, tiles)
        values = stored(values)
        action = stored(choose_action(values, seen.words, rules.epsilon))
        value = pick(values, action)
        error = seen.reward + jnp.where(seen.terminated, 0, gamma * value) - self.expected
        learns = seen.follows & jnp.isfinite(error)
        groups = jnp.float32(jnp.maximum(encoder.groups, 1))
        change = jnp.where(learns, rules.alpha * error, 0) / groups
        table, gain = self._write(encoder, tiles, debts, action, change)
        decay = jnp.where(seen.follows, jnp.float32(gamma * rules.trace_decay), 0)
        return Learners(
            table, self.ledger.step(change, decay), action, value + gain, scratch, debts
        )

    def _read(self, encoder: Encoder, tiles: Array) -> tuple[_Debt, list[Array]]:
        """Return what the active tiles are owed, and each action's value with that included."""
        look_up = self.ledger.reader(encoder.spread)
        words, width = self.table.ravel(), self.table.shape[1]
        actions = width - 1

        def read(band: Array) -> tuple[_Debt, Any]:
            tile = take(tiles, band)
            stamp = jnp.where(
                take(encoder.first, band) >= 0, fetch(words, tile * width + actions), 0
            )
            entry, marked = self._split(stamp)
            debt = _Debt(marked, *look_up(entry))
            owed = [jnp.where(marked == action, debt.owed, 0) for action in range(actions)]
            rows = encoder.rows(self.table, tile, actions)
            return debt, (_to_floats(rows).sum(0), owed)

        debts, (weights, owed) = sum_rows(read, encoder.bands, len(tiles), self.debts)
        return debts, [weights[:, a] + encoder.totals(owed[a]) for a in range(actions)]

    def _write(
        self, encoder: Encoder, tiles: Array, debts: _Debt, action: Array, change: Array
    ) -> tuple[Array, Array]:
        """Pay the active tiles, this step's change too, and stamp them for the action.

        Returns the table, and how much the change added to the action's value.
        """
        lanes = jnp.arange(self.ledger.lanes, dtype=jnp.uint32)
        stamps = (self.ledger.entry(self.ledger.time + 1) + lanes) << self._action_bits
        stamps, change = encoder.spread(stamps | jnp.uint32(action)), encoder.spread(change)
        width = self.table.shape[1]

        def pay(words: Array, cell: tuple[Array, ...]) -> Array:
            weight_at, owed, stamp_at, stamp = cell
            weight = _to_floats(fetch(words, weight_at)) + owed
            return poke(poke(words, weight_at, _to_words(weight)), stamp_at, stamp)

        def write(band: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            debt, row = take(debts, band), take(tiles, band) * width
            more = change * debt.trace
            words = each_cell(
                pay, carry[0], (row + debt.action, debt.owed + more, row + (width - 1), stamps)
            )
            return words, carry[1] + jnp.where(debt.action == self._split(stamps)[1], more, 0)

        words, gain = fold_rows(
            write, encoder.bands, len(tiles), (self.table.ravel(), jnp.zeros_like(change))
        )
        return words.reshape(-1, width), encoder.totals(gain)

    def settle(self, start: int, first_tile: Array, last_tile: Array) -> "Learners":
        """Have a range of tiles collect their dues, and set the ledger's clock back to `start`.

        The ledger must have just closed a block.
        """
        owed = self.ledger.books.ravel()
        back = self.ledger.entry(self.ledger.time - start) << self._action_bits

        def collect(row: Array) -> Array:
            entry, marked = self._split(stamp := row[-1])
            column = jnp.arange(len(row), dtype=jnp.uint32)
            row = jnp.where(column == marked, _to_words(_to_floats(row) + fetch(owed, entry)), row)
            return jnp.where(column == len(row) - 1, jnp.maximum(stamp, back) - back, row)

        table = change_rows(collect, self.table, first_tile, last_tile + 1)
        return self._replace(table=table, ledger=self.ledger.paid(start))

    @property
    def _action_bits(self) -> int:
        return (self.table.shape[1] - 2).bit_length()

    def _split(self, stamp: Array) -> tuple[Array, Array]:
        return stamp >> self._action_bits, stamp & (2**self._action_bits - 1)


def _to_floats(words: Array) -> Array:
    return lax.bitcast_convert_type(words, jnp.float32)


def _to_words(floats: Array) -> Array:
    return lax.bitcast_convert_type(floats, jnp.uint32)
