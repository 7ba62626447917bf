"""Copies of a Gymnasium environment, whose results are checked and stacked."""

import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import gymnasium
import jax
import numpy as np

from envs_jax.adapters.data import reals_of
from envs_jax.adapters.observations import fitter
from envs_jax.own_code import locate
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


class Copies:
    """Copies of one simulator, each in a *lane*. A copy is made when its lane is first reset."""

    def __init__(self, env: Any) -> None:
        self.env, self.lanes = env, env.lanes
        self._copies: dict[int, gymnasium.Env] = {}
        self.close = weakref.finalize(self, _close, self._copies)

    def reset(self, lanes: Iterable[int], seeds: Iterable[Any]) -> np.ndarray:
        """Begin an episode in some lanes. Returns float32[those lanes, inputs]."""
        observations = []
        for lane, seed in zip(lanes, seeds, strict=True):
            if lane not in self._copies:
                self._copies[lane] = self.env.single()
                _warn_once_for_mujoco()
            observations.append(self._copies[lane].reset(seed=int(seed))[0])
        return self._inputs(observations)

    def step(self, lanes: Any, actions: Any) -> tuple[np.ndarray, ...]:
        """Take our actions, with a row for each of the lanes.

        Returns those lanes' inputs and rewards, and whether each terminated or was truncated.
        """
        outer, copies = self.env.outer_actions(actions), self._copies
        if not isinstance(outer, np.ndarray):
            outer = [jax.tree.map(itemgetter(i), outer) for i in range(len(lanes))]
        pairs = zip(np.asarray(lanes).tolist(), outer, strict=True)
        obs, reward, *ends, _ = zip(*[copies[i].step(action) for i, action in pairs], strict=True)
        return self._inputs(obs), np.array(reward, float), *map(np.array, ends)

    def _inputs(self, observations: Sequence[Any]) -> np.ndarray:
        if isinstance(observations[0], dict | tuple):
            return self.env.spaces.inputs(
                jax.tree.map(lambda *parts: np.array(parts), *observations)
            )
        return self.env.spaces.inputs(np.array(observations))


def _warn_once_for_mujoco() -> None:
    """MuJoCo would print each warning for each copy, and add it to a file in this folder."""
    if (mujoco := sys.modules.get("mujoco")) and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda message: warnings.warn(message, stacklevel=1))


def _close(copies: dict[int, gymnasium.Env]) -> None:
    for copy in copies.values():
        copy.close()
