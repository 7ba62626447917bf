"""The interface of an environment."""

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax.adapters.data import observed
from envs_jax.components import Components
from envs_jax.settings import Configurable, InputError, setting
from envs_jax.shapes import Shape
from envs_jax.spaces import Box, Discrete, Space

MAX_INPUTS = 2**16
MAX_EPISODE_STEPS = 10**7


def time_limit(steps: int) -> Any:
    """Declare `max_steps` as a setting."""
    return setting(steps, "The time limit, in steps.", 1, MAX_EPISODE_STEPS, static=True)


class Step(NamedTuple):
    """What one action led to, in Gymnasium's terms."""

    obs: Array  # float32[inputs]
    reward: Array  # float32[]
    terminated: Array  # bool[]: the task itself ended
    truncated: Array  # bool[]: the time limit was reached


class Environment(Configurable, abc.ABC):
    """A task as two pure functions on one episode; `jax.vmap` makes batches of them.

    An environment is a pytree. Its physics are traced leaves, and its sizes are static.
    A subclass declares `name`, `input_names`, `action_space` and `max_steps`, its time limit.
    """

    discount: ClassVar[float] = 1.0
    components: ClassVar[Components] = Components()  # what feature discovery builds on
    optimistic_return: ClassVar[float] = 0.0  # Sarsa's first guess of every action's value
    on_host: ClassVar[bool] = False  # It is not JAX code, and has `single` in place of `step`.

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...
        @property
        def input_names(self) -> tuple[str, ...]: ...
        @property
        def action_space(self) -> Space: ...
        @property
        def max_steps(self) -> int: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        for required in "name", "input_names", "action_space", "max_steps":
            if hasattr(type(self), required):
                getattr(self, required)  # `hasattr` would hide an AttributeError in a property.
            elif not hasattr(self, required):
                raise InputError(f"the environment {type(self).__name__} must declare {required}")

    @property
    def observation_space(self) -> Box:
        """The bounds of each input; none by default."""
        inputs = len(self.input_names)
        return Box((-float("inf"),) * inputs, (float("inf"),) * inputs)

    @property
    def action_names(self) -> tuple[str, ...]:
        """A name for each option of a choice, and for each real number of an action; or none."""
        return ()

    @property
    def labels(self) -> tuple[Any, ...]:
        """What each discrete action stands for outside, if that is not just its number."""
        return ()

    @property
    def rounded_actions(self) -> tuple[int, ...]:
        """The indices of the real parts of an action that are rounded to whole numbers outside."""
        return ()

    @property
    def action_starts(self) -> tuple[int, ...]:
        """For another library's, the number that it gives to each part's first option."""
        return ()

    def ranges(self) -> tuple[Array, Array]:
        """Return the lowest and highest value that is declared for each input."""
        space = self.observation_space
        return jnp.array(space.low, jnp.float32), jnp.array(space.high, jnp.float32)

    def inputs_of(self, observations: Any) -> np.ndarray:
        """Return float32[..., inputs] for observations as a simulator outside JAX gives them."""
        return observed(observations, self.input_names)

    def outer_actions(self, actions: Any) -> Any:
        """Return NumPy actions as a simulator outside JAX takes them."""
        return np.array(self.labels)[actions] if self.labels else actions

    def reset_many(self, keys: Array) -> tuple[Any, Array]:
        """`reset` for each of a batch of episodes."""
        return jax.vmap(self.reset)(keys)

    def discrete(self) -> "Environment | None":
        """Return this task with discrete actions and the same inputs, if it has such a form."""
        return self if isinstance(self.action_space, Discrete) else None

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        """Return a picture of one observation, given by input name. Later shapes lie on top."""
        raise InputError("it has no draw method")

    @abc.abstractmethod
    def reset(self, key: Array) -> tuple[Any, Array]:
        """Return the first state of an episode and its observation."""

    @abc.abstractmethod
    def step(self, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
        """Return the next state and what the agent sees of it. There is no automatic reset."""
