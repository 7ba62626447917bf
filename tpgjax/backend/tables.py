"""Tables: pytrees whose arrays share their leading axes, so that each index gives a row."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax.struct import PyTreeNode, field
from jax import Array, lax
from jax.typing import ArrayLike

T = TypeVar("T")

_FEW = 32  # up to here, a chain of selections beats a gather


def _start_indices(array: Array, *index: ArrayLike) -> list[Array]:
    # XLA clamps an unsigned index from one side only, which shows in the innermost loops.
    return [jnp.uint32(i) for i in index + (0,) * (array.ndim - len(index))]


def take(table: T, *index: ArrayLike) -> T:
    """Return one row. Unlike `array[i]`, this spends nothing on negative indices."""

    def row(array: Array) -> Array:
        rest = array.shape[len(index) :]
        block = lax.dynamic_slice(array, _start_indices(array, *index), (1,) * len(index) + rest)
        return block.reshape(rest)

    return jax.tree.map(row, table)


def put(table: T, index: ArrayLike, row: T) -> T:
    """Return the table with one row replaced. Unlike `array.at[i].set`, this is no scatter."""

    def update(array: Array, value: Array) -> Array:
        block = jnp.asarray(value, array.dtype)[None]
        return lax.dynamic_update_slice(array, block, _start_indices(array, index))

    return jax.tree.map(update, table, row)


def gather(table: T, indices: Array) -> T:
    """Return the rows at `indices`. An index out of range gives the nearest row."""
    return jax.tree.map(lambda array: jnp.take(array, indices, axis=0, mode="clip"), table)


def gather_flat(vector: Array, index: Array) -> Array:
    """Return one element or an array of them. An index past the end gives the last."""
    if not jnp.ndim(index):
        return take(vector, index)
    # XLA keeps an index in range by itself, so `gather` does that twice.
    numbers, index = lax.GatherDimensionNumbers((), (0,), (0,)), jnp.uint32(index)[..., None]
    return lax.gather(vector, index, numbers, (1,), mode="promise_in_bounds")


def gather_slices(vector: Array, starts: Array, size: int) -> Array:
    """Return [..., size]: the elements from each of the starts on."""
    numbers = lax.GatherDimensionNumbers((starts.ndim,), (), (0,))
    return lax.gather(vector, starts[..., None], numbers, (size,), mode="promise_in_bounds")


def gather_lanes(table: Array, row: Array) -> Array:
    """Return a row of [rows, lanes] or, for an array of rows, each lane's element of its own.

    In the second case the table is flat, since XLA would transpose it for a GPU.
    """
    return gather_flat(table, _flat_indices(row)) if jnp.ndim(row) else take(table, row)


def scatter_lanes(flat: Array, rows: Array, values: Array, where: Array) -> Array:
    """Set each marked lane's element of its own row."""
    return scatter(flat, jnp.where(where, _flat_indices(rows), len(flat)), values)


def _flat_indices(rows: Array) -> Array:
    return jnp.uint32(rows) * len(rows) + jnp.arange(len(rows), dtype=jnp.uint32)


def scatter(vector: Array, index: Array, value: Array) -> Array:
    """Set one element or an array of them. An index past the end may set the last, or nothing."""
    if not jnp.ndim(index):
        return put(vector, index, value)
    return vector.at[index].set(value, mode="drop", unique_indices=True)


def pick(options: Sequence[Array], index: Array) -> Array:
    """Return `options[index[i]][i]` in each lane `i`. An index past the end gives the last."""
    if len(options) > _FEW:
        *options, index = jnp.broadcast_arrays(*options, jnp.minimum(index, len(options) - 1))
        return gather_flat(jnp.concatenate(options), index * len(index) + jnp.arange(len(index)))
    chosen = options[-1]
    for i, option in enumerate(options[:-1]):
        chosen = jnp.where(index == i, option, chosen)
    return chosen


