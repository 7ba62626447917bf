"""Whether an observation fits its Gymnasium space. A Box's bounds are not held against it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from envs_jax.adapters.data import cell_name, keys_of, reals_of
from envs_jax.settings import InputError

Fitter = Callable[[Any], Any]


def options_of(space: Any) -> list[range]:
    """Return the values that each element of a discrete space takes."""
    sizes = getattr(space, "nvec", space.n if isinstance(space, spaces.Discrete) else 2)
    # Python's integers, since the space's own type may be too small for a sum.
    starts, sizes = (
        np.broadcast_to(x, space.shape).ravel().tolist()
        for x in (getattr(space, "start", 0), sizes)
    )
    return [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]


def fitter(space: Any, exact: bool, name: str = "observation") -> Fitter:
    """Return a function that gives back an observation as numbers, or says why it does not fit.

    Args:
        exact: Take one observation, and give it the space's types. Otherwise an array may have
            batch axes, or be flat.
    """
    if isinstance(space, spaces.Dict):
        parts = {key: fitter(part, exact, f"{name}[{key!r}]") for key, part in space.items()}
        return functools.partial(_fit_dict, parts, name)
    if isinstance(space, spaces.Tuple):
        items = [fitter(part, exact, f"{name}[{i}]") for i, part in enumerate(space)]
        return functools.partial(_fit_tuple, items, name)
    leaf = _Leaf(space, exact, name)
    if isinstance(space, spaces.Discrete):
        return leaf.fit_choice
    return leaf.fit_box if isinstance(space, spaces.Box) else leaf.fit


def _fit_dict(parts: dict[Any, Fitter], name: str, value: Any) -> dict[Any, Any]:
    keys = value if isinstance(value, dict) else keys_of(value)
    for key in parts:
        if key not in keys:
            raise InputError(f"{name}, a {type(value).__name__}, lacks the key {key!r:.100}")
    return {key: fit(value[key]) for key, fit in parts.items()}


def _fit_tuple(items: list[Fitter], name: str, value: Any) -> tuple[Any, ...]:
    is_sequence = isinstance(value, tuple | list) or np.ndim(value) > 0
    if not is_sequence or len(value) != len(items):
        found = type(value).__name__ + (f" of {len(value)}" if is_sequence else "")
        raise InputError(f"{name} must be a tuple of {len(items)}, not a {found}")
    return tuple([fit(part) for fit, part in zip(items, value, strict=True)])


class _Leaf:
    """Its short cuts matter, since each copy of a simulator takes one on each step."""

    def __init__(self, space: Any, exact: bool, name: str) -> None:
        self.shape, self.dtype, self.exact, self.name = space.shape, space.dtype, exact, name
        self.options = [] if isinstance(space, spaces.Box) else options_of(space)
        self.lowest, self.highest = (np.array([r[end] for r in self.options]) for end in (0, -1))

    def fit_box(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype == self.dtype and value.shape == self.shape:
            return value
        return self.fit(value)

    def fit_choice(self, value: Any) -> Any:
        if type(value) in (int, self.dtype.type) and int(value) in self.options[0]:
            return self.dtype.type(value)
        return self.fit(value)

    def fit(self, value: Any) -> np.ndarray:
        if type(value) is not np.ndarray or value.dtype.kind not in "fiub":
            value = reals_of(value, self.name, "its space holds numbers")
        if value.shape != self.shape:
            value = self._reshaped(value)
        if self.options:
            flat = value.reshape(-1, len(self.options))
            wrong = (flat < self.lowest) | (flat > self.highest)
            if value.dtype.kind not in "iub":
                wrong |= flat != np.rint(flat)
            if wrong.any():
                options = self.options[wrong.argmax() % len(self.options)]
                self._refuse(value, wrong, f"a whole number from {options[0]} to {options[-1]}")
        if not self.exact or value.dtype == self.dtype:
            return value
        if self.dtype.kind == "f":
            return value.astype(self.dtype)
        with np.errstate(invalid="ignore"):
            cast = value.astype(self.dtype)
        if (wrong := cast != value).any():
            self._refuse(value, wrong, f"of its space's type, {self.dtype}")
        return cast

    def _reshaped(self, value: np.ndarray) -> np.ndarray:
        if not self.exact:
            if value.shape[value.ndim - len(self.shape) :] == self.shape:
                return value
            if value.ndim <= 1 and value.size == math.prod(self.shape):
                return value.reshape(self.shape)
        raise InputError(f"{self.name} has the shape {value.shape}, but its space {self.shape}")

    def _refuse(self, value: np.ndarray, wrong: np.ndarray, rule: str) -> None:
        index = np.unravel_index(wrong.argmax(), value.shape)
        raise InputError(f"{cell_name(self.name, index)} must be {rule}, not {value[index]}")
