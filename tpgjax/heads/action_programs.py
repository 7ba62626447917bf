"""Action programs: the winning learner runs a second program, whose registers give the action."""

import dataclasses
from typing import Any

import jax
from jax import Array

from envs_jax import Discrete, Space
from tpgjax.backend.fingerprints import first_equal
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, Workspace
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Tape


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class ActionProgramHead:
    """Runs the action program of the learner at which the walk ends.

    Its registers start at zero, and the first are the outputs.
    """

    one_each: bool = False  # Even a choice of two has an output for each option, as in linear GP.

    def outputs(self, space: Space) -> tuple[int, ...]:
        """Return the output registers."""
        return tuple(range(2 if self.one_each and space == Discrete(2) else actions.width(space)))

    def lower(self, machine: Machine, graph: Graph, space: Space, room: int | None = None) -> Tape:
        """Lower the action programs."""
        programs, outputs = graph.learners.action_program, self.outputs(space)
        return lower(machine, programs, graph.learner_count, outputs=outputs, room=room)

    def actor(
        self, machine: Machine, graph: Graph, space: Space, room: int | None = None
    ) -> GraphActor:
        tape = self.lower(machine, graph, space, room)
        # Programs that lower alike are one leaf, so that teams that are alike are found too.
        leaves = first_equal(tape.fingerprints, graph.live_learners)
        return _Actor(LoweredGraph.of(machine, graph, leaves, room), space, tape)


class _Actor(GraphActor):
    tape: Tape

    @property
    def overflow(self) -> Array:
        return self.graph.tape.overflow | self.tape.overflow

    def choose(
        self, who: Array, workspace: Workspace, words: Array, active: Array
    ) -> tuple[Any, Workspace]:
        leaves, workspace, _ = workspace.walk(self.graph, who, active)
        outputs, workspace = workspace.run(self.tape, leaves, active)
        return actions.decode(self.space, outputs), workspace
