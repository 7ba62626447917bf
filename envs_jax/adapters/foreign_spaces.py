"""Gymnasium's spaces, which gymnax uses too, as flat inputs and as our actions.

The conversions take NumPy or JAX arrays, with or without leading batch axes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from envs_jax.adapters.data import keys_of, observed
from envs_jax.adapters.observations import Fitter, fitter, options_of
from envs_jax.environment import MAX_INPUTS
from envs_jax.own_code import describe
from envs_jax.settings import InputError, check_number
from envs_jax.spaces import Box, Discrete, Mixed, Space

_CHOICES = spaces.Discrete, spaces.MultiDiscrete
_MAX_MEMBERS = 64  # A choice may need a register for each option.
_LARGEST_WHOLE = 2**23  # Beyond it, a float32 output could not reach every whole number.


def _leaves(space: Any, role: str, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, role, (*path, key))
    elif isinstance(space, (spaces.Box, spaces.MultiBinary, *_CHOICES)):
        yield path, space
    else:
        raise InputError(f"an {role} of the space {type(space).__name__} has no fixed size")


def _distinct(names: list[str]) -> tuple[str, ...]:
    """Number each repeat of a name, as in `arm_pos__2`."""
    taken, kept = set(names), dict[str, None]()
    for name in names:
        new, number = name, 1
        while new in kept or (number > 1 and new in taken):
            number += 1
            new = f"{name}__{number}"
        kept[new] = None
    return tuple(kept)


def _is_whole(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.low.dtype.kind in "iub"


def _box(space: Any) -> Box:
    return Box(tuple(map(float, space.low.flat)), tuple(map(float, space.high.flat)))


def _is_vector(space: Any) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and not _is_whole(space)


def _is_index(space: Any) -> bool:
    return isinstance(space, spaces.Discrete) and space.start == 0


def _described(space: Any, with_bounds: bool = False) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        parts = (_described(each, with_bounds) for each in space.values())
        keys = (key if isinstance(key, int) else str(key) for key in space)
        return {"dict": [[*pair] for pair in zip(keys, parts, strict=True)]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [_described(each, with_bounds) for each in space]}
    record = {"shape": [*map(int, space.shape)], "dtype": space.dtype.name}
    if isinstance(space, _CHOICES):
        return record | {"options": [[r.start, r.stop] for r in options_of(space)]}
    if not with_bounds:
        return record
    if isinstance(space, spaces.MultiBinary):
        return record | {"options": [[0, 2]] * math.prod(space.shape)}
    return record | {"low": space.low.ravel().tolist(), "high": space.high.ravel().tolist()}


def _read(record: dict[str, Any]) -> Any:
    if "dict" in record:
        return spaces.Dict([(key, _read(each)) for key, each in record["dict"]])
    if "tuple" in record:
        return spaces.Tuple(map(_read, record["tuple"]))
    shape = tuple(check_number("a size", size, int, 0, MAX_INPUTS) for size in record["shape"])
    check_number("the size of a space", math.prod(shape), int, 0, MAX_INPUTS)
    if "options" in record:
        start, stop = np.reshape(np.transpose(record["options"]), (2, *shape))
        if not shape:
            return spaces.Discrete(stop - start, start=start)
        return spaces.MultiDiscrete(stop - start, record["dtype"], start=start)
    if "low" not in record:
        return spaces.Box(-np.inf, np.inf, shape)
    low, high = (np.array(record[end], record["dtype"]).reshape(shape) for end in ("low", "high"))
    return spaces.Box(low, high, shape, record["dtype"])


@dataclasses.dataclass(frozen=True)
class Spaces:
    """What a foreign environment observes and does. A choice is observed as one flag an option."""

    observations: Any = dataclasses.field(hash=False)
    actions: Any = dataclasses.field(hash=False)

    def __post_init__(self) -> None:
        inputs = sum(spaces.flatdim(leaf) for _, leaf in _leaves(self.observations, "observation"))
        check_number("the number of inputs", inputs, int, 1, MAX_INPUTS)
        self.action_space  # noqa: B018  # refuses what we cannot serve

    def __reduce__(self) -> tuple[Any, ...]:
        return Spaces, (self.observations, self.actions)  # without the cached functions

    def described(self) -> dict[str, Any]:
        """Return plain values, or none if nothing needs converting."""
        if _is_vector(self.observations) and (_is_vector(self.actions) or _is_index(self.actions)):
            return {}
        return {
            "observations": _described(self.observations),
            "actions": _described(self.actions, True),
        }

    @staticmethod
    def read(record: dict[str, Any]) -> "Spaces":
        """Undo `described`, but for the bounds of observations."""
        try:
            return Spaces(_read(record["observations"]), _read(record["actions"]))
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"its spaces are damaged ({describe(error)})") from None

    @functools.cached_property
    def input_names(self) -> tuple[str, ...]:
        names = []
        for path, leaf in _leaves(self.observations, "observation"):
            stems = ["_".join(map(str, (*path, *index))) for index in np.ndindex(leaf.shape)]
            stems = [stem if stem[:1].isalpha() else f"x{stem}" for stem in stems]
            if isinstance(leaf, _CHOICES):
                pairs = zip(stems, options_of(leaf), strict=True)
                stems = [f"{stem}_is_{option}" for stem, options in pairs for option in options]
            names += stems
        return _distinct(names)

    @functools.cached_property
    def observation_space(self) -> Box:
        return _box(spaces.flatten_space(self.observations))

    @functools.cached_property
    def members(self) -> list[tuple[int, ...]]:
        """Each action of a small Box of whole numbers, which is one choice to us; else none."""
        if not (_is_whole(box := self.actions) and box.is_bounded()):
            return []
        sides = [(int(a), int(b) + 1) for a, b in zip(box.low.flat, box.high.flat, strict=True)]
        is_small = math.prod(stop - start for start, stop in sides) <= _MAX_MEMBERS
        return [*itertools.product(*itertools.starmap(range, sides))] if is_small else []

    @functools.cached_property
    def _table(self) -> np.ndarray:
        return np.array(self.members, self.actions.dtype).reshape(-1, *self.actions.shape)

    @functools.cached_property
    def action_space(self) -> Space:
        if self.members:
            return Discrete(len(self.members))
        parts: list[Discrete | Box] = []
        for _, leaf in _leaves(self.actions, "action"):
            if not isinstance(leaf, spaces.Box):
                parts += [Discrete(len(options)) for options in options_of(leaf)]
                continue
            if not leaf.is_bounded():
                raise InputError(f"a Box of actions needs finite, real bounds, unlike {leaf}")
            parts.append(box := _box(leaf))
            if _is_whole(leaf) and any(abs(x) > _LARGEST_WHOLE for x in box.low + box.high):
                raise InputError(f"whole actions must lie within ±{_LARGEST_WHOLE}, unlike {leaf}")
        if not parts:
            raise InputError(f"there is no action in the space {self.actions}")
        return parts[0] if len(parts) == 1 else Mixed(tuple(parts))

    @property
    def starts(self) -> tuple[int, ...]:
        """The number of the first option of each part of an action; 0 for a real one."""
        if self.members and len(first := self.members[0]) == 1:
            return first
        return tuple(start for _, start in self._action_parts())

    @property
    def labels(self) -> tuple[Any, ...]:
        if self.members:
            return tuple(each if len(each) > 1 else each[0] for each in self.members)
        is_choice = isinstance(self.actions, spaces.Discrete)
        return tuple(options_of(self.actions)[0]) if is_choice else ()

    @property
    def rounded_actions(self) -> tuple[int, ...]:
        """The parts of an action that are real to us, and whole to the environment."""
        return tuple(i for i, (leaf, _) in enumerate(self._action_parts()) if _is_whole(leaf))

    def _action_parts(self) -> Iterator[tuple[Any, int]]:
        for _, leaf in _leaves(self.actions, "action"):
            for options in [range(1)] if isinstance(leaf, spaces.Box) else options_of(leaf):
                yield leaf, options.start

    @functools.cached_property
    def fit(self) -> Fitter:
        """Refuses observations on the host that do not fit their space."""
        return fitter(self.observations, exact=False)

    def inputs(self, observation: Any, xp: Any = np) -> Any:
        """Return float32[..., inputs]."""
        blocks = []
        for path, leaf in _leaves(self.observations, "observation"):
            value = xp.asarray(functools.reduce(lambda at, key: at[key], path, observation))
            batch = value.shape[: value.ndim - len(leaf.shape)]
            value = value.reshape(*batch, math.prod(leaf.shape))
            if isinstance(leaf, _CHOICES):
                columns = enumerate(options_of(leaf))
                blocks += [value[..., i, None] == xp.arange(r.start, r.stop) for i, r in columns]
            else:
                blocks.append(value)
        return xp.concatenate([block.astype(np.float32) for block in blocks], axis=-1)

    def named_inputs(self, observations: Any, names: tuple[str, ...]) -> np.ndarray:
        """`inputs`, checked, of observations that may also be given by the names of the inputs."""
        # A simulator's own series has other names, and is read by position, as in training.
        may_name = type(observations) is not np.ndarray and self.observations.shape
        for known in (names, self.input_names) if may_name else ():
            if any(key in known for key in keys_of(observations)):
                return observed(observations, known)
        return self.inputs(self.fit(observations))

    def action(self, own: Any, xp: Any = np) -> Any:
        """Return one of our actions as an element of the foreign space."""
        if self.members:  # A copy, since an environment may change what it is given.
            return xp.take(xp.asarray(self._table), own, axis=0)
        parts = iter(own if isinstance(own, tuple) else [own])

        def build(space: Any) -> Any:
            if isinstance(space, spaces.Tuple):
                return tuple(map(build, space))
            if isinstance(space, spaces.Dict):
                return {key: build(each) for key, each in space.items()}
            if _is_whole(space):  # Unlike `clip`, these leave no NaN.
                low, high = (np.float32(bound).ravel() for bound in (space.low, space.high))
                flat = xp.rint(xp.fmin(xp.fmax(next(parts), low), high)).astype(np.int32)
            elif isinstance(space, spaces.Box):  # Rounding to float32 may have crossed a bound.
                flat = xp.clip(next(parts), space.low.ravel(), space.high.ravel())
            else:
                start = np.int64 if xp is np else int  # A start may lie beyond int32.
                flat = xp.stack([next(parts) + start(r.start) for r in options_of(space)], axis=-1)
            shaped = flat.reshape(flat.shape[:-1] + space.shape)
            return shaped.astype(space.dtype)[()] if xp is np else shaped

        return build(self.actions)
