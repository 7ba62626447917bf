"""Action programs: the winning learner runs a second program, whose registers give the action."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Space
from tpgjax.fingerprints import first_alike
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.walk import LoweredGraph, Workspace
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Scratch, Tape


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
        leaves, carry, _ = self.graph.walk(who, carry.observe(obs, words), active)

        def run_leaf(state: tuple[Array, Array, list[Array], Scratch]) -> Any:
            leaf, pending, outputs, scratch = state
            here = pending == leaf
            results, scratch = self.tape.run(leaf, scratch.masked(here))
            outputs = [jnp.where(here, new, old) for new, old in zip(results, outputs, strict=True)]
            pending = jnp.where(here, -1, pending)
            return pending.max(), pending, outputs, scratch

        pending = jnp.where(active, leaves, -1)
        outputs = [jnp.zeros(len(active), jnp.float32)] * actions.width(self.space)
        start = pending.max(), pending, outputs, carry.scratch
        *_, outputs, scratch = lax.while_loop(lambda state: state[0] >= 0, run_leaf, start)
        return actions.decode(self.space, outputs), carry._replace(scratch=scratch)
