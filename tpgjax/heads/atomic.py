"""The plain head: the winning learner's own action."""

from typing import final

from envs_jax import Discrete, InputError, Space
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.head import Head
from tpgjax.programs.program import Machine


@final
class AtomicHead(Head):
    """Takes the discrete action of the learner at which the walk ends."""

    def check(self, machine: Machine, space: Space) -> None:
        if not isinstance(space, Discrete):
            raise InputError(
                "an atomic head needs one discrete action; did you mean 'tpg-action-programs'?"
            )

    def actor(
        self, machine: Machine, graph: Graph, space: Space, capacity: int | None = None
    ) -> GraphActor:
        return GraphActor(LoweredGraph.of(machine, graph, graph.learners.action, capacity), space)
