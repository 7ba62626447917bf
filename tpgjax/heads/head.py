"""The base class of heads."""

import abc
from typing import Any

from flax.struct import PyTreeNode
from jax import Array

from envs_jax import Space
from tpgjax.graphs.breeding import LeafSpec
from tpgjax.graphs.graph import Graph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor
from tpgjax.programs.program import Machine


class Head(PyTreeNode, abc.ABC):
    """Turns the learner at which a walk ends into an action. A pytree."""

    @property
    def runs_programs(self) -> bool:
        """Whether its leaves are programs, which may write to the memory."""
        return False

    def width(self, space: Space) -> int:
        """Return the number of outputs that make an action."""
        return actions.width(space)

    def min_registers(self, space: Space) -> int:
        """Return the number of registers that it needs."""
        return 1

    def check(self, machine: Machine, space: Space) -> None:
        """Raise an `InputError` that names the fix, unless it can act in that space."""
        self.width(space)

    def make_leaf(self, key: Array, spec: LeafSpec) -> Any:
        """Return a random leaf, which is any pytree of arrays, or None if it needs none."""
        return None

    def mutate_leaf(self, key: Array, leaf: Any, spec: LeafSpec) -> Any:
        """Return the leaf for a copy of a learner."""
        return leaf

    @abc.abstractmethod
    def actor(
        self, machine: Machine, graph: Graph, space: Space, capacity: int | None = None
    ) -> GraphActor:
        """Lower a graph, onto tapes of that many nodes or else long enough for any programs."""
