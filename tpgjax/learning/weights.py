"""Sarsa's weights, stored with each tile's last visit for the lazy traces."""

from typing import NamedTuple

import jax.numpy as jnp
from flax.struct import PyTreeNode, field
from jax import Array, lax

from tpgjax.backend.loops import change_rows, each_cell
from tpgjax.backend.tables import gather_flat, gather_slices, scatter


class LastVisit(NamedTuple):
    """When a tile was last active, and for which action."""

    entry: Array  # of the `LazyTraces`
    action: Array


class WeightTable(PyTreeNode):
    """Each tile's weights and then its last visit, and a spare row for padding.

    It is one flat array: XLA would copy one of two that change in step, or one that is reshaped.
    """

    words: Array  # uint32[(tiles + 1) × (actions + 1)]
    actions: int = field(pytree_node=False)

    @staticmethod
    def of(weights: Array) -> "WeightTable":
        """Give each tile a last visit at entry 0, which has no pending update."""
        return WeightTable(jnp.pad(_to_words(weights), ((0, 1), (0, 1))).ravel(), weights.shape[1])

    def all_weights(self) -> Array:
        """Return float32[tiles, actions], without the pending updates."""
        return _to_floats(self.words.reshape(-1, self._width)[:-1, :-1])

    def weights(self, tiles: Array) -> Array:
        """Return float32[..., actions] for some tiles, with zeros for padding."""
        rows = jnp.minimum(tiles, len(self.words) // self._width - 1) * self._width
        return _to_floats(gather_slices(self.words, rows, self.actions))

    def last_visits(self, tiles: Array) -> LastVisit:
        """Return the last visits of some tiles, with entry 0 for padding."""
        words = gather_flat(self.words, tiles * self._width + self.actions)
        return self._split(jnp.where(jnp.int32(tiles) >= 0, words, 0))

    def update(self, tiles: Array, action: Array, amount: Array, visit: LastVisit) -> "WeightTable":
        """Add to one weight of each of some distinct tiles, and record their visit."""

        def update_one(words: Array, cell: tuple[Array, ...]) -> Array:
            weight_at, amount, visit_at, visit = cell
            weight = _to_floats(gather_flat(words, weight_at)) + amount
            return scatter(scatter(words, weight_at, _to_words(weight)), visit_at, visit)

        rows, words = tiles * self._width, visit.entry << self._action_bits | visit.action
        cells = rows + action, amount, rows + self.actions, words
        return WeightTable(each_cell(update_one, self.words, cells), self.actions)

    def flush(self, pending: Array, back: Array, first: Array, last: Array) -> "WeightTable":
        """Apply `pending[entry]` to a range of tiles, and move their visits `back` entries."""
        back = back << self._action_bits

        def flush_one(row: Array) -> Array:
            entry, action = self._split(visit := row[-1])
            column = jnp.arange(self._width, dtype=jnp.uint32)
            updated = _to_words(_to_floats(row) + gather_flat(pending, entry))
            row = jnp.where(column == action, updated, row)
            return jnp.where(column == self.actions, jnp.maximum(visit, back) - back, row)

        rows = change_rows(flush_one, self.words.reshape(-1, self._width), first, last + 1)
        return WeightTable(rows.ravel(), self.actions)

    @property
    def _width(self) -> int:
        return self.actions + 1

    @property
    def _action_bits(self) -> int:
        return (self.actions - 1).bit_length()

    def _split(self, words: Array) -> LastVisit:
        return LastVisit(words >> self._action_bits, words & (2**self._action_bits - 1))


def _to_floats(words: Array) -> Array:
    return lax.bitcast_convert_type(words, jnp.float32)


def _to_words(floats: Array) -> Array:
    return lax.bitcast_convert_type(floats, jnp.uint32)
