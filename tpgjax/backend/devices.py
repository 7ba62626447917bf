"""Where JAX runs."""

import jax

from envs_jax import InputError
from tpgjax.backend.collectives import lift_time_limits
from tpgjax.backend.compile_cache import keep_compiled_code

__all__ = ["describe_device", "keep_compiled_code", "use_all_cores"]


def use_all_cores() -> None:
    """Spread episodes over all the CPU cores that this process may use, within a container's quota.

    Call it before any JAX operation. A count set through `JAX_NUM_CPU_DEVICES` is respected.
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
