"""Independent work on each row of a pool, written once for one row.

A CPU does the live rows one after another in one kernel, with real branches and no work on
padding. An accelerator does all rows in lock step.
"""

import math
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax.settings import look_up
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.tables import gather, length, put, take, tree_where, zero_rows

T = TypeVar("T")
U = TypeVar("U")

_UNROLLED = 8
SCHEDULES = "auto", "row-by-row", "lock-step"
_schedule = jax.make_user_context("auto")


def use_schedule(name: str) -> AbstractContextManager[None]:
    """Within this context, order the work for a CPU ("row-by-row") or an accelerator ("lock-step").

    The default, "auto", goes by the back end.

    >>> import envs_jax, numpy as np, tpgjax
    >>> features = tpgjax.parse_features("Scalar(angle)", envs_jax.CartPole())
    >>> with tpgjax.use_schedule("lock-step"):
    ...     tpgjax.encode(features, np.array([0, 0, 0.01, 0])).tolist()
    [5]
    """
    look_up("schedule", name, dict.fromkeys(SCHEDULES))
    return _schedule(name)


def in_lock_step() -> bool:
    """Tell whether the schedule is to process all rows at once."""
    if _schedule.value == "auto":
        return jax.default_backend() != "cpu"
    return _schedule.value == "lock-step"


def count_up(start: ArrayLike, stop: ArrayLike, body: Callable[[Array, T], T], carry: T) -> T:
    """`lax.fori_loop` with an unsigned counter, which is cheaper to index with."""
    return lax.fori_loop(jnp.uint32(start), jnp.uint32(stop), body, carry)


def batch_max(value: Array) -> Array:
    """Return `value` or, under `vmap`, the largest of the batch.

    A loop with this bound stays one loop. With a mapped bound it would select its whole carry in
    each iteration.
    """
    # Row by row, `vmap` runs one kernel after another anyway.
    return _max_of_batch(value) if in_lock_step() else value


_max_of_batch: Any = jax.custom_batching.custom_vmap(lambda value: value)
_max_of_batch.def_vmap(lambda size, batched, values: (_max_of_batch(values.max(0)), False))


def sum_rows(
    make: Callable[[Array], tuple[T, U]], count: Array, rows: int, table: Any = None
) -> tuple[T, U]:
    """For `i` below `count`, put `make(i)[0]` in row `i` of the table and add up `make(i)[1]`.

    The rows from `count` up to `rows` may be made too, and must add zeros.
    """
    if rows == 1 and (table is None or in_lock_step()):
        row, terms = make(jnp.uint32(0))
        return jax.tree.map(lambda array: array[None], row), terms
    if in_lock_step():
        table, terms = jax.vmap(make)(jnp.arange(rows, dtype=jnp.uint32))
        return table, jax.tree.map(lambda array: array.sum(0, dtype=array.dtype), terms)
    make = jax.jit(make)

    def add(i: Array, carry: tuple[T, U]) -> tuple[T, U]:
        row, term = make(i)
        return put(carry[0], i, row), jax.tree.map(jnp.add, carry[1], term)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(make, jnp.uint32(0))[1])
    return count_up(0, count, add, (table, zeros))


def fold_rows(body: Callable[[Array, T], T], count: Array, rows: int, carry: T) -> T:
    """`count_up` from 0, for a body that may also run on the rows from `count` up to `rows`."""
    # A CPU keeps the loop even for one row, since XLA would otherwise copy large carries.
    if rows == 1 and in_lock_step():
        return body(jnp.uint32(0), carry)
    return count_up(0, count, body, carry)


