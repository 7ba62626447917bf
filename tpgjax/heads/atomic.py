"""The plain head: the winning learner's own action."""

from typing import Any, final

from envs_jax import Discrete, InputError, Space
from tpgjax.graphs.breeding import LeafSpec
from tpgjax.graphs.graph import Graph, Learner
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.head import Head
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.program import Machine


@final
class AtomicHead(Head):
    """Takes the discrete action of the learner at which the walk ends."""

    name = "atomic"
    leaf_key = "action"

    def check(self, machine: Machine, space: Space) -> None:
        if not isinstance(space, Discrete):
            raise InputError(
                "an atomic head needs one discrete action; did you mean 'tpg-action-programs'?"
            )

    def actor(
        self, machine: Machine, graph: Graph, space: Space, capacity: int | None = None
    ) -> GraphActor:
        return GraphActor(LoweredGraph.of(machine, graph, graph.learners.action, capacity), space)

    def readout(self, graph: Graph, actor: GraphActor) -> None:
        return None

    def write_leaf(self, learner: Learner, assembler: Assembler, space: Space) -> int:
        return int(learner.action)

    def read_leaf(self, record: Any, assembler: Assembler, spec: LeafSpec) -> None:
        """Every learner has an action, so there is no leaf beside it."""
