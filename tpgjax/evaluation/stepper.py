"""A jitted function that is called on each step of a simulator, so that the call must be cheap."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from tpgjax.backend.kernel import SINGLE_THREADED, known_options
from tpgjax.backend.loops import use_schedule
from tpgjax.policies.agent import synchronous_cpu


class Stepper:
    """Keeps a state between calls, as plain leaves on a CPU. Its functions must be top-level.

    Args:
        schedule: For `use_schedule`, whatever the back end.
        start: From `given` to what stays fixed, and the first state.
        step: From those two and the arrays of a call to its result, and the next state.
        sizes: Further arguments of `start`, which are static.
    """

    def __init__(
        self,
        schedule: str,
        start: Callable[..., Any],
        step: Callable[..., Any],
        given: Any,
        *sizes: int,
    ) -> None:
        with use_schedule(schedule):
            fixed, state = _start(start, jax.device_put(given, synchronous_cpu()), sizes)
        self._fixed_structure: Any
        self._structure: Any
        self._fixed, self._fixed_structure = jax.tree.flatten(fixed)
        self._state, self._structure = jax.tree.flatten(state)
        self._schedule = schedule
        self._step = _compiled(schedule, step, self._fixed_structure, self._structure)

    def __call__(self, *arrays: np.ndarray) -> Any:
        result, self._state = self._step(self._fixed, self._state, *arrays)
        return jax.tree.map(np.asarray, result)

    def finish(self, function: Callable[[Any, Any], Any]) -> Any:
        """Return a function of what stays fixed and of the last state, in NumPy."""
        fixed = self._fixed_structure.unflatten(self._fixed)
        with use_schedule(self._schedule):
            return jax.device_get(_finish(function, fixed, self._structure.unflatten(self._state)))


@functools.partial(jax.jit, static_argnames=["start", "sizes"], keep_unused=True)
def _start(start: Callable[..., Any], given: Any, sizes: tuple[int, ...]) -> Any:
    return start(given, *sizes)


@functools.partial(jax.jit, static_argnames="function")
def _finish(function: Callable[[Any, Any], Any], fixed: Any, state: Any) -> Any:
    return function(fixed, state)


@functools.lru_cache(maxsize=16)
def _compiled(schedule: str, step: Callable[..., Any], fixed_structure: Any, structure: Any) -> Any:
    def call(fixed: list[Array], state: list[Array], *arrays: Array) -> Any:
        trees = fixed_structure.unflatten(fixed), structure.unflatten(state)
        with use_schedule(schedule):
            result, after = step(*trees, *arrays)
        return result, jax.tree.leaves(after)

    return jax.jit(call, donate_argnames="state", compiler_options=known_options(SINGLE_THREADED))
