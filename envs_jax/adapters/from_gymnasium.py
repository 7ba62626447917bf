"""Gymnasium's environments, which run on the host."""

import contextlib
import dataclasses
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import gymnasium

from envs_jax.adapters import sources
from envs_jax.adapters.copies import Checked
from envs_jax.adapters.foreign import Foreign, Options
from envs_jax.adapters.foreign_spaces import Spaces
from envs_jax.adapters.names import built_in_names
from envs_jax.adapters.sources import Source
from envs_jax.checks import check_names
from envs_jax.components import Components
from envs_jax.environment import MAX_EPISODE_STEPS
from envs_jax.own_code import OwnCodeError, describe, imported, locate, name_of
from envs_jax.settings import InputError, hashable, setting, static, unknown
from envs_jax.spaces import name_count

_OF_MAKE = inspect.signature(gymnasium.make).parameters
_NAMES = "input_names", "action_names"


class Gymnasium(Foreign):
    """Any setting but these goes to `gymnasium.make`, or to the class or function."""

    on_host = True

    source: Source = static()
    input_names: tuple[str, ...] = static(())
    action_names: tuple[str, ...] = static(())
    chosen: tuple[str, ...] = static(())  # which of those two the user gave
    assumes_limit: bool = static(False)  # Neither it nor the user gave one.
    components: Components = dataclasses.field(  # type: ignore[misc]
        default=Components(), kw_only=True, metadata={"static": True}
    )
    max_steps: int = setting(
        1, "The time limit; by default its own.", 1, MAX_EPISODE_STEPS, static=True
    )
    copies: int = setting(32, "Most copies that one worker steps together.", 1, 1024, static=True)
    processes: bool = setting(False, "Each worker has only one copy.")

    def values(self) -> dict[str, Any]:
        names = {key: list(getattr(self, key)) for key in self.chosen}
        return super().values() | names | self.options.given

    def replace(self, **changes: Any) -> Self:
        if changes.keys() <= {*self.settings(), "components"}:
            return super().replace(**changes)
        settings = {"components": self.components} | self.values() | changes
        return _made(self.source, self.name, settings)  # type: ignore[return-value]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names(self, len(self.spaces.input_names))
        if not isinstance(self.components, Components):
            raise InputError(f"components must be a Components, not {self.components!r:.100}")
        self.components.columns(self.input_names)

    def renamed(self, inputs: tuple[str, ...]) -> Self:
        """Return it with the names that a policy's programs use, which are then no setting."""
        chosen = tuple(key for key in self.chosen if key != "input_names")
        return dataclasses.replace(self, input_names=inputs, chosen=chosen, components=Components())

    @property
    def lanes(self) -> int:
        """How many copies one process steps."""
        return 1 if self.processes else self.copies

    def single(self, **arguments: Any) -> Checked:
        """Return one new copy. This works in any process that has unpickled the environment."""
        arguments = self.options.given | arguments
        if self.assumes_limit and self.max_steps == sources.USUAL_LIMIT:
            return Checked(sources.UsualLimit(self.source(**arguments)), self.name)
        return Checked(self.source(self.max_steps, **arguments), self.name)

    @property
    def is_own(self) -> bool:
        """Whether its name is not enough to make it."""
        return not self.source.is_registered

    @property
    def registration(self) -> tuple[Any, ...]:
        """The code and the arguments that the name stands for."""
        return *self.source.code, *[self.components] * bool(self.components.names)

    @contextlib.contextmanager
    def filmed(self) -> Iterator[gymnasium.Env]:
        """Open one copy, whose `render` gives pixels."""
        with self.single() as plain:
            if "rgb_array" not in plain.metadata.get("render_modes", ()):
                raise InputError("it has no render mode rgb_array")
            if hasattr(plain.unwrapped, "mujoco_renderer"):
                _check_display()
        try:
            with self.single(render_mode="rgb_array") as env:
                yield env
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            raise InputError(f"{error!s:.300}") from error

    def reset(self, key: Any) -> NoReturn:
        raise InputError(f"{self.name} is not JAX code; use train and evaluate, or ask and tell")

    def step(self, key: Any, state: Any, action: Any) -> NoReturn:
        self.reset(key)


