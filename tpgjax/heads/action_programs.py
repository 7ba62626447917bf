"""Action programs: the winning learner runs a second program, whose registers give the action."""

import dataclasses
from typing import Any

import jax
from jax import Array

from envs_jax import Space
from tpgjax.fingerprints import first_alike
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, Workspace
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Tape


def lower_actions(machine: Machine, graph: Graph, space: Space, room: int | None = None) -> Tape:
    """Lower the action programs. Their registers start at zero; the first are the outputs."""
    outputs = tuple(range(actions.width(space)))
    return lower(
        machine, graph.learners.action_program, graph.learner_count, outputs=outputs, room=room
    )


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class ActionProgramHead:
    """Runs the action program of the learner at which the walk ends."""

    def actor(
        self, machine: Machine, graph: Graph, space: Space, room: int | None = None
    ) -> GraphActor:
        tape = lower_actions(machine, graph, space, room)
        # Programs that lower alike are one leaf, so that teams that are alike are found too.
        leaves = first_alike(tape.fingerprints, graph.live_learners)
        return _Actor(LoweredGraph.of(machine, graph, leaves, room), space, tape)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Actor(GraphActor):
    tape: Tape

    @property
    def overflow(self) -> Array:
        return self.graph.tape.overflow | self.tape.overflow

    def act(
        self, who: Array, carry: Workspace, words: Array, obs: Array, active: Array
    ) -> tuple[Any, Workspace]:
        leaves, carry, _ = carry.observe(obs, words).walk(self.graph, who, active)
        outputs, carry = carry.run(self.tape, leaves, active)
        return actions.decode(self.space, outputs), carry
