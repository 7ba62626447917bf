"""Several processes that train as one, through `jax.distributed`."""

import functools
import socket
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from envs_jax import InputError
from envs_jax.settings import check_number

T = TypeVar("T")


def join_hosts(hosts: Sequence[str], port: int, process: int) -> None:
    """Join the other processes, before any JAX operation.

    Args:
        hosts: The name or address of each process's host. A process listens only on its own.
        port: Where the first process waits for the others.
        process: This one's place in `hosts`.
    """
    # JAX has no public way to say where its CPU collectives listen.
    from jax._src import distributed, xla_bridge
    from jaxlib._jax import make_gloo_tcp_collectives

    process = check_number("process", process, int, 0, len(hosts) - 1)
    port = check_number("port", port, int, 1, 2**16 - 1)
    first, own = _address(hosts[0]), _address(hosts[process])
    try:  # JAX would crash, or wait for minutes.
        socket.create_server((own, 0 if process else port)).close()
    except OSError as error:
        raise InputError(f"cannot listen on {own}:{port}: {error.strerror}") from None
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        f"{first}:{port}",
        len(hosts),
        process,
        coordinator_bind_address=f"{first}:{port}",
        cluster_detection_method="deactivate",
    )
    collectives = make_gloo_tcp_collectives(distributed.global_state.client, hostname=own)
    make_client = functools.partial(xla_bridge.make_cpu_client, collectives=collectives)
    xla_bridge.register_backend_factory("cpu", make_client, priority=0, fail_quietly=False)


def _address(host: str) -> str:
    try:
        address = socket.gethostbyname(host.strip())
    except (OSError, UnicodeError):
        raise InputError(f"unknown host {host!r:.100}") from None
    if address == "0.0.0.0":
        raise InputError(f"a host must have one address, unlike {host!r:.100}")
    return address


def is_first_host() -> bool:
    """Tell whether this is the process that writes files."""
    return jax.process_index() == 0


def highest(*numbers: int) -> list[int]:
    """Return the highest value that any process has for each number, so that all act alike."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(0).tolist()


def on_this_host(array: jax.Array) -> np.ndarray:
    """Return all of an array, though parts of it may be in other processes."""
    if array.is_fully_addressable:
        return np.asarray(array)
    return multihost_utils.process_allgather(array, tiled=True)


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
