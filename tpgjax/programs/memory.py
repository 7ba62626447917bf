"""Indexed memory with probabilistic writes (thesis sections 2.4.4 and 4.3.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax.random import derive, mix_bits
from tpgjax.backend.loops import in_lock_step
from tpgjax.programs.instructions import clamp

# For each row, the chance that a write reaches one of its cells.
MEMORIES: dict[str, tuple[float, ...]] = {
    "none": (),
    "wright": tuple(0.7 - (0.2 * row) ** 2 for row in range(5)),
    "smith-heywood": tuple(0.25 - (0.01 * row) ** 2 for row in [*range(49, -1, -1), *range(50)]),
}

MULTIPLIER = 0x93D765DD  # for a 32-bit congruential generator, from Steele and Vigna's tables


def thresholds(chances: Sequence[float]) -> np.ndarray:
    """Return the number that a random word exceeds with each chance."""
    return np.array([(1 - chance) * (2**32 - 1) for chance in chances]).astype(np.uint32)


def _by_column(row: Array, columns: Sequence[Array]) -> Array:
    """Overwrite a row in place. XLA would not vectorise a concatenation for a CPU."""
    if in_lock_step():
        return jnp.concatenate(columns)
    for k, column in enumerate(columns):
        row = lax.dynamic_update_slice(row, column, (k * len(column),))
    return row


class Memory(NamedTuple):
    """The memory of each lane.

    Columns and lanes share one axis, which is long enough to vectorise even with few lanes.
    """

    cells: Array  # float32[rows, columns × lanes]
    dice: Array  # uint32[columns × lanes]: seeds of the next coins; 0, which never hits, if masked
    parked: Array  # uint32[columns × lanes]: the seeds of the masked lanes, and 0 in the others
    staged: Array  # float32[columns × lanes]: scratch space for the registers of a write

    @staticmethod
    def empty(rows: int, columns: int, lanes: int) -> "Memory":
        # Each is an array of its own, since `act` cannot donate one twice.
        dice, parked, staged = (jnp.zeros(columns * lanes, t) for t in ("uint32", "uint32", "f"))
        return Memory(jnp.zeros((rows, columns * lanes), jnp.float32), dice, parked, staged)

    def cleared(self, lanes: Array) -> "Memory":
        """Empty the marked lanes."""
        return self._replace(cells=jnp.where(self._spread(lanes)[None], 0, self.cells))

    def seeded(self, words: Array, keep: Array | None = None) -> "Memory":
        """Start a step's coins from a random word for each lane, apart from those to `keep`."""
        seeds = [derive(words, jnp.uint32(k)) | 1 for k in range(len(self.dice) // len(words))]
        dice = _by_column(self.dice, seeds)
        if keep is not None:
            dice = jnp.where(self._spread(keep), self.dice | self.parked, dice)
        return self._replace(dice=dice, parked=jnp.zeros_like(self.parked))

    def masked(self, active: Array) -> "Memory":
        """Let only the active lanes write. The others do not even use up coins."""
        seeds = (self.dice | self.parked).reshape(-1, len(active))
        dice = jnp.where(active[None], seeds, 0)
        return self._replace(dice=dice.ravel(), parked=(seeds ^ dice).ravel())

    def read(self, cell: Array, lanes: int) -> Array:
        """Algorithm 14: return one cell, counted row by row, or each lane's own."""
        columns = len(self.dice) // lanes
        row, start = cell // columns, cell % columns * lanes
        if cell.ndim:
            return self.cells.at[row, start + jnp.arange(lanes, dtype="uint32")].get(mode="clip")
        return lax.dynamic_slice(self.cells, (row, start), (1, lanes))[0]

    def write(self, chances: Sequence[float], registers: Sequence[Array]) -> "Memory":
        """Algorithm 13: copy register k to column k of each row, with a coin for each cell."""
        staged = _by_column(self.staged, [clamp(register) for register in registers])
        # The rows take successive outputs of a congruential generator, each one product away.
        jumps = np.array([pow(MULTIPLIER, r + 1, 2**32) for r in range(len(chances))], np.uint32)
        hits = self.dice[None] * jumps[:, None] > thresholds(chances)[:, None]
        cells = jnp.where(hits, staged[None], self.cells)
        return Memory(cells, mix_bits(self.dice), self.parked, staged)  # 0 scrambles to 0

    def _spread(self, lanes: Array) -> Array:
        return jnp.tile(lanes, len(self.dice) // len(lanes))
