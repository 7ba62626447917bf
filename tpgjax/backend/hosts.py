"""Several processes that train as one, through `jax.distributed`."""

import contextlib
import functools
import ipaddress
import socket
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_jax import InputError
from envs_jax.settings import check_number
from tpgjax.backend.collectives import MAX_SECONDS, lift_time_limits, meet_once

T = TypeVar("T")


def join_hosts(hosts: Sequence[str], port: int, process: int) -> None:
    """Join the other processes, before any JAX operation.

    Args:
        hosts: The name or address of each process's host. A process listens only on its own.
        port: Where the first process waits for the others.
        process: This one's place in `hosts`.

    >>> import tpgjax
    >>> tpgjax.join_hosts(["node-1", "node-2"], 29400, process=0)  # doctest: +SKIP
    >>> tpgjax.join_hosts(["node-1", "node-2"], 29400, process=2)
    Traceback (most recent call last):
    envs_jax.settings.InputError: process must be a whole number (0 to 1), not 2; the nearest is 1
    """
    process = check_number("process", process, int, 0, len(hosts) - 1)
    port = check_number("port", port, int, 1, 2**16 - 1)
    first, own = _reachable(hosts[0], hosts), _reachable(hosts[process], hosts)
    try:  # JAX would crash, or wait for minutes.
        socket.create_server((own, 0 if process else port)).close()
    except OSError as error:
        raise InputError(f"cannot listen on {own}:{port}: {error.strerror}") from None
    lift_time_limits()
    with contextlib.suppress(AttributeError):
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        f"{first}:{port}",
        len(hosts),
        process,
        coordinator_bind_address=f"{first}:{port}",
        cluster_detection_method="deactivate",
    )
    _listen_on(own)


def _listen_on(address: str) -> None:
    """Say where the collectives of CPUs listen, for which JAX has no public way."""
    try:
        from jax._src import distributed, xla_bridge
        from jaxlib._jax import make_gloo_tcp_collectives

        gloo = make_gloo_tcp_collectives(distributed.global_state.client, hostname=address)
        make_client = functools.partial(xla_bridge.make_cpu_client, collectives=gloo)
        xla_bridge.register_backend_factory("cpu", make_client, priority=0, fail_quietly=False)
    except (ImportError, AttributeError, TypeError):
        if (default := _address(socket.gethostname())) != address:
            raise InputError(
                f"this version of JAX can listen only on {default}, the address of this "
                f"machine's name, and not on {address}"
            ) from None


def _reachable(host: str, hosts: Sequence[str]) -> str:
    """Return an address of `host` that all the hosts can reach.

    Debian and Ubuntu map a machine's own name to 127.0.1.1, which serves only that machine.
    """
    if not _is_loopback(address := _address(host)):
        return address
    outer = {name: each for name in hosts if not _is_loopback(each := _address(name))}
    for name, each in outer.items():
        if not _is_own(each):
            raise InputError(
                f"the host {host!r:.100} is {address} on this machine, where {name!r:.100} "
                "cannot reach it; list the hosts by their addresses on the network"
            )
    return next(iter(outer.values()), address)


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _is_own(address: str) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind((address, 0))  # A machine can bind only its own addresses.
    except OSError:
        return False
    return True


def _address(host: str) -> str:
    try:
        address = socket.gethostbyname(host.strip())
    except (OSError, UnicodeError):
        raise InputError(f"unknown host {host!r:.100}") from None
    if address == "0.0.0.0":
        raise InputError(f"a host must have one address, unlike {host!r:.100}")
    return address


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
