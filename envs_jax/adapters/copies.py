"""Copies of a Gymnasium environment that give only what a vector environment can stack."""

import atexit
import functools
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import CloudpickleWrapper

from envs_jax.adapters.data import reals_of
from envs_jax.adapters.foreign import Spaces
from envs_jax.adapters.observations import fitter
from envs_jax.own_code import OwnCodeError, describe, locate, location_of, note_location
from envs_jax.settings import InputError

_NUMBERS, _FLAGS = (float, int, np.floating, np.integer), (bool, np.bool_)


class Checked(gymnasium.Wrapper):
    """Drops `info`, makes scalars of the reward and the flags, and checks each observation."""

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self._name, self._fit = name, fitter(env.observation_space, exact=True)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        result = call_own(self.env.reset, seed=seed, options=options)
        try:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise InputError(f"the result must be (observation, info), not {result!r:.100}")
            return self._fit(result[0]), {}
        except InputError as error:
            raise InputError(f"{self._name}: after reset, {error}") from None

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        try:
            obs, reward, terminated, truncated, _ = self.env.step(action)
        except Exception as error:  # `call_own` would cost a call.
            locate(error)
            raise
        try:
            if not isinstance(reward, _NUMBERS):
                reward = _scalar("the reward", reward)
            if not isinstance(terminated, _FLAGS):
                terminated = terminated is not None and bool(_scalar("terminated", terminated))
            if not isinstance(truncated, _FLAGS):
                truncated = truncated is not None and bool(_scalar("truncated", truncated))
            return self._fit(obs), reward, terminated, truncated, {}
        except InputError as error:
            raise InputError(f"{self._name}: after step, {error}") from None

    def render(self) -> Any:
        return call_own(self.env.render)


def call_own(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call into an environment, whose errors are not ours."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        locate(error)
        raise


def _scalar(name: str, value: Any) -> float:
    array = reals_of(value, name, "step must give a number")
    if array.size != 1:
        raise InputError(f"{name} must be one number, not an array of shape {array.shape}")
    return array.item()


def vector_of(make: Callable[[], Checked], both: Spaces, copies: int, processes: bool) -> VectorEnv:
    """Return a vector environment whose copies reset only when they are told to."""
    if processes:
        return _Processes([functools.partial(_Worker, make, both, os.getpid())] * copies)
    return SyncVectorEnv([make] * copies, autoreset_mode=AutoresetMode.DISABLED)


class _Failure:
    """An exception on its way out of a worker."""

    def __init__(self, error: Exception) -> None:
        self.line, self.trace = describe(error), "".join(traceback.format_exception(error))
        self.message, self.location = str(error), location_of(error)
        try:
            self.pickled = pickle.dumps(CloudpickleWrapper(error))  # type: ignore[arg-type]
        except Exception:  # It may hold anything.
            self.pickled = b""

    def throw(self) -> NoReturn:
        try:
            error = pickle.loads(self.pickled).fn
        except Exception:  # Unpickling calls its class with arguments that may not suit it.
            error = None
        if error is None or str(error) != self.message:
            error = OwnCodeError(self.line)
        elif self.location:
            note_location(error, self.location)
        error.add_note(f"In a worker process:\n{self.trace}")
        raise error


class _Worker(gymnasium.Env):
    """Hands an exception over as `info`. Gymnasium would print it, and raise a bare likeness."""

    def __init__(self, make: Callable[[], Checked], both: Spaces, trainer: int) -> None:
        self.observation_space, self.action_space = both.observations, both.actions
        self.metadata, self._make = {}, make
        self._env: Checked | None = None
        if os.getpid() != trainer:
            # Ctrl-C and schedulers signal the workers too, which must last until the trainer saves.
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(number, signal.SIG_IGN)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        try:
            self._env = self._env or self._make()  # Only now can a failure be handed over.
            return self._env.reset(seed=seed, options=options)
        except Exception as error:
            return self.observation_space.sample(), {"failure": _Failure(error)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        assert self._env is not None
        try:
            return self._env.step(action)
        except Exception as error:
            return self.observation_space.sample(), 0, False, False, {"failure": _Failure(error)}

    def close(self) -> None:
        if self._env is not None:
            self._env.close()


class _Processes(AsyncVectorEnv):
    """Raises what its workers hand over. They ignore SIGTERM, so it kills those that must end."""

    def __init__(self, makers: list[Callable[[], gymnasium.Env]]) -> None:
        self._is_waiting = False
        # JAX has threads, so a fork could hang.
        super().__init__(makers, context="spawn", autoreset_mode=AutoresetMode.DISABLED)
        atexit.register(self._kill)

    def reset(self, **options: Any) -> Any:
        return self._ask(super().reset, **options)

    def step(self, actions: Any) -> Any:
        return self._ask(super().step, actions)

    def _ask(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._is_waiting = True
        result = method(*args, **kwargs)
        self._is_waiting = False
        for failure in filter(None, result[-1].get("failure", ())):
            failure.throw()
        return result

    def close_extras(self, timeout: Any = None, terminate: bool = False, **_: Any) -> None:
        try:
            if not (terminate or self._is_waiting or timeout):
                super().close_extras()
        finally:
            self._kill()
            atexit.unregister(self._kill)

    def _kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.join()
