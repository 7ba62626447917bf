"""Indexed memory with probabilistic writes (thesis sections 2.4.4 and 4.3.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax.random import derive, mix_bits
from tpgjax.backend.loops import in_lock_step
from tpgjax.programs.instructions import clamp

# For each row, the probability that a write reaches one of its cells.
MEMORIES: dict[str, tuple[float, ...]] = {
    "none": (),
    "wright": tuple(0.7 - (0.2 * row) ** 2 for row in range(5)),
    "smith-heywood": tuple(0.25 - (0.01 * row) ** 2 for row in [*range(49, -1, -1), *range(50)]),
}

MULTIPLIER = 0x93D765DD  # for a 32-bit congruential generator, from Steele and Vigna's tables


def thresholds(probabilities: Sequence[float]) -> np.ndarray:
    """For each probability, return the number that a random uint32 exceeds that often."""
    return np.array([(1 - p) * (2**32 - 1) for p in probabilities]).astype(np.uint32)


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
    bits: Array  # uint32[columns × lanes]: random, for the next write; 0 writes nothing
    masked_bits: Array  # uint32[columns × lanes]: where masked lanes keep their `bits`; else 0
    staged: Array  # float32[columns × lanes]: scratch space for the registers of a write

    @staticmethod
    def empty(rows: int, columns: int, lanes: int) -> "Memory":
        # Each is an array of its own, since `act` cannot donate one twice.
        vectors = (jnp.zeros(columns * lanes, dtype) for dtype in ("uint32", "uint32", "float32"))
        return Memory(jnp.zeros((rows, columns * lanes), jnp.float32), *vectors)

    def cleared(self, lanes: Array) -> "Memory":
        """Empty the marked lanes."""
        return self._replace(cells=jnp.where(self._spread(lanes)[None], 0, self.cells))

    def seeded(self, seeds: Array, keep: Array | None = None) -> "Memory":
        """Seed a step's writes with random uint32[lanes], except in the lanes marked `keep`."""
        columns = [derive(seeds, jnp.uint32(k)) | 1 for k in range(len(self.bits) // len(seeds))]
        bits = _by_column(self.bits, columns)
        if keep is not None:
            bits = jnp.where(self._spread(keep), self.bits | self.masked_bits, bits)
        return self._replace(bits=bits, masked_bits=jnp.zeros_like(self.masked_bits))

    def masked(self, active: Array) -> "Memory":
        """Let only the active lanes write. The random bits of the others do not advance."""
        all_bits = (self.bits | self.masked_bits).reshape(-1, len(active))
        bits = jnp.where(active[None], all_bits, 0)
        return self._replace(bits=bits.ravel(), masked_bits=(all_bits ^ bits).ravel())

    def read(self, cell: Array, lanes: int) -> Array:
        """Algorithm 14: return one cell, counted row by row, or each lane's own."""
        columns = len(self.bits) // lanes
        row, start = cell // columns, cell % columns * lanes
        if cell.ndim:
            return self.cells.at[row, start + jnp.arange(lanes, dtype="uint32")].get(mode="clip")
        return lax.dynamic_slice(self.cells, (row, start), (1, lanes))[0]

    def write(self, probabilities: Sequence[float], registers: Sequence[Array]) -> "Memory":
        """Algorithm 13: copy register k to column k of each row, with that row's probability."""
        staged = _by_column(self.staged, [clamp(register) for register in registers])
        # The rows take successive outputs of a congruential generator, each one product away.
        jumps = np.array([pow(MULTIPLIER, r + 1, 2**32) for r in range(len(self.cells))], np.uint32)
        hits = self.bits[None] * jumps[:, None] > thresholds(probabilities)[:, None]
        cells = jnp.where(hits, staged[None], self.cells)
        return Memory(cells, mix_bits(self.bits), self.masked_bits, staged)  # 0 stays 0

    def _spread(self, lanes: Array) -> Array:
        return jnp.tile(lanes, len(self.bits) // len(lanes))
