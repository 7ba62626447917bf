"""The DeepMind Control Suite of MuJoCo Playground, whose physics is MJX."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium.spaces import Box
from jax import Array
from mujoco import mjx
from mujoco_playground import State, dm_control_suite

from envs_jax.adapters.foreign import Foreign, Options, lenient
from envs_jax.adapters.foreign_spaces import Spaces
from envs_jax.environment import Step, time_limit
from envs_jax.settings import look_up

# All that MuJoCo's next step depends on. The rest of its data, over ten times as much, is derived.
_INTEGRATED = mujoco.mjtState.mjSTATE_INTEGRATION


class MJXState(NamedTuple):
    physics: Array  # as `mjx.get_state` gives it
    metrics: dict[str, Array]
    info: dict[str, Any]


class MJX(Foreign):
    """A task without Playground's wrappers, so that it never resets by itself."""

    max_steps: int = time_limit(1000)

    @property
    def registration(self) -> tuple[Any, ...]:
        """The code that the ID stands for."""
        return (type(_task(self.id)),)

    def reset(self, key: Array) -> tuple[MJXState, Array]:
        with lenient():
            return _reset(self.id, key)

    def step(self, key: Array, state: MJXState, action: Array) -> tuple[MJXState, Step]:
        with lenient():
            return _step(self.id, state, action)


# These two are jitted because tracing them takes seconds.
@functools.partial(jax.jit, static_argnames="id")
def _reset(id: str, key: Array) -> tuple[MJXState, Array]:
    state = _task(id).reset(key)
    return _kept(id, state), state.obs


@functools.partial(jax.jit, static_argnames="id")
def _step(id: str, state: MJXState, action: Array) -> tuple[MJXState, Step]:
    task, zero = _task(id), jnp.float32(0)
    data = mjx.make_data(task.mj_model, impl="jax")
    data = mjx.set_state(task.mjx_model, data, state.physics, _INTEGRATED)
    after = task.step(State(data, zero, zero, zero, state.metrics, state.info), action)
    return _kept(id, after), Step(after.obs, after.reward, after.done > 0, jnp.bool_(False))


def _kept(id: str, state: State) -> MJXState:
    state = jax.tree.map(jnp.asarray, state)  # Some tasks leave Python's numbers in it.
    physics = mjx.get_state(_task(id).mjx_model, state.data, _INTEGRATED)
    return MJXState(physics, state.metrics, state.info)


@functools.cache
def _task(id: str) -> Any:
    # MuJoCo would write its notes on Playground's models to a file in the current folder.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        with jax.core.eval_context(), lenient():
            # The default, MuJoCo Warp, is no JAX code and needs a GPU to be fast.
            return dm_control_suite.load(id, config_overrides={"impl": "jax"})
    finally:
        mujoco.set_mju_user_warning(handler)


def make(id: str, /, **settings: Any) -> MJX:
    # Playground's other suites download their robots.
    look_up("mjx environment", id, dict.fromkeys(dm_control_suite.ALL_ENVS))
    with lenient():
        _, obs = jax.eval_shape(lambda: _reset(id, jax.random.key(0)))
    low, high = _task(id).mj_model.actuator_ctrlrange.astype(np.float32).T
    spaces = Spaces(Box(-np.inf, np.inf, obs.shape), Box(low, high))
    return MJX(f"mjx:{id}", spaces, Options({}), **settings)
