"""What lets several processes act as one, once they have joined."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_jax import InputError
from tpgjax.backend.collectives import MAX_SECONDS, meet_once

T = TypeVar("T")


@functools.cache
def connect(mesh: Mesh) -> None:
    """Connect the devices of several hosts. CPUs allow only 30 s for that, so all first meet."""
    if not mesh.is_multi_process or jax.default_backend() != "cpu":
        return
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src.distributed import global_state

        client: Any = global_state.client
        processes = sorted({device.process_index for device in mesh.devices.flat})
        client.wait_at_barrier(f"tpgjax {mesh.device_ids.tolist()}", 1000 * MAX_SECONDS, processes)
    meet_once(mesh)


def is_first_host() -> bool:
    """Tell whether this is the process that writes files."""
    return jax.process_index() == 0


def highest(*numbers: int) -> list[int]:
    """Return the highest value that any process has for each number, so that all act alike."""
    if jax.process_count() == 1:
        return list(numbers)
    connect(mesh := Mesh(jax.devices(), "cores"))
    rows, own = NamedSharding(mesh, PartitionSpec("cores")), np.array([numbers], np.int32)
    table = jax.make_array_from_callback((mesh.size, len(numbers)), rows, lambda _: own)
    return on_this_host(table).max(0).tolist()


def on_this_host(array: jax.Array) -> np.ndarray:
    """Return all of an array, though parts of it may be in other processes."""
    if array.is_fully_addressable:
        return np.asarray(array)
    return np.asarray(_replicator(cast(NamedSharding, array.sharding).mesh)(array))


@functools.cache
def _replicator(mesh: Mesh) -> Callable[[jax.Array], jax.Array]:
    return jax.jit(lambda array: array, out_shardings=NamedSharding(mesh, PartitionSpec()))


def on_first_host(work: Callable[[], T]) -> T | None:
    """Do something in the first process alone. If it fails there, the others stop too."""
    try:
        result = work() if is_first_host() else None
    except Exception:
        highest(1)
        raise
    if highest(0) == [1]:
        raise InputError("process 0 has stopped, and says why")
    return result
