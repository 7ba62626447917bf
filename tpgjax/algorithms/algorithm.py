"""What every algorithm offers."""

import abc
from typing import Any, ClassVar, Self

from jax import Array

from envs_jax import Environment, InputError, setting
from envs_jax.settings import Configurable, look_up
from tpgjax.heads.policy import Policy

MOST_GENERATIONS = 10**7


class Algorithm(Configurable, abc.ABC):
    """An algorithm with its environment and settings. It is a pytree, and its methods are pure.

    A state has an `overflow` flag. Once that is set, `step` changes nothing until `grow` is called.
    """

    name: ClassVar[str]
    presets: ClassVar[dict[str, dict[str, Any]]]

    env: Environment
    generations: int = setting(40, "Generations that `train` runs.", 1, MOST_GENERATIONS)

    def __post_init__(self) -> None:
        if not isinstance(self.env, Environment):
            raise InputError(
                f"env must be an environment from envs_jax.make, not {self.env!r:.100}"
            )
        super().__post_init__()

    @classmethod
    def preset(cls, name: str, env: Environment, /, **settings: Any) -> Self:
        """Return the algorithm with a named group of settings, and then these."""
        return cls(env, **look_up("preset", name, cls.presets) | settings)

    @abc.abstractmethod
    def init(self, key: Array) -> Any:
        """Return the state before the first generation."""

    @abc.abstractmethod
    def step(self, state: Any) -> tuple[Any, Any]:
        """Run one generation. Returns the next state and a named tuple of scalar diagnostics."""

    @abc.abstractmethod
    def grow(self, state: Any) -> Any:
        """Return the state with twice the room, and its `overflow` flag cleared."""

    @abc.abstractmethod
    def champion(self, state: Any) -> Policy:
        """Return the best policy of a state."""
