"""gymnax's environments, which are JAX functions too."""

import dataclasses
import inspect
from typing import Any, Self

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.spaces import gymnax_space_to_gym_space
from jax import Array

from envs_jax.adapters.foreign import Foreign, Options, lenient
from envs_jax.adapters.foreign_spaces import Spaces
from envs_jax.environment import MAX_EPISODE_STEPS, Step
from envs_jax.own_code import OwnCodeError, describe, locate
from envs_jax.settings import InputError, Setting, check_number, look_up, static, unknown

_TIME_LIMIT = "max_steps_in_episode"


@dataclasses.dataclass(frozen=True)
class _Functions:
    """Equal to any other, since the name and options tell what it is. That lets code be shared."""

    env: Any = dataclasses.field(compare=False)


class Gymnax(Foreign):
    """Its settings are `max_steps`, the numbers among its parameters, and its class's arguments."""

    functions: _Functions = static()
    max_steps: int = static()
    params: Any = None

    def values(self) -> dict[str, Any]:
        return {"max_steps": self.max_steps, **_numbers(self.params), **self.options.given}

    @property
    def registration(self) -> tuple[Any, ...]:
        """The code that the ID stands for."""
        return (type(self.functions.env),)

    def replace(self, **changes: Any) -> Self:
        if changes.keys() <= _numbers(self.params).keys():
            return super().replace(params=_changed(self.params, changes))
        return make(self.id, **self.values() | changes)  # type: ignore[return-value]

    def reset(self, key: Array) -> tuple[Any, Array]:
        with lenient():
            obs, state = self.functions.env.reset_env(key, self.params)
            return state, self._inputs(obs)

    def step(self, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
        env = self.functions.env
        with lenient():
            action = self.spaces.action(action, jnp)
            obs, after, reward, ended, _ = env.step_env(key, state, action, self.params)
            ends = (jnp.bool_(x).reshape(()) for x in (ended, env.is_truncated(after, self.params)))
            return after, Step(self._inputs(obs), jnp.float32(reward).reshape(()), *ends)

    def _inputs(self, obs: Any) -> Array:
        try:  # A traced observation has only its keys and shapes to check.
            zeros = self.spaces.fit(jax.tree.map(lambda part: np.zeros(np.shape(part)), obs))
            if (count := self.spaces.inputs(zeros).size) != len(self.input_names):
                raise InputError(f"observation has {count} values, not {len(self.input_names)}")
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        return self.spaces.inputs(obs, jnp).ravel()


def make(id: str, /, **settings: Any) -> Gymnax:
    look_up("gymnax environment", id, dict.fromkeys(gymnax.registered_envs))
    env, params = gymnax.make(id)
    arguments, known = inspect.signature(type(env)).parameters, ["max_steps", *_numbers(params)]
    for name in settings.keys() - known - arguments.keys():
        raise unknown("setting", name, [*known, *arguments])
    options = {name: settings.pop(name) for name in sorted(settings.keys() - known)}
    try:
        env, params = gymnax.make(id, **options) if options else (env, params)
        steps = settings.pop("max_steps", int(getattr(params, _TIME_LIMIT)))
        steps = check_number("max_steps", steps, int, 1, MAX_EPISODE_STEPS)
        params = _changed(params, settings).replace(**{_TIME_LIMIT: steps})
        with lenient():
            both = env.observation_space(params), env.action_space(params)
        spaces = Spaces(*map(gymnax_space_to_gym_space, both))
    except InputError as error:
        raise InputError(f"gymnax:{id}: {error}") from error
    except Exception as error:  # An environment may raise anything.
        locate(error)
        raise OwnCodeError(f"gymnax:{id}: {describe(error)}") from error
    return Gymnax(f"gymnax:{id}", spaces, Options(options), _Functions(env), steps, params)


def _numbers(params: Any) -> dict[str, Any]:
    values = {name: value for name, value in vars(params).items() if name != _TIME_LIMIT}
    kinds = bool | int | float | jax.Array | np.number
    return {n: v for n, v in values.items() if isinstance(v, kinds) and not jnp.ndim(v)}


def _changed(params: Any, changes: dict[str, Any]) -> Any:
    def checked(name: str, value: Any) -> Any:
        # gymnax writes some real parameters as whole numbers.
        old = getattr(params, name)
        is_whole = isinstance(old, int) and isinstance(value, int)
        kind = bool if isinstance(old, bool) else int if is_whole else float
        return Setting(kind(), "").check(name, value)

    return params.replace(**{name: checked(name, value) for name, value in changes.items()})
