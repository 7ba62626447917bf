"""A graph in the form in which it runs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tpgjax.backend import fingerprints
from tpgjax.backend.tables import compact, gather
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Tape


class LoweredGraph(NamedTuple):
    """The learners' programs as a tape, and where each team's members lead."""

    tape: Tape
    members: Array  # int32[teams, max_team_size], with −1 for padding
    sizes: Array  # int32[teams]
    edges: Array  # int32[teams, max_team_size]: a team, or a leaf's number i as ~i = −1 − i

    @staticmethod
    def of(
        machine: Machine, graph: Graph, leaves: Array, capacity: int | None = None
    ) -> "LoweredGraph":
        """Lower a graph. A walk that ends at a learner returns the number `leaves[learner]`."""
        learners, teams = graph.learners, graph.teams
        zeroed = not machine.lasting_registers
        tape = lower(machine, learners.program, graph.learner_count, zeroed=zeroed, room=capacity)
        members = jnp.where(teams.member_mask, teams.members, -1)
        edges = gather(jnp.where(learners.pointer == ATOMIC, ~leaves, learners.pointer), members)
        return LoweredGraph(tape, members, teams.size, jnp.where(teams.member_mask, edges, 0))

    def simplified(self) -> "LoweredGraph":
        """Drop the members that cannot win, and skip the teams whose edges are all the same."""
        tape, mask = self.tape, self.members >= 0
        if tape.machine.memory or tape.machine.lasting_registers:  # A loser may have effects.
            return self
        (bid,) = tape.entries[jnp.arange(len(tape.fingerprints))].outputs
        constant = jnp.where((bid.scale == 0).all(0), bid.offset, jnp.nan)
        constant, hashes = gather((constant, tape.fingerprints), self.members)
        outbid = constant < jnp.nanmax(jnp.where(mask, constant, -jnp.inf), 1, keepdims=True)
        equal = (hashes[:, :, None] == hashes[:, None]).all(3)
        stays = mask & ~outbid & ~(equal & jnp.tri(mask.shape[1], k=-1, dtype=bool)[None]).any(2)
        members, edges, mask = jax.vmap(compact)((self.members, self.edges, stays), stays)
        for _ in range(2):  # Longer chains are rare.
            is_forced = gather(((edges == edges[:, :1]) | ~mask).all(1), edges) & (edges >= 0)
            edges = jnp.where(mask & is_forced, gather(edges[:, 0], edges), edges)
        return LoweredGraph(tape, jnp.where(mask, members, -1), mask.sum(1, jnp.int32), edges)

    def fingerprints(self) -> Array:
        """Return uint32[teams, 2], equal for teams with the same bids for the same edges."""
        teams, member_mask = len(self.sizes), self.members[..., None] >= 0
        bids = jnp.where(member_mask, gather(self.tape.fingerprints, self.members), 0)
        words = jnp.concatenate([bids.reshape(teams, -1), jnp.uint32(self.edges)], axis=1)
        return fingerprints.of(words)
