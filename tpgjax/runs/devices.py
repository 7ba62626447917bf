"""Where JAX runs, and where it keeps compiled code."""

import os

import jax
import platformdirs

from envs_jax import InputError


def use_all_cores() -> None:
    """Spread episodes over all the CPU cores that this process may use.

    Call it before any JAX operation. A count set through `JAX_NUM_CPU_DEVICES` is respected.
    """
    if jax.config.values["jax_num_cpu_devices"] > 0:
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        jax.config.update("jax_num_cpu_devices", cores)
    except RuntimeError:
        raise InputError("call use_all_cores() before the first JAX operation") from None


def keep_compiled_code() -> None:
    """Turn on JAX's persistent cache, in the user's cache folder unless one is already set."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("tpgjax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def describe_device() -> str:
    """Name the hardware that computations go to."""
    count, hosts = jax.device_count(), jax.process_count()
    if jax.default_backend() == "cpu":
        name = f"CPU, {count} core{'s' * (count > 1)}"
    else:
        name = f"{count} × " * (count > 1) + jax.devices()[0].device_kind
    return name + f" in {hosts} processes" * (hosts > 1)
