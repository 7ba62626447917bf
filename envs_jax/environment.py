"""The interface of an environment."""

import abc
import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from jax import Array

from envs_jax.settings import Configurable


@dataclasses.dataclass(frozen=True)
class Discrete:
    """The whole numbers from 0 to `n` − 1."""

    n: int


@dataclasses.dataclass(frozen=True)
class Box:
    """Vectors of real numbers, with a lower and an upper bound for each, possibly infinite."""

    low: tuple[float, ...]
    high: tuple[float, ...]


class Step(NamedTuple):
    """What one action led to, in Gymnasium's terms."""

    obs: Array  # float32[inputs]
    reward: Array  # float32[]
    terminated: Array  # bool[]: the task itself ended
    truncated: Array  # bool[]: the time limit was reached


class Environment(Configurable, abc.ABC):
    """A task as two pure functions on one episode; `jax.vmap` makes batches of them.

    An environment is a pytree. Its physics are traced leaves, and its sizes are static.
    A subclass also has `max_steps`, its time limit, as a static setting or a class attribute.
    """

    name: ClassVar[str]
    input_names: ClassVar[tuple[str, ...]]
    action_space: ClassVar[Discrete]
    discount: ClassVar[float] = 1.0

    if TYPE_CHECKING:

        @property
        def max_steps(self) -> int: ...

    @property
    def observation_space(self) -> Box:
        """The bounds of each input; none by default."""
        inputs = len(self.input_names)
        return Box((-float("inf"),) * inputs, (float("inf"),) * inputs)

    @abc.abstractmethod
    def reset(self, key: Array) -> tuple[Any, Array]:
        """Return the first state of an episode and its observation."""

    @abc.abstractmethod
    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Step]:
        """Return the next state and what the agent sees of it. There is no automatic reset."""
