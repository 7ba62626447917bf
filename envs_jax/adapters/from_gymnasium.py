"""Gymnasium's environments, which run on the host."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envs_jax.adapters.copies import Checked, call_own
from envs_jax.adapters.foreign import Foreign, Options, Spaces
from envs_jax.environment import MAX_EPISODE_STEPS
from envs_jax.own_code import OwnCodeError, describe, imported, locate
from envs_jax.settings import InputError, setting, unknown

_OF_MAKE = inspect.signature(gymnasium.make).parameters


class Gymnasium(Foreign):
    """Any setting but these goes to `gymnasium.make`."""

    on_host = True

    max_steps: int = setting(
        1, "The time limit; by default its own.", 1, MAX_EPISODE_STEPS, static=True
    )
    copies: int = setting(64, "Most copies that one worker steps together.", 1, 1024, static=True)
    processes: bool = setting(False, "Each worker has only one copy.")

    def values(self) -> dict[str, Any]:
        return super().values() | self.options.given

    def replace(self, **changes: Any) -> Self:
        return make(self.id, **self.values() | changes)  # type: ignore[return-value]

    @property
    def lanes(self) -> int:
        """How many copies one process steps."""
        return 1 if self.processes else self.copies

    def single(self, **arguments: Any) -> gymnasium.Env:
        """Return one new copy."""
        return _checked(gymnasium.spec(self.id), self._arguments() | arguments)

    @property
    def registration(self) -> tuple[Any, ...]:
        """The code and the arguments that the ID stands for."""
        spec = gymnasium.spec(self.id)
        parts: list[Any] = [spec, *spec.additional_wrappers]
        entries = [each.entry_point for each in parts]
        makers = (load_env_creator(each) if isinstance(each, str) else each for each in entries)
        return *makers, *(each.kwargs for each in parts)

    @contextlib.contextmanager
    def filmed(self) -> Iterator[gymnasium.Env]:
        """Open one copy, whose `render` gives pixels."""
        with _made(self.id, self._arguments()) as plain:
            if "rgb_array" not in plain.metadata.get("render_modes", ()):
                raise InputError("it has no render mode rgb_array")
        try:
            with self.single(render_mode="rgb_array") as env:
                yield env
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            raise InputError(f"{error!s:.300}") from error

    def _arguments(self) -> dict[str, Any]:
        return self.options.given | {"max_episode_steps": self.max_steps}

    def reset(self, key: Any) -> NoReturn:
        raise InputError(f"{self.name} is not JAX code; use train and evaluate, or ask and tell")

    def step(self, key: Any, state: Any, action: Any) -> NoReturn:
        self.reset(key)


def make(id: str, /, **settings: Any) -> Gymnasium:
    own = {name: settings.pop(name) for name in Gymnasium.settings() if name in settings}
    module, _, id = id.rpartition(":")
    if module:
        imported(f"{module}:")  # Without the colon, an ImportError inside it would be hidden.
    try:
        with _made(id, settings) as env:
            assert env.spec is not None
            name, limit = f"gymnasium:{env.spec.id}", env.spec.max_episode_steps
            spaces, trial = Spaces(env.observation_space, env.action_space), Checked(env, name)
            trial.reset(seed=0)
            trial.step(env.action_space.sample())
    except gymnasium.error.UnregisteredEnv as error:
        raise InputError(f"{error!s:.300} (One of your own is gymnasium:module:ID.)") from error
    except InputError:
        raise
    except Exception as error:  # An environment may raise anything.
        if isinstance(error, TypeError):
            _refuse_misspelt(id, settings)
        locate(error)
        raise OwnCodeError(f"gymnasium:{id:.100}: {describe(error)}") from error
    if own.setdefault("max_steps", limit) is None:
        raise InputError(f"gymnasium:{id} has no time limit, so set its max_steps")
    return Gymnasium(name, spaces, Options(settings), **own)


def _made(id: str | EnvSpec, arguments: dict[str, Any]) -> gymnasium.Env:
    # Gymnasium's checker sees only the first step, and objects to what `Checked` takes.
    return call_own(gymnasium.make, id, **{"disable_env_checker": True} | arguments)


def _checked(spec: EnvSpec, arguments: dict[str, Any]) -> Checked:
    return Checked(_made(spec, arguments), f"gymnasium:{spec.id}")


def _refuse_misspelt(id: str, settings: dict[str, Any]) -> None:
    spec = gymnasium.registry.get(id)
    try:
        entry: Any = spec and spec.entry_point
        arguments = inspect.signature(load_env_creator(entry) if isinstance(entry, str) else entry)
    except (gymnasium.error.Error, ImportError, TypeError):
        return
    if all(each.kind != each.VAR_KEYWORD for each in arguments.parameters.values()):
        for name in settings.keys() - arguments.parameters - {*_OF_MAKE}:
            raise unknown("setting", name, [*Gymnasium.settings(), *arguments.parameters])
