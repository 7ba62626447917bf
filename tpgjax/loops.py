"""Independent work on each row of a pool, written once for one row.

A CPU does the live rows one after another in one kernel, with real branches and no work on
padding. An accelerator does all rows in lock step.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from tpgjax.kernel import as_kernel
from tpgjax.tables import blank, choose, gather, length, put, take

T = TypeVar("T")
U = TypeVar("U")


def in_lock_step() -> bool:
    """Tell whether the back end wants all rows at once."""
    return jax.default_backend() != "cpu"


def count_up(start: ArrayLike, stop: ArrayLike, body: Callable[[Array, T], T], carry: T) -> T:
    """`lax.fori_loop` with an unsigned counter, which is cheaper to index with."""
    return lax.fori_loop(jnp.uint32(start), jnp.uint32(stop), body, carry)


def fill_rows(make: Callable[[T, Array], T], table: T, start: ArrayLike, stop: ArrayLike) -> T:
    """Set rows `start` to `stop` to `make(table, i)`, which reads no row in that range."""
    if in_lock_step():
        index = jnp.arange(length(table), dtype=jnp.uint32)
        made = jax.vmap(lambda i: make(table, i))(index)
        return choose((index >= jnp.uint32(start)) & (index < jnp.uint32(stop)), made, table)
    stop = jnp.minimum(stop, length(table))
    return as_kernel(lambda: count_up(start, stop, lambda i, t: put(t, i, make(t, i)), table))


def scan_rows(
    make: Callable[[U, Array], tuple[U, T]], scratch: U, count: ArrayLike, rows: int
) -> T:
    """Return a table of `make(scratch, i)[1]` for each `i` below `count`, then zeros up to `rows`.

    Each call returns its scratch space for the next to reuse, but no row depends on what it holds.
    """
    make = jax.jit(make)  # Traced once, though it is needed twice.
    table = blank(jax.eval_shape(make, scratch, jnp.uint32(0))[1], rows)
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
    """Join blocks of varying length, end to end, into a table with room for `rows`.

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
    empty = blank(row, rows), jnp.uint32(0), blank((size, summary), blocks)
    table, _, (lengths, summaries) = as_kernel(lambda: count_up(0, count, append, empty))
    return table, lengths, summaries


def _cpu_mesh() -> Mesh | None:
    """Return a mesh of the CPU devices, if there are several and the caller has no mesh in use."""
    if (
        in_lock_step()
        or jax.local_device_count() == 1
        or not jax.sharding.get_abstract_mesh().empty
    ):
        return None
    return Mesh(jax.local_devices(), "cores")


def on_all_cores(tree: T) -> T:
    """Copy arrays to each CPU device. That is where they end up, and a move would recompile."""
    mesh = _cpu_mesh()
    return (
        tree
        if mesh is None
        else lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))
    )


def scan_rows_on_all_cores(
    make: Callable[[U, Array], tuple[U, T]], scratch: U, count: Array, rows: int
) -> T:
    """`scan_rows` with the rows dealt out in turn to the CPU devices."""
    mesh = _cpu_mesh()
    if mesh is None:
        return scan_rows(make, scratch, count, rows)
    cores = mesh.size

    def share() -> T:
        core = lax.axis_index("cores")
        mine = (count + cores - 1 - core) // cores
        table = scan_rows(
            lambda own, i: make(own, i * cores + jnp.uint32(core)), scratch, mine, -(-rows // cores)
        )
        return lax.all_gather(table, "cores", axis=1)

    dealt = jax.shard_map(share, mesh=mesh, in_specs=(), out_specs=PartitionSpec(), check_vma=False)
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[:rows], dealt())
