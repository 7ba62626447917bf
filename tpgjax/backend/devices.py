"""The devices that JAX runs on, CPU cores or accelerators, and sharding work among them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_jax import InputError
from tpgjax.backend.collectives import lift_time_limits, on_each_device, when_all_arrive
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import fold_rows, scan_rows
from tpgjax.backend.tables import put, zero_rows

T = TypeVar("T")
U = TypeVar("U")

_chosen = jax.make_user_context(())


def use_all_cores() -> None:
    """Spread episodes over all the CPU cores that this process may use, within a container's quota.

    Call it before any JAX operation. A count set through `JAX_NUM_CPU_DEVICES` is respected.

    >>> import jax, tpgjax
    >>> tpgjax.use_all_cores()  # doctest: +SKIP
    >>> jax.device_count()  # doctest: +SKIP
    8
    """
    lift_time_limits()
    if jax.config.values["jax_num_cpu_devices"] > 0:
        return
    import loky  # Importing tpgjax need not wait for it.

    try:
        jax.config.update("jax_num_cpu_devices", loky.cpu_count())
    except RuntimeError:
        raise InputError("call use_all_cores() before the first JAX operation") from None


def describe_device() -> str:
    """Name the hardware that computations go to."""
    count, hosts = jax.device_count(), jax.process_count()
    if jax.default_backend() == "cpu":
        name = f"CPU, {count} core{'s' * (count > 1)}"
    else:
        name = f"{count} × " * (count > 1) + jax.devices()[0].device_kind
    return name + f" in {hosts} processes" * (hosts > 1)


def use_devices(devices: Sequence[Any]) -> AbstractContextManager[None]:
    """Within this context, shard work among these devices, and not among all of this process.

    >>> import envs_jax, jax, tpgjax
    >>> algo = tpgjax.Sarsa(envs_jax.KnightJoust(), ranges="declared")
    >>> with tpgjax.use_devices(jax.devices()[:1]):
    ...     len(algo.init(jax.random.key(0)).agents.weights.devices())
    1
    """
    return _chosen(tuple(devices))


def chosen_devices() -> Sequence[Any]:
    """Return the devices given to `use_devices`, if any."""
    return _chosen.value


def shard_count() -> int:
    """Return how many devices share the work; one if the caller has a mesh in use."""
    in_use = not jax.sharding.get_abstract_mesh().empty
    return 1 if in_use else len(_chosen.value or jax.local_devices())


def _mesh() -> Mesh:
    return Mesh(_chosen.value or jax.local_devices(), "cores")


def replicate(tree: T) -> T:
    """Copy arrays to each device. That is where they end up, and a move would recompile."""
    if shard_count() == 1:
        return tree
    return lax.with_sharding_constraint(tree, NamedSharding(_mesh(), PartitionSpec()))


def shard(work: Callable[..., tuple[T, U]], shards: int, *operands: Array) -> tuple[T, U]:
    """Run `work(index, *operands)` on each device, or only once if `shards` is 1.

    Each returns arrays and a table. The arrays are added up, and the tables are interleaved.
    JAX lets `work` read an array that it closes over, but change only an operand.
    """
    if shards == 1:
        return work(jnp.uint32(0), *operands)
    mesh = _mesh()

    def exchange(results: tuple[T, U]) -> tuple[T, U]:
        terms, table = results
        return lax.psum(terms, "cores"), lax.all_gather(table, "cores", axis=1)

    def run(*operands: Array) -> tuple[T, U]:
        results = work(jnp.uint32(lax.axis_index("cores")), *operands)
        return when_all_arrive(exchange, results, mesh)

    sums, table = on_each_device(run, mesh)(*operands)
    return sums, jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), table)


def shard_size(count: Any, index: Array, shards: int) -> Array:
    """Return how many of `count` rows a shard gets. Row `i` goes to shard `i % shards`."""
    return (count + shards - 1 - jnp.int32(index)) // shards


def sharded_scan_rows(
    make: Callable[[U, Array], tuple[U, T]], scratch: U, count: Array, rows: int
) -> T:
    """`scan_rows` with the rows sharded among the devices."""
    shards = shard_count()

    def work(index: Array) -> tuple[None, T]:
        size, capacity = shard_size(count, index, shards), -(-rows // shards)
        return None, scan_rows(
            lambda own, i: make(own, i * shards + index), scratch, size, capacity
        )

    return jax.tree.map(lambda array: array[:rows], shard(work, shards)[1])


def sharded_update(
    update: Callable[[Array, Array], tuple[Array, T]], words: Array, rows: int
) -> tuple[Array, T]:
    """Pass an array of uint32 through `update(words, i)` for each row, and stack the other results.

    No row may change a word that another row uses.
    """
    update = jax.jit(update)
    shards = shard_count() if rows > 1 else 1
    capacity = -(-rows // shards)

    def work(index: Array, words: Array) -> tuple[Array, T]:
        def add(i: Array, carry: tuple[Array, T]) -> tuple[Array, T]:
            words, row = update(carry[0], i * shards + index)
            return words, put(carry[1], i, row)

        start = words, zero_rows(jax.eval_shape(update, words, jnp.uint32(0))[1], capacity)
        size = shard_size(rows, index, shards)
        own, table = as_kernel(lambda: fold_rows(add, size, capacity, start))
        # The first shard's words and the others' changes add up, wrapping round, to the result.
        return (own if shards == 1 else own - jnp.where(index == 0, 0, words)), table

    words, table = shard(work, shards, words)
    return words, jax.tree.map(lambda array: array[:rows], table)
