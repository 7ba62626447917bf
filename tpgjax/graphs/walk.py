"""The walk from a root to a leaf (thesis section 2.4.2), for many lanes at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tpgjax import fingerprints
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.loops import count_up
from tpgjax.programs.lowering import lower
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Scratch, Tape
from tpgjax.tables import gather, put, take

# (notes, team, bids[seats, lanes], here[lanes]) → notes: what a head keeps of a visit to a team.
NoteTaker = Callable[[Any, Array, Array, Array], Any]


class Workspace(NamedTuple):
    """What a graph works on, and all that it remembers within an episode."""

    scratch: Scratch
    registers: Array | None  # float32[teams × seats, registers, lanes], if they last
    visited: Array | None  # bool[teams]: the registers of the others count as zero

    def observe(self, obs: Array, words: Array) -> "Workspace":
        """Begin a step, with the inputs and a random word for each lane."""
        return self._replace(scratch=self.scratch.load(obs).seeded(words))


class LoweredGraph(NamedTuple):
    """A graph in the form in which it runs."""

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

    def start(self, lanes: int, spent: Workspace | None = None) -> Workspace:
        """Return the workspace of a new episode, in the space of a `spent` one if there is any."""
        machine, scratch = self.tape.machine, self.tape.scratch(lanes)
        if not machine.lasting_registers:
            return Workspace(scratch, None, None)
        # Clearing the whole pool's registers for each root would take quadratic time.
        shape = self.members.size, machine.registers, lanes
        registers = jnp.zeros(shape, jnp.float32) if spent is None else spent.registers
        return Workspace(scratch, registers, jnp.zeros(len(self.sizes), bool))

    def walk(
        self,
        root: Array,
        workspace: Workspace,
        active: Array,
        take_note: NoteTaker = lambda *_: None,
        notes: Any = None,
    ) -> tuple[Array, Workspace, Any]:
        """Follow the highest bids from `root`. Returns each lane's leaf, the workspace and notes.

        A tie goes to the earlier member. Lanes that are not `active` get leaf 0. Pointers lead to
        older teams, so by visiting the youngest pending team first, each runs at most once.
        """

        def visit(
            carry: tuple[Array, Array, Workspace, Any],
        ) -> tuple[Array, Array, Workspace, Any]:
            team, position, workspace, notes = carry
            here = position == team
            bids, workspace = self._bids(team, workspace, here)
            best, edge = bids[0], take(self.edges, team, 0)
            for seat in range(1, len(bids)):
                wins = bids[seat] > best
                best = jnp.where(wins, bids[seat], best)
                edge = jnp.where(wins, take(self.edges, team, seat), edge)
            position = jnp.where(here, edge, position)
            return position.max(), position, workspace, take_note(notes, team, bids, here)

        start = root, jnp.where(active, root, ~0), workspace, notes
        _, position, workspace, notes = lax.while_loop(lambda carry: carry[0] >= 0, visit, start)
        return ~position, workspace, notes

    def _bids(self, team: Array, workspace: Workspace, here: Array) -> tuple[Array, Workspace]:
        """Run a team's learners in order. Returns float32[seats, lanes], −∞ for an empty seat."""
        seats, (scratch, registers, visited) = self.members.shape[1], workspace

        def bid(seat: Array, carry: tuple[Array, Scratch, Any]) -> tuple[Array, Scratch, Any]:
            bids, scratch, registers = carry
            learner, row = take(self.members, team, seat), jnp.uint32(team) * seats + seat
            if visited is not None:
                held = jnp.where(take(visited, team), take(registers, row), 0)
                scratch = scratch.load(held, first=self.tape.machine.inputs)
            (value,), scratch = self.tape.run(learner, scratch)
            if visited is not None:
                for i, carried in enumerate(self.tape.carried(learner, scratch)):
                    kept = jnp.where(here, carried, scratch.slots[self.tape.machine.inputs + i])
                    corner = row, jnp.uint32(i), jnp.uint32(0)
                    registers = lax.dynamic_update_slice(registers, kept[None, None], corner)
            return put(bids, seat, value), scratch, registers

        start = jnp.full((seats, len(here)), -jnp.inf, jnp.float32), scratch.masked(here), registers
        bids, scratch, registers = count_up(0, take(self.sizes, team), bid, start)
        visited = None if visited is None else put(visited, team, jnp.bool_(True))
        return bids, Workspace(scratch, registers, visited)
