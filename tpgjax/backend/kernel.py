"""Have XLA compile a loop nest as one CPU kernel, so that no small operation pays a dispatch.

This leans on internals of XLA and JAX. They change speed only: without them, results are right.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

try:
    from jax.experimental.xla_metadata import set_xla_metadata
    from jax.extend.core import ClosedJaxpr, jaxpr_as_fun, jaxprs_in_params

    _HAS_INTERNALS = True
except ImportError:
    _HAS_INTERNALS = False

T = TypeVar("T")

# Seen to work inside a kernel. Of the others, a sort is an error and a scatter aborts the process.
_SAFE = frozenset(
    """
    abs acos acosh add add_any and argmax argmin asin asinh atan atan2 atanh bitcast_convert_type
    broadcast_in_dim cbrt ceil clamp concatenate cond convert_element_type copy cos cosh cumsum
    custom_jvp_call custom_vmap_call div dot_general dynamic_slice dynamic_update_slice eq erf
    erf_inv erfc exp exp2 expm1 floor gather ge gt integer_pow iota is_finite jit le lgamma log
    log1p logistic lt max min mul ne neg nextafter not one_minus_square or pad pow random_bits
    random_fold_in random_seed random_split random_unwrap random_wrap reduce_and reduce_max
    reduce_min reduce_or reduce_prod reduce_sum rem reshape reshard rev round rsqrt scan select_n
    shift_left shift_right_arithmetic shift_right_logical sign sin sinh slice split sqrt square
    squeeze stack stop_gradient sub tan tanh tile transpose unstack while xor
    """.split()  # noqa: SIM905
)
_LARGE_REDUCTION = 4096
# Compiler options. From jax 0.12, XLA gives up a kernel if it could spread any of it over threads.
SINGLE_THREADED: dict[str, Any] = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def known_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return those of some compiler options that this XLA accepts."""
    return {name: value for name, value in options.items() if _is_known(name, value)}


@functools.cache
def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except (RuntimeError, ValueError):
        return False
    return True


def _needs_library(equation: Any) -> bool:
    """XLA hands large float reductions and matrix products to a library that no kernel can call."""
    operands = [variable.aval for variable in equation.invars]
    if equation.primitive.name == "dot_general":
        return all(sum(size > 1 for size in operand.shape) > 1 for operand in operands)
    return equation.primitive.name.startswith("reduce_") and any(
        jnp.issubdtype(operand.dtype, jnp.floating) and operand.size >= _LARGE_REDUCTION
        for operand in operands
    )


def _equations(jaxpr: Any) -> Iterator[Any]:
    """Yield the equations of a jaxpr and of those within it, though it call one many times."""
    waiting, seen = [jaxpr], {jaxpr}
    while waiting:
        for equation in waiting.pop().eqns:
            yield equation
            inner = set(jaxprs_in_params(equation.params)) - seen
            waiting += inner
            seen |= inner


def _is_safe(jaxpr: Any) -> bool:
    return _HAS_INTERNALS and all(
        equation.primitive.name in _SAFE and not _needs_library(equation)
        for equation in _equations(jaxpr)
    )


def count_operations(traced: Any) -> int:
    """Return the number of operations in a traced function. A loop's body counts once."""
    return sum(1 for _ in _equations(traced.jaxpr.jaxpr)) if _HAS_INTERNALS else 0


def may_call_python(traced: Any) -> bool:
    """Tell whether a traced function may have callbacks."""
    return not _HAS_INTERNALS or any(
        equation.primitive.name.endswith(("callback", "debug_print"))
        for equation in _equations(traced.jaxpr.jaxpr)
    )


def fits_kernel(function: Callable[..., Any], *args: Any) -> bool:
    """Tell whether `function` uses only what is known to work inside a kernel."""
    return _is_safe(jax.make_jaxpr(function)(*args).jaxpr)


def as_kernel(function: Callable[[], T]) -> T:
    """Return `function()`, as one kernel if it runs on a CPU and uses only what works there."""
    if not _HAS_INTERNALS:
        return function()
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()

    def plain(operands: list[Any]) -> list[Any]:
        return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, operands))()

    @jax.jit
    def using_all_operands(operands: list[Any]) -> tuple[list[Any], list[Any]]:
        # XLA aborts if a kernel turns out not to need an operand, so return an element of each.
        return plain(operands), [operand.ravel()[:1] for operand in operands]

    # A plain `vmap` would bring in scatters, and make each loop select its whole carry.
    @jax.custom_batching.sequential_vmap
    def tagged(operands: list[Any]) -> list[Any]:
        # The barrier keeps constants out: they would round differently, and leave operands unused.
        results = using_all_operands(lax.optimization_barrier(operands))
        results = set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(results)[0]

    @jax.jit  # The tag acts only under an outer `jit`.
    def dispatch(operands: list[Any]) -> list[Any]:
        return lax.platform_dependent(operands, cpu=tagged, default=plain)

    is_safe = _is_safe(traced.jaxpr) and all(operand.size for operand in traced.consts)
    results = (dispatch if is_safe else plain)(list(traced.consts))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
