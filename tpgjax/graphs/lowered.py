"""A graph in the form in which it runs."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from tpgjax import fingerprints
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Tape
from tpgjax.tables import gather


class LoweredGraph(NamedTuple):
    """The learners' programs as a tape, and where each team's seats lead."""

    tape: Tape
    members: Array  # int32[teams, seats], with −1 for an empty seat
    sizes: Array  # int32[teams]
    edges: Array  # int32[teams, seats]: a team, or ~leaf

    @staticmethod
    def of(
        machine: Machine, graph: Graph, leaves: Array, room: int | None = None
    ) -> "LoweredGraph":
        """Lower a graph. `leaves[learner]` is what a walk returns if that atomic learner wins."""
        learners, teams = graph.learners, graph.teams
        zeroed = not machine.lasting_registers
        tape = lower(machine, learners.program, graph.learner_count, zeroed=zeroed, room=room)
        members = jnp.where(teams.seated, teams.members, -1)
        edges = gather(jnp.where(learners.pointer == ATOMIC, ~leaves, learners.pointer), members)
        return LoweredGraph(tape, members, teams.size, jnp.where(teams.seated, edges, 0))

    def fingerprints(self) -> Array:
        """Return uint32[teams, 2], equal for teams with the same bids for the same edges."""
        teams, seated = len(self.sizes), self.members[..., None] >= 0
        bids = jnp.where(seated, gather(self.tape.fingerprints, self.members), 0)
        words = jnp.concatenate([bids.reshape(teams, -1), jnp.uint32(self.edges)], axis=1)
        return fingerprints.of(words)
