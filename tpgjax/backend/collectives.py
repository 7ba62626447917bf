"""Let CPU devices wait for each other, however long it takes.

XLA aborts the process if a device comes a minute late to a collective. It reads that limit from
XLA_FLAGS when it starts, and ignores it as a compiler option. So the limit is lifted if there is
still time; otherwise the devices first meet at a barrier that has none.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")

MAX_SECONDS = 2_000_000  # As milliseconds, it still fits an int32.
_LIMITS = (
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds",
    "--xla_cpu_collective_call_terminate_timeout_seconds",
    "--xla_cpu_collective_timeout_seconds",  # between hosts
)
_NEWEST_WITH_LIMITS = (0, 12, 2)  # An unknown flag aborts the process, and XLA cannot be asked.
_FFI_VERSION, _FFI_METADATA = (0, 3), 1
_REPLICATED = PartitionSpec()

_is_lifted = False
_is_abandoned = False


def lift_time_limits() -> None:
    """Add to XLA_FLAGS, if XLA has yet to read them. A limit that the user has set stays."""
    global _is_lifted
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_file = flags and not flags.startswith("-")
    if names_file or jax.__version_info__ > _NEWEST_WITH_LIMITS or _has_started():
        return
    added = [f"{name}={MAX_SECONDS}" for name in _LIMITS if name not in flags]
    os.environ["XLA_FLAGS"] = flags = " ".join([flags, *added]).strip()
    _is_lifted = all(f"{name}={MAX_SECONDS}" in flags.split() for name in _LIMITS)


def _has_started() -> bool:
    """Tell whether XLA is running. JAX shows that only by refusing another number of devices."""
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", count + 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


def on_each_device(function: Callable[..., T], mesh: Mesh) -> Callable[..., T]:
    """`shard_map` for a function whose arguments and results are the same on every device."""
    return jax.shard_map(
        function, mesh=mesh, in_specs=_REPLICATED, out_specs=_REPLICATED, check_vma=False
    )


def when_all_arrive(exchange: Callable[[T], Any], operands: T, mesh: Mesh) -> Any:
    """Within `shard_map`, run the collectives of `exchange` once each device has its operands."""
    if _is_lifted or mesh.is_multi_process or mesh.devices.flat[0].platform != "cpu":
        return exchange(operands)
    wait, exchange = _barrier(mesh), jax.jit(exchange)

    def zeros(operands: T) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(exchange, operands))

    def meet(operands: T) -> Any:
        return lax.cond(wait(true), exchange, zeros, operands)

    # The inner branch puts the barrier before the collectives. The outer one puts it after the
    # work, and in the order of all collectives, which XLA keeps the same on every device.
    true = lax.optimization_barrier(lax.axis_index(mesh.axis_names) >= 0)
    return lax.cond(true, meet, zeros, operands)


class _Extension(ctypes.Structure):
    """XLA_FFI_Metadata_Extension of xla/ffi/api/c_api.h. Its metadata begin with a version."""

    class Metadata(ctypes.Structure):
        _fields_ = (("skipped", ctypes.c_size_t * 3), ("version", ctypes.c_int * 2))

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("type", ctypes.c_int),
        ("next", ctypes.c_void_p),
        ("metadata", ctypes.POINTER(Metadata)),
    )


class _CallFrame(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("extension", ctypes.POINTER(_Extension)))


@functools.cache
def _barrier(mesh: Mesh) -> Callable[[Array], Array]:
    """Return an identity function that returns once each device has called it.

    It is a foreign function, since JAX's callbacks cost more and keep code out of its cache.
    """
    barrier = threading.Barrier(mesh.size)
    name = "_".join(["tpgjax_barrier", *map(str, mesh.device_ids.flat), *mesh.axis_names])

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(_CallFrame))
    def handler(frame: Any) -> None:
        extension = frame.contents.extension
        if extension and extension.contents.type == _FFI_METADATA:
            extension.contents.metadata.contents.version = _FFI_VERSION
        else:
            barrier.wait()

    def callback(value: Any) -> Any:
        barrier.wait()
        return value

    atexit.register(_finish_work, mesh)
    try:
        _keep_for_ever(handler)
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    except (AttributeError, RuntimeError):  # XLA has dropped this version of its interface.
        return lambda value: jax.pure_callback(callback, value, value)
    return jax.ffi.ffi_call(name, jax.ShapeDtypeStruct((), bool), input_output_aliases={0: 0})


def _finish_work(mesh: Mesh) -> None:
    """Wait for what is queued, since a barrier cannot run once Python is shutting down."""
    if not _is_abandoned:
        with contextlib.suppress(RuntimeError):
            meet_once(mesh)


def meet_once(mesh: Mesh) -> None:
    """Run a small collective on all the devices, and wait for it."""
    count = on_each_device(functools.partial(lax.psum, axis_name=mesh.axis_names), mesh)
    jax.jit(count, in_shardings=NamedSharding(mesh, _REPLICATED))(np.int32(1)).block_until_ready()


def wait_for_each_device(array: Array) -> None:
    """Wait for a result, but raise any device's error: the others would wait for it for ever."""
    parts, start = [shard.data for shard in array.addressable_shards], time.monotonic()
    try:
        while len(jax.block_until_ready([p for p in parts if p.is_ready()])) < len(parts):
            time.sleep(min((time.monotonic() - start) / 50, 0.05))
    except BaseException:
        abandon_work()
        raise


def abandon_work() -> None:
    """Let the process exit without waiting for what the devices are computing."""
    global _is_abandoned
    _is_abandoned = True
    if _has_started():
        _keep_for_ever(jax.local_devices()[0].client)  # Its destructor would wait.


def _keep_for_ever(value: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
