"""What the rollouts and the agent ask of a head."""

from typing import Any, Protocol

from jax import Array


class Actor(Protocol):
    """A pytree that acts for any of several individuals, in many episodes (*lanes*) at once."""

    def start(self, lanes: int) -> Any:
        """Return the carry at the start of an episode."""

    def act(
        self, who: Array, carry: Any, keys: Array, obs: Array, active: Array
    ) -> tuple[Array, Any]:
        """Return individual `who`'s action in each lane, and the next carry.

        Args:
            keys: key[lanes], for this step of each episode.
            obs: float32[inputs, lanes].
            active: bool[lanes]. The actions of the other lanes are not used.
        """
