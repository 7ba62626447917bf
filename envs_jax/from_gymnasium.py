"""Gymnasium's environments, which run on the host."""

import contextlib
import inspect
import multiprocessing
import signal
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import gymnasium
from gymnasium.envs.registration import load_env_creator

from envs_jax.environment import LONGEST_EPISODE
from envs_jax.foreign import Foreign, Options, Spaces
from envs_jax.imports import imported
from envs_jax.settings import InputError, setting, unknown


class Gymnasium(Foreign):
    """Any setting but these goes to `gymnasium.make`."""

    on_host = True

    max_steps: int = setting(
        1, "The time limit; by default its own.", 1, LONGEST_EPISODE, static=True
    )
    copies: int = setting(64, "Size of the vector environment.", 1, 1024, static=True)
    processes: bool = setting(False, "Each copy runs in a process of its own.")

    def values(self) -> dict[str, Any]:
        return super().values() | self.options.given

    def replace(self, **changes: Any) -> Self:
        return make(self.id, **self.values() | changes)  # type: ignore[return-value]

    def vector(self) -> gymnasium.vector.VectorEnv:
        """Return a new vector environment, whose copies reset only when they are told to."""
        return gymnasium.make_vec(
            self.id,
            self.copies,
            "async" if self.processes else "sync",
            # JAX has threads, so a fork could hang.
            {"autoreset_mode": "Disabled"} | ({"context": "spawn"} if self.processes else {}),
            [_leave_interrupts] * self.processes,
            **self._arguments(),
        )

    @contextlib.contextmanager
    def filmed(self) -> Iterator[gymnasium.Env]:
        """Open one copy, whose `render` gives pixels."""
        with gymnasium.make(self.id, **self._arguments()) as plain:
            if "rgb_array" not in plain.metadata.get("render_modes", ()):
                raise InputError("it has no render mode rgb_array")
        arguments: Any = self._arguments() | {"render_mode": "rgb_array"}
        try:
            with gymnasium.make(self.id, **arguments) as env:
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
        imported(module)
    try:
        with gymnasium.make(id, **settings) as env:
            env.reset(seed=0)
            env.step(env.action_space.sample())
    except gymnasium.error.UnregisteredEnv as error:
        raise InputError(f"{error!s:.300} (One of your own is gymnasium:module:ID.)") from error
    except Exception as error:  # An environment may raise anything.
        _refuse_misspelt(id, settings)
        raise InputError(f"gymnasium:{id:.100}: {type(error).__name__}: {error!s:.300}") from error
    assert env.spec is not None
    if own.setdefault("max_steps", env.spec.max_episode_steps) is None:
        raise InputError(f"gymnasium:{id} has no time limit, so set its max_steps")
    spaces = Spaces(env.observation_space, env.action_space)
    return Gymnasium(f"gymnasium:{env.spec.id}", spaces, Options(settings), **own)


def _leave_interrupts(env: Any) -> Any:
    """Ctrl-C reaches the workers too, which must go on until the trainer has saved."""
    if multiprocessing.parent_process():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    return env


def _refuse_misspelt(id: str, settings: dict[str, Any]) -> None:
    spec = gymnasium.registry.get(id)
    try:
        entry: Any = spec and spec.entry_point
        arguments = inspect.signature(load_env_creator(entry) if isinstance(entry, str) else entry)
    except (gymnasium.error.Error, ImportError, TypeError):
        return
    if all(each.kind != each.VAR_KEYWORD for each in arguments.parameters.values()):
        for name in settings.keys() - arguments.parameters:
            raise unknown("setting", name, [*Gymnasium.settings(), *arguments.parameters])
