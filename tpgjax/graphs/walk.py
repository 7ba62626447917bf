"""The walk from a root to an action (thesis section 2.4.2), for many lanes at once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tpgjax import fingerprints
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.loops import count_up
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Tape
from tpgjax.tables import gather, put, take


class LoweredGraph(NamedTuple):
    """A graph in the form in which it runs."""

    tape: Tape
    members: Array  # int32[teams, max_team_size]
    sizes: Array  # int32[teams]
    edges: Array  # int32[teams, max_team_size]: a team, or ~leaf

    @staticmethod
    def of(
        machine: Machine, graph: Graph, leaves: Array, room: int | None = None
    ) -> "LoweredGraph":
        """Lower a graph. `leaves[learner]` is what a walk returns if that atomic learner wins."""
        learners, teams = graph.learners, graph.teams
        tape = lower(machine, learners.program, graph.learner_count, room=room)
        edges = jnp.where(learners.pointer == ATOMIC, ~leaves, learners.pointer)
        members = jnp.where(teams.seated, teams.members, -1)
        return LoweredGraph(
            tape, members, teams.size, jnp.where(teams.seated, gather(edges, members), 0)
        )

    def fingerprints(self) -> Array:
        """Return uint32[teams, 2], equal for teams with the same bids for the same edges."""
        bids = jnp.where(
            self.members[..., None] >= 0, gather(self.tape.fingerprints, self.members), 0
        )
        words = jnp.concatenate([bids.reshape(len(bids), -1), jnp.uint32(self.edges)], axis=1)
        return fingerprints.absorb(
            jnp.broadcast_to(jnp.uint32(fingerprints.EMPTY), (len(bids), 2)), words
        )

    def bids(self, team: Array, slots: Array) -> tuple[Array, Array]:
        """Return float32[max_team_size, lanes], with −∞ for an empty seat, and the slots."""

        def bid(seat: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            bids, slots = carry
            (value,), slots = self.tape.run(take(self.members, team, seat), slots)
            return put(bids, seat, value), slots

        empty = jnp.full((self.members.shape[1], slots.shape[1]), -jnp.inf, jnp.float32)
        return count_up(0, take(self.sizes, team), bid, (empty, slots))

    def walk(self, root: Array, slots: Array, active: Array) -> tuple[Array, Array]:
        """Follow the highest bids from `root`. Returns each lane's leaf, and the slots for reuse.

        A tie goes to the earlier member. Lanes that are not `active` get leaf 0. Pointers lead to
        older teams, so by visiting the youngest pending team first, each runs at most once.
        """

        def visit(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            team, position, slots = carry
            bids, slots = self.bids(team, slots)
            best, edge = bids[0], take(self.edges, team, 0)
            for seat in range(1, len(bids)):
                wins = bids[seat] > best
                best = jnp.where(wins, bids[seat], best)
                edge = jnp.where(wins, take(self.edges, team, seat), edge)
            position = jnp.where(position == team, edge, position)
            return position.max(), position, slots

        start = root, jnp.where(active, root, ~0), slots
        _, position, slots = lax.while_loop(lambda carry: carry[0] >= 0, visit, start)
        return ~position, slots