def make(given: Any, /, **settings: Any) -> Gymnasium:
    """Adapt an ID, or else a user's instance, class or function."""
    name = ""
    if isinstance(given, str):
        module, _, given = given.rpartition(":")
        if module:
            imported(f"{module}:")  # Without the colon, an ImportError inside it would be hidden.
        elif given.startswith("ALE/"):
            _register_atari()
    elif isinstance(given, gymnasium.vector.VectorEnv):
        raise InputError("pass one environment, not a vector of them; the copies are made for you")
    elif not isinstance(given, gymnasium.Env):
        name = name_of(given) or ""
    with _blamed(f"gymnasium:{given:.100}" if isinstance(given, str) else name):
        source = Source.of(given)
    return _made(source, f"gymnasium:{source.id}" if source.id else name, settings)


def _made(source: Source, name: str, settings: dict[str, Any]) -> Gymnasium:
    ours = [*Gymnasium.settings(), *_NAMES, "components"]
    own = {key: hashable(value) for key, value in settings.items() if key in ours}
    # On the command line a list is text.
    own |= {key: tuple(own[key].split(",")) for key in _NAMES if isinstance(own.get(key), str)}
    options = {key: value for key, value in settings.items() if key not in ours}
    if (takes := source.parameters) is not None:
        passed_on = _OF_MAKE if source.is_registered else ["render_mode"]
        for key in options.keys() - takes - {*passed_on}:
            raise unknown("setting", key, [*ours, *takes])
    with _blamed(name), source(**options) as env:
        base = env.unwrapped
        name = name or (base.spec.id if base.spec else type(base).__name__)
        spaces, limit = Spaces(env.observation_space, env.action_space), sources.limit_of(env)
        sources.refuse_statistics(env)
        if source.is_registered:
            next(sources.trial(env, name))
        else:
            with source(**options) as other:
                sources.check_repeatable(env, other, name)
        source, (inputs, actions) = source.completed(env), built_in_names(env)
    own["assumes_limit"] = limit is None and "max_steps" not in own
    if own["assumes_limit"] and source.is_registered:
        raise InputError(f"{name} has no time limit, so set its max_steps")
    own.setdefault("max_steps", limit or sources.USUAL_LIMIT)
    names: dict[str, Any] = {
        "input_names": _fitting(inputs, len(spaces.input_names)) or spaces.input_names,
        "action_names": _fitting(actions, name_count(spaces.action_space)),
    }
    chosen = tuple(key for key in _NAMES if key in own)
    return Gymnasium(name, spaces, Options(options), source, chosen=chosen, **names | own)


def _fitting(names: list[str], count: int) -> tuple[str, ...]:
    return tuple(names) if len(names) == len(set(names)) == count else ()


@contextlib.contextmanager
def _blamed(name: str) -> Iterator[None]:
    """Turn whatever an environment raises into one line."""
    try:
        yield
    except gymnasium.error.UnregisteredEnv as error:
        raise InputError(f"{error!s:.300} (One of your own is module:NAME.)") from error
    except InputError:
        raise
    except Exception as error:
        locate(error)
        raise OwnCodeError(f"{name or 'the environment'}: {describe(error)}") from error


def _register_atari() -> None:
    if importlib.util.find_spec("ale_py") is None:
        raise InputError("Atari needs an extra: pip install 'tpgjax[atari]'")
    importlib.import_module("ale_py")


def _check_display() -> None:
    """Without a display, MuJoCo's default way to draw can abort the process."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    is_headless = os.environ.get("MUJOCO_GL", "").lower() in ("egl", "osmesa")
    if sys.platform == "linux" and not (has_display or is_headless):
        raise InputError(
            "there is no display; set MUJOCO_GL=egl, or MUJOCO_GL=osmesa to draw without a GPU"
        )
