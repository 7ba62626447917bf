"""What the adapters of other libraries' environments share."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from envs_jax.adapters.foreign_spaces import Spaces
from envs_jax.environment import Environment
from envs_jax.own_code.digests import digest
from envs_jax.settings import brief, static
from envs_jax.spaces import Box, Space


@dataclasses.dataclass(frozen=True)
class Options:
    """Arguments for a library's `make`, of any type. They are compared by their content."""

    given: dict[str, Any] = dataclasses.field(compare=False)
    digest: str = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        vars(self)["digest"] = digest(sorted(self.given.items()))


@contextlib.contextmanager
def lenient() -> Iterator[None]:
    """Let another library's JAX code promote types and ranks, even if the caller forbids that."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


class Foreign(Environment):
    """An environment of another library."""

    name: str = static()
    spaces: Spaces = static()
    options: Options = static()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id or self.name!r}, {brief(self.values())})"

    @property
    def id(self) -> str:
        return self.name.partition(":")[2]

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.spaces.input_names

    @property
    def observation_space(self) -> Box:
        return self.spaces.observation_space

    @property
    def action_space(self) -> Space:
        return self.spaces.action_space

    @property
    def labels(self) -> tuple[Any, ...]:
        return self.spaces.labels

    @property
    def action_starts(self) -> tuple[int, ...]:
        return self.spaces.starts

    @property
    def rounded_actions(self) -> tuple[int, ...]:
        return self.spaces.rounded_actions

    def inputs_of(self, observations: Any) -> np.ndarray:
        return self.spaces.named_inputs(observations, self.input_names)

    def outer_actions(self, actions: Any) -> Any:
        return self.spaces.action(actions)
