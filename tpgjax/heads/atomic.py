"""The plain head: the winning learner's own action."""

import dataclasses

import jax

from envs_jax import Space
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads.actor import GraphActor
from tpgjax.programs.program import Machine


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class AtomicHead:
    """Takes the discrete action of the learner at which the walk ends."""

    def actor(
        self, machine: Machine, graph: Graph, space: Space, room: int | None = None
    ) -> GraphActor:
        return GraphActor(LoweredGraph.of(machine, graph, graph.learners.action, room), space)