def each_cell(visit: Callable[[T, U], T], store: T, cells: U) -> T:
    """Call `visit(store, cell)` for each row of `cells`; in lock step, once for the whole table."""
    if in_lock_step():
        return visit(store, cells)
    visit, few = jax.jit(visit), math.gcd(length(cells), _UNROLLED)

    def visit_few(i: Array, store: T) -> T:
        some = jax.tree.map(lambda array: lax.dynamic_slice_in_dim(array, i * few, few), cells)
        for k in range(few):
            store = visit(store, jax.tree.map(operator.itemgetter(k), some))
        return store

    return count_up(0, length(cells) // few, visit_few, store)


def change_rows(change: Callable[[T], T], table: T, start: Array, stop: Array) -> T:
    """Replace each of the rows from `start` to `stop` with `change(row)`."""
    if in_lock_step():
        index = jnp.arange(length(table))
        return tree_where((index >= start) & (index < stop), jax.vmap(change)(table), table)
    return count_up(start, stop, lambda i, table: put(table, i, change(take(table, i))), table)


def fill_rows(make: Callable[[T, Array], T], table: T, start: ArrayLike, stop: ArrayLike) -> T:
    """Set rows `start` to `stop` to `make(table, i)`, which reads no other row in that range."""
    if in_lock_step():
        index = jnp.arange(length(table), dtype=jnp.uint32)
        made = jax.vmap(lambda i: make(table, i))(index)
        return tree_where((index >= jnp.uint32(start)) & (index < jnp.uint32(stop)), made, table)
    stop = jnp.minimum(stop, length(table))
    return as_kernel(lambda: count_up(start, stop, lambda i, t: put(t, i, make(t, i)), table))


def scan_rows(
    make: Callable[[U, Array], tuple[U, T]], scratch: U, count: ArrayLike, rows: int
) -> T:
    """Return a table of `make(scratch, i)[1]` for each `i` below `count`, then zeros up to `rows`.

    Each call returns its scratch space for the next to reuse, but no row depends on what it holds.
    """
    make = jax.jit(make)  # Traced once, though it is needed twice.
    table = zero_rows(jax.eval_shape(make, scratch, jnp.uint32(0))[1], rows)
    if in_lock_step():
        return fill_rows(lambda _, i: make(scratch, i)[1], table, 0, count)

    def add(i: Array, carry: tuple[U, T]) -> tuple[U, T]:
        scratch, row = make(carry[0], i)
        return scratch, put(carry[1], i, row)

    return as_kernel(lambda: count_up(0, jnp.minimum(count, rows), add, (scratch, table))[1])


def map_rows(make: Callable[[Array], T], count: ArrayLike, rows: int) -> T:
    """Return a table of `make(i)` for each `i` below `count`, then zeros up to `rows`."""
    return scan_rows(lambda _, i: (None, make(i)), None, count, rows)


def chain_rows(
    make: Callable[[Array], tuple[T, Array, U]], count: ArrayLike, blocks: int, rows: int
) -> tuple[T, Array, U]:
    """Join blocks of varying length, end to end, into a table of capacity `rows`.

    `make(i)` gives a padded block, its length and a summary. Returns the joined table, the length
    of each block and the table of summaries.
    """
    if in_lock_step():
        padded, lengths, summaries = map_rows(make, count, blocks)
        ends, index = jnp.cumsum(lengths), jnp.arange(rows, dtype=lengths.dtype)
        owner = jnp.searchsorted(ends, index, side="right")
        offset = index - gather(ends - lengths, owner)
        return jax.vmap(take, (None, 0, 0))(padded, owner, offset), lengths, summaries

    make = jax.jit(make)

    def append(i: Array, carry: Any) -> Any:
        table, end, records = carry
        block, size, summary = make(i)
        table = count_up(0, size, lambda j, table: put(table, end + j, take(block, j)), table)
        return table, end + size, put(records, i, (size, summary))

    block, size, summary = jax.eval_shape(make, jnp.uint32(0))
    row = jax.eval_shape(take, block, 0)
    empty = zero_rows(row, rows), jnp.uint32(0), zero_rows((size, summary), blocks)
    table, _, (lengths, summaries) = as_kernel(lambda: count_up(0, count, append, empty))
    return table, lengths, summaries
