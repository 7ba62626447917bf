"""The plain head: the winning learner's own action."""

from typing import NamedTuple

from jax import Array

from tpgjax.graphs.graph import Graph
from tpgjax.graphs.walk import LoweredGraph
from tpgjax.programs.program import Machine


class AtomicActor(NamedTuple):
    """Acts for any team of a graph. Its carry is scratch space: it remembers nothing."""

    graph: LoweredGraph

    @staticmethod
    def of(machine: Machine, graph: Graph, room: int | None = None) -> "AtomicActor":
        return AtomicActor(LoweredGraph.of(machine, graph, graph.learners.action, room))

    def start(self, lanes: int) -> Array:
        return self.graph.tape.scratch(lanes)

    def act(
        self, who: Array, carry: Array, keys: Array, obs: Array, active: Array
    ) -> tuple[Array, Array]:
        return self.graph.walk(who, self.graph.tape.load(carry, obs), active)
