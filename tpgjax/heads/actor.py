"""A head turns a graph into an actor, which is what the rollouts and the agent run."""

import abc
import dataclasses
from typing import Any, Protocol

from jax import Array

from envs_jax import Space
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.walk import LoweredGraph
from tpgjax.programs.program import Machine


class Actor(Protocol):
    """A pytree that acts for some individuals, in many episodes (*lanes*) at once."""

    @property
    def space(self) -> Space: ...

    def start(self, lanes: int, spent: Any = None) -> Any:
        """Return the carry at the start of an episode. A `spent` carry lends its space."""

    def act(
        self, who: Array, carry: Any, words: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        """Return individual `who`'s action, with the lanes on its last axis, and the next carry.

        Args:
            words: uint32[lanes], random, for this step of each episode.
            obs: float32[inputs, lanes].
            active: bool[lanes]. The actions of the other lanes are not used.
        """


@dataclasses.dataclass(frozen=True)
class GraphActor(abc.ABC):
    """An actor whose individuals are the teams of a graph."""

    graph: LoweredGraph
    space: Space

    @property
    def overflow(self) -> Array:
        """Whether lowering ran out of room, so that the actions must not be trusted."""
        return self.graph.tape.overflow

    def start(self, lanes: int, spent: Any = None) -> Any:
        return self.graph.start(lanes, spent)

    @abc.abstractmethod
    def act(
        self, who: Array, carry: Any, words: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]: ...


class Head(Protocol):
    """A pytree that says how a graph's work becomes an action."""

    def actor(
        self, machine: Machine, graph: Graph, space: Space, room: int | None = None
    ) -> GraphActor:
        """Lower a graph, with room for that many nodes or else for any programs."""
