"""A stand-in for an environment that a policy file describes, but that is not at hand."""

from typing import Any, NoReturn

import numpy as np

from envs_jax.environment import Environment
from envs_jax.settings import InputError, static
from envs_jax.spaces import Space


class Absent(Environment):
    """It is enough to print, export and call a policy, and refuses to be played."""

    max_steps = 1

    name: str = static()
    input_names: tuple[str, ...] = static()
    action_space: Space = static()
    action_names: tuple[str, ...] = static(())
    labels: tuple[Any, ...] = static(())
    record: str = static("")  # the file's JSON for it, to be saved again
    reason: str = static("")  # why it cannot be played, and the fix
    spaces: Any = static(None)  # a foreign one's `Spaces`, unless they need no conversion

    def __repr__(self) -> str:
        return f"Absent({self.name!r})"

    @property
    def rounded_actions(self) -> tuple[int, ...]:
        return self.spaces.rounded_actions if self.spaces else ()

    @property
    def action_starts(self) -> tuple[int, ...]:
        return self.spaces.starts if self.spaces else ()

    def inputs_of(self, observations: Any) -> np.ndarray:
        if self.spaces:
            return self.spaces.named_inputs(observations, self.input_names)
        return super().inputs_of(observations)

    def outer_actions(self, actions: Any) -> Any:
        return self.spaces.action(actions) if self.spaces else super().outer_actions(actions)

    def reset(self, key: Any) -> NoReturn:
        raise InputError(self.reason)

    def step(self, key: Any, state: Any, action: Any) -> NoReturn:
        self.reset(key)
