"""Settings that are declared once: checks, help and pytree structure all come from the fields."""

import dataclasses
import difflib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import numpy as np

T = TypeVar("T")

LARGEST = float(np.finfo(np.float32).max)


class InputError(ValueError):
    """A mistake in a name, a setting or a file. The message is one line and names the cause."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a name that is not among the choices, pointing to the nearest one."""
    choices = list(choices)
    few = [choice[:100] for choice in choices[:1000]]  # A file may hold any number, of any length.
    nearest = difflib.get_close_matches(str(name)[:100].lower(), few, n=1, cutoff=0)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    if 1 < len(choices) <= 10:
        hint += f" (choices: {', '.join(few)})"
    return InputError(f"unknown {kind} {name!r:.100}{hint}")


def look_up(kind: str, name: object, choices: Mapping[str, T]) -> T:
    """Return `choices[name]`, or raise an error that suggests the nearest name."""
    if not isinstance(name, str) or name not in choices:
        raise unknown(kind, name, choices)
    return choices[name]


def resolve(value: "str | T", choices: Mapping[str, T]) -> T:
    """Return what a setting with choices stands for: the named one, or the user's own object."""
    return choices[value] if isinstance(value, str) else value


def _span(low: float, high: float) -> str:
    if high == float("inf") and low <= -LARGEST:
        return "any"
    if high < LARGEST:
        return f"{low} to {high}"
    return f"{low:g} or more" if low > -LARGEST else "finite"


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    """Return `value` as an `int` or a `float`, or raise an error that names the nearest fit."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value != value:
        raise InputError(f"{name} must be a number, not {value!r:.100}")
    nearest = min(max(value, low), high)
    nearest = round(nearest) if kind is int else float(nearest)
    if nearest != value:
        noun = "a whole number" if kind is int else "a number"
        rule = f"{name} must be {noun} ({_span(low, high)})"
        raise InputError(f"{rule}, not {value!s:.100}; the nearest is {nearest}")
    return nearest


def one_line(value: Any) -> str:
    """Return the start of a `repr`, in one line."""
    return " ".join(repr(value).split())[:100]


def brief(value: Any) -> str:
    """Return a `repr` of a few words."""
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        is_plain = not value.ndim and not isinstance(value, jax.core.Tracer)
        return str(value) if is_plain else f"{value.dtype}{list(value.shape)}"
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 or isinstance(value, Configurable) else text[:59] + "…"


def hashable(value: Any) -> Any:
    """Return lists and mappings, at any depth, as tuples."""
    value = list(value.items()) if isinstance(value, Mapping) else value
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


@dataclasses.dataclass(frozen=True)
class Setting:
    """What is known about one field of a `Configurable`."""

    default: Any
    help: str
    low: float = -LARGEST
    high: float = LARGEST
    choices: Mapping[str, Any] | None = None
    static: bool = False

    @property
    def range(self) -> str:
        """The values that are allowed, in words."""
        if isinstance(self.default, bool):
            return "false, true"
        if isinstance(self.default, str) and not self.choices:
            return "text"
        return ", ".join(self.choices) if self.choices else _span(self.low, self.high)

    def check(self, name: str, value: Any) -> Any:
        """Return the value to store for what a user gave."""
        if self.choices is not None:
            # Python callers may pass their own object in place of a named one.
            takes_lists = any(isinstance(each, tuple) for each in self.choices.values())
            if isinstance(value, list) and value and takes_lists:
                value = tuple(value)
            if not isinstance(value, tuple) and not callable(value):
                look_up(name, value, self.choices)
            return value
        if isinstance(self.default, str):
            return hashable(value)  # Its owner reads it.
        if isinstance(self.default, bool):
            if not isinstance(value, bool):
                raise InputError(f"{name} must be true or false, not {value!r:.100}")
            return value
        if isinstance(value, jax.core.Tracer):
            if self.static:
                raise InputError(f"{name} fixes an array's size, so it cannot be traced or swept")
            return value
        if isinstance(value, jax.Array | np.ndarray) and value.ndim == 0:
            value = value.item()
        return check_number(name, value, type(self.default), self.low, self.high)


def setting(
    default: Any,
    help: str,
    low: float = -LARGEST,
    high: float = LARGEST,
    *,
    choices: Mapping[str, Any] | None = None,
    static: bool = False,
) -> Any:
    """Declare a setting. It is a traced leaf, unless it is `static`, a bool, text or a choice.

    >>> import envs_jax
    >>> class Windy(envs_jax.CartPole):
    ...     wind: float = envs_jax.setting(0.0, "Force of the wind, in N.", -5, 5)
    >>> Windy(wind=2)
    Windy(wind=2.0)
    """
    static = static or choices is not None or isinstance(default, bool | str)
    metadata = {"setting": Setting(default, help, low, high, choices, static), "static": static}
    return dataclasses.field(default=default, kw_only=True, metadata=metadata)


def static(default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that is neither a setting nor traced."""
    return dataclasses.field(default=default, metadata={"static": True})


def derived(*, static: bool = False) -> Any:
    """Declare a field that is no argument, and is None until its owner works it out."""
    return dataclasses.field(default=None, init=False, compare=False, metadata={"static": static})


def fixed(value: Any) -> Any:
    """In a subclass, turn a setting into a constant."""
    return dataclasses.field(default=value, init=False, metadata={"static": True})


@dataclass_transform(frozen_default=True)
class Configurable:
    """Base class that makes each subclass a frozen dataclass, a pytree, and checked on creation."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, repr=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        static = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in static]

        def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
            leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in traced]
            return leaves, tuple(getattr(self, name) for name in static)

        def unflatten(sizes: tuple[Any, ...], leaves: Iterable[Any]) -> Any:
            # JAX puts batches and placeholders in the leaves, so the checks must not run.
            self = object.__new__(cls)
            vars(self).update(zip(static + traced, (*sizes, *leaves), strict=True))
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __new__(cls, *args: Any, **given: Any) -> Self:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        for name in given.keys() - {field.name for field in fields if field.init}:
            raise unknown("setting", name, cls.settings())
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, declared in self.settings().items():
            vars(self)[name] = declared.check(name, getattr(self, name))

    def __repr__(self) -> str:
        """Show the arguments that differ from their defaults."""
        fields = (f for f in dataclasses.fields(self) if f.init)  # type: ignore[arg-type]
        values = ((f.name, getattr(self, f.name), f.default) for f in fields)
        shown = (f"{name}={brief(v)}" for name, v, default in values if brief(v) != brief(default))
        return f"{type(self).__name__}({', '.join(shown)})"

    @classmethod
    def settings(cls) -> dict[str, Setting]:
        """Return the declaration of each setting, by name."""
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return {f.name: f.metadata["setting"] for f in fields if "setting" in f.metadata}

    @classmethod
    def with_default(cls, name: str, default: Any) -> Any:
        """Declare one of this class's settings again, in a subclass, with another default."""
        old = cls.settings()[name]
        return setting(default, old.help, old.low, old.high, choices=old.choices, static=old.static)

    def values(self) -> dict[str, Any]:
        """Return the value of each setting, by name."""
        return {name: getattr(self, name) for name in self.settings()}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some settings changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
