"""Dealing work out to several devices."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tpgjax.kernel import as_kernel
from tpgjax.loops import count_up, fold_rows, in_lock_step, scan_rows
from tpgjax.tables import blank, put

T = TypeVar("T")
U = TypeVar("U")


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


def change_on_all_cores(
    make: Callable[[Array, Array], tuple[Array, T]], words: Array, rows: int
) -> tuple[Array, T]:
    """Pass an array of uint32 through `make(words, i)` for each row, and list the other results.

    No two rows change the same word, or read one that the other changes.
    """
    make, mesh = jax.jit(make), _cpu_mesh() if rows > 1 else None
    cores = mesh.size if mesh else 1
    each = -(-rows // cores)

    def work(core: Array) -> tuple[Array, T]:
        def add(i: Array, carry: tuple[Array, T]) -> tuple[Array, T]:
            words, row = make(carry[0], i * cores + core)
            return words, put(carry[1], i, row)

        table = blank(jax.eval_shape(make, words, jnp.uint32(0))[1], each)
        mine = (rows + cores - 1 - core) // cores
        if in_lock_step():
            return fold_rows(add, mine, each, (words, table))
        return as_kernel(lambda: count_up(0, mine, add, (words, table)))

    def share() -> tuple[Array, T]:
        own, table = work(jnp.uint32(lax.axis_index("cores")))
        return words + lax.psum(own - words, "cores"), lax.all_gather(table, "cores", axis=1)

    if mesh is None:
        return work(jnp.uint32(0))
    dealt = jax.shard_map(share, mesh=mesh, in_specs=(), out_specs=PartitionSpec(), check_vma=False)
    words, table = dealt()
    return words, jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[:rows], table)