def tree_where(mask: ArrayLike, chosen: T, other: T) -> T:
    """`jnp.where` for tables, with a mask on their leading axes."""

    def select(a: Array, b: Array) -> Array:
        spread = tuple(range(jnp.ndim(mask), max(jnp.ndim(a), jnp.ndim(b))))
        return jnp.where(jnp.expand_dims(mask, spread), a, b)

    return jax.tree.map(select, chosen, other)


def zero_rows(row: T, rows: int) -> T:
    """Return a table of zeros whose rows are shaped like `row`."""
    return jax.tree.map(lambda like: jnp.zeros((rows, *like.shape), like.dtype), row)


def repeat_rows(row: T, rows: int) -> T:
    """Return a table whose rows are all `row`."""
    return jax.tree.map(lambda array: jnp.repeat(array[None], rows, 0), row)


def types_of(tree: Any) -> Any:
    """Return each array's type and shape as text, to compare them or to show them."""
    return jax.tree.map(lambda array: f"{array.dtype}{list(array.shape)}", tree)


def length(table: Any) -> int:
    """Return the number of rows."""
    return len(jax.tree.leaves(table)[0])


def next_power_of_two(rows: int, least: int) -> int:
    """Round a size up to a power of two, so that many policies share compiled code."""
    return max(least, 2 ** (rows - 1).bit_length())


def resize(table: T, rows: int) -> T:
    """Return the table cut, or padded with zeros, to that many rows."""

    def pad(array: Array) -> Array:
        padding = [(0, rows - len(array), 0)] + [(0, 0, 0)] * (array.ndim - 1)
        return lax.pad(array, jnp.zeros((), array.dtype), padding)

    return jax.tree.map(pad, table)


def positions(mask: Array) -> Array:
    """Return the indices where `mask` holds, in order, followed by zeros."""
    target = jnp.where(mask, jnp.cumsum(mask) - 1, len(mask))
    index = jnp.arange(len(mask), dtype=jnp.int32)
    return jnp.zeros_like(index).at[target].set(index, mode="drop")


def index_mask(size: int, indices: Array, valid: Array) -> Array:
    """Return bool[size], true at the valid indices."""
    return jnp.zeros(size, bool).at[jnp.where(valid, indices, size)].set(True, mode="drop")


def renumber(indices: Array, keep: Array) -> Array:
    """Return where the rows at `indices` go when a table is compacted."""
    return gather(jnp.cumsum(keep, dtype=jnp.int32) - 1, indices)


def compact(table: T, keep: Array) -> T:
    """Return the rows that `keep` marks, in order, followed by rows of zeros."""
    kept = jnp.arange(len(keep)) < keep.sum()
    return tree_where(kept, gather(table, positions(keep)), jax.tree.map(jnp.zeros_like, table))


class Packed(PyTreeNode, Generic[T]):
    """A row of 32-bit fields in one array, or a table of such rows.

    Each array that an XLA loop touches costs time in each iteration, so hot tables are packed.
    """

    words: Array  # uint32[..., words]
    structure: Any = field(pytree_node=False)
    fields: tuple[jax.ShapeDtypeStruct, ...] = field(pytree_node=False)

    @staticmethod
    def of(row: T) -> "Packed[T]":
        """Pack one row."""
        leaves, structure = jax.tree.flatten(row)
        words = [lax.bitcast_convert_type(leaf, jnp.uint32).ravel() for leaf in leaves]
        fields = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        return Packed(jnp.concatenate(words), structure, fields)

    def __getitem__(self, index: ArrayLike) -> T:
        """Unpack one row of a table or, for an array of rows, all of them along a last axis."""
        leaves, rows = [], jnp.shape(index)

        def word(i: int) -> Array:
            if rows:
                return gather_flat(self.words.ravel(), jnp.uint32(index) * self.words.shape[1] + i)
            return take(self.words, index, i)

        for like, end in zip(self.fields, np.cumsum([f.size for f in self.fields]), strict=True):
            words = jnp.stack([word(i) for i in range(int(end) - like.size, end)])
            leaves.append(lax.bitcast_convert_type(words, like.dtype).reshape(like.shape + rows))
        return self.structure.unflatten(leaves)
