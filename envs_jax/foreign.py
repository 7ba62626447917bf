"""Gymnasium's spaces, which gymnax uses too, as flat inputs and as our actions.

The conversions take NumPy or JAX arrays, with or without leading batch axes.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from envs_jax.environment import MOST_INPUTS, Environment
from envs_jax.settings import InputError, check_number, static
from envs_jax.spaces import Box, Discrete, Mixed, Space

_CHOICES = spaces.Discrete, spaces.MultiDiscrete


def _leaves(space: Any, role: str, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, role, (*path, key))
    elif isinstance(space, (spaces.Box, spaces.MultiBinary, *_CHOICES)):
        yield path, space
    else:
        raise InputError(f"an {role} of the space {type(space).__name__} has no fixed size")


def _options(space: Any) -> list[range]:
    """Return the values that each element of a discrete space takes."""
    sizes = getattr(space, "nvec", space.n if isinstance(space, spaces.Discrete) else 2)
    starts, sizes = (
        np.broadcast_to(x, space.shape).flat for x in (getattr(space, "start", 0), sizes)
    )
    return [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]


def _box(space: Any) -> Box:
    return Box(tuple(map(float, space.low.flat)), tuple(map(float, space.high.flat)))


@dataclasses.dataclass(frozen=True)
class Spaces:
    """What a foreign environment observes and does. A choice is observed as one flag an option."""

    observations: Any = dataclasses.field(hash=False)
    actions: Any = dataclasses.field(hash=False)

    def __post_init__(self) -> None:
        inputs = sum(spaces.flatdim(leaf) for _, leaf in _leaves(self.observations, "observation"))
        check_number("the number of inputs", inputs, int, 1, MOST_INPUTS)
        self.action_space  # noqa: B018  # refuses what we cannot serve

    @functools.cached_property
    def input_names(self) -> tuple[str, ...]:
        names = []
        for path, leaf in _leaves(self.observations, "observation"):
            stems = ["_".join(map(str, (*path, *place))) for place in np.ndindex(leaf.shape)]
            stems = [stem if stem[:1].isalpha() else f"x{stem}" for stem in stems]
            if isinstance(leaf, _CHOICES):
                pairs = zip(stems, _options(leaf), strict=True)
                stems = [f"{stem}_is_{option}" for stem, options in pairs for option in options]
            names += stems
        return tuple(names)

    @functools.cached_property
    def observation_space(self) -> Box:
        return _box(spaces.flatten_space(self.observations))

    @functools.cached_property
    def action_space(self) -> Space:
        parts: list[Discrete | Box] = []
        for _, leaf in _leaves(self.actions, "action"):
            if not isinstance(leaf, spaces.Box):
                parts += [Discrete(len(options)) for options in _options(leaf)]
            elif leaf.low.dtype.kind == "f" and leaf.is_bounded():
                parts.append(_box(leaf))
            else:
                raise InputError(f"a Box of actions needs finite, real bounds, unlike {leaf}")
        return parts[0] if len(parts) == 1 else Mixed(tuple(parts))

    @property
    def starts(self) -> list[int]:
        """The number of the first option of each part of an action; 0 for a real one."""
        leaves = (leaf for _, leaf in _leaves(self.actions, "action"))
        parts = ([range(1)] if isinstance(x, spaces.Box) else _options(x) for x in leaves)
        return [options.start for each in parts for options in each]

    def inputs(self, observation: Any, xp: Any = np) -> Any:
        """Return float32[..., inputs]."""
        blocks = []
        for path, leaf in _leaves(self.observations, "observation"):
            value = xp.asarray(functools.reduce(lambda at, key: at[key], path, observation))
            batch = value.shape[: value.ndim - len(leaf.shape)]
            value = value.reshape(*batch, math.prod(leaf.shape))
            if isinstance(leaf, _CHOICES):
                columns = enumerate(_options(leaf))
                blocks += [value[..., i, None] == xp.arange(r.start, r.stop) for i, r in columns]
            else:
                blocks.append(value)
        return xp.concatenate([block.astype(np.float32) for block in blocks], axis=-1)

    def action(self, own: Any, xp: Any = np) -> Any:
        """Return one of our actions as an element of the foreign space."""
        parts = iter(own if isinstance(own, tuple) else [own])

        def build(space: Any) -> Any:
            if isinstance(space, spaces.Tuple):
                return tuple(map(build, space))
            if isinstance(space, spaces.Dict):
                return {key: build(each) for key, each in space.items()}
            if isinstance(space, spaces.Box):  # Rounding to float32 may have crossed a bound.
                flat = xp.clip(next(parts), space.low.ravel(), space.high.ravel())
            else:
                flat = xp.stack([next(parts) + r.start for r in _options(space)], axis=-1)
            shaped = flat.reshape(flat.shape[:-1] + space.shape)
            return shaped.astype(space.dtype)[()] if xp is np else shaped

        return build(self.actions)


@dataclasses.dataclass(frozen=True)
class Options:
    """Arguments for a library's `make`, of any type. They are compared as text."""

    given: dict[str, Any] = dataclasses.field(compare=False)
    text: str = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        vars(self)["text"] = repr(sorted(self.given.items()))


class Foreign(Environment):
    """An environment of another library."""

    name: str = static()
    spaces: Spaces = static()
    options: Options = static()

    @property
    def id(self) -> str:
        return self.name.partition(":")[2]

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.spaces.input_names

    @property
    def observation_space(self) -> Box:
        return self.spaces.observation_space

    @property
    def action_space(self) -> Space:
        return self.spaces.action_space

    @property
    def labels(self) -> tuple[Any, ...]:
        actions = self.spaces.actions
        return tuple(_options(actions)[0]) if isinstance(actions, spaces.Discrete) else ()

    def inputs_of(self, observations: Any) -> np.ndarray:
        return self.spaces.inputs(observations)

    def outer_actions(self, actions: Any) -> Any:
        return self.spaces.action(actions)
