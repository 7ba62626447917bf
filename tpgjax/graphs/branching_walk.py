"""The walk from a root to a leaf (thesis section 2.4.2), for the episodes of one root at once.

Control flow is scalar, so only the teams that some lane visits are run. That suits a CPU.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tpgjax.backend.loops import count_up
from tpgjax.backend.tables import put, take
from tpgjax.graphs.layout import BidLayout, as_features
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.programs.tape import Scratch, Tape


class BranchingWalk(NamedTuple):
    """What a graph works on, and all that it remembers within an episode."""

    scratch: Scratch
    registers: Array | None  # float32[teams × seats, registers, lanes], if they last
    visited: Array | None  # bool[teams]: the registers of the others count as zero
    wins: Array | None = None  # int32[teams, seats], if they are counted; they outlast episodes

    @staticmethod
    def start(
        graph: LoweredGraph, lanes: int, reuse: "BranchingWalk | None" = None
    ) -> "BranchingWalk":
        """Begin new episodes, in the space of a `reuse` walker if there is any."""
        machine, scratch = graph.tape.machine, graph.tape.carry(lanes)
        wins = None if reuse is None else reuse.wins
        if not machine.lasting_registers:
            return BranchingWalk(scratch, None, None, wins)
        # Clearing the whole pool's registers for each root would take quadratic time.
        shape = graph.members.size, machine.registers, lanes
        registers = jnp.zeros(shape, jnp.float32) if reuse is None else reuse.registers
        return BranchingWalk(scratch, registers, jnp.zeros(len(graph.sizes), bool), wins)

    def restart(self, lanes: Array) -> "BranchingWalk":
        """Begin a new episode in the marked lanes."""
        held = self.registers
        registers = None if held is None else jnp.where(lanes[None, None], 0, held)
        return BranchingWalk(self.scratch.cleared(lanes), registers, self.visited, self.wins)

    def observe(self, obs: Array, words: Array) -> "BranchingWalk":
        """Begin a step, with a random word for each lane, and the inputs that `walk` will load."""
        return self._replace(scratch=self.scratch.holding(obs).seeded(words))

    def walk(
        self, graph: LoweredGraph, root: Array, active: Array, layout: BidLayout | None = None
    ) -> tuple[Array, "BranchingWalk", Array | None]:
        """Follow the highest bids from `root`, which is one team or one for each lane.

        Returns each lane's leaf, the walker, and the bids.
        A tie goes to the earlier member. Lanes that are not `active` get leaf 0. Pointers lead to
        older teams, so by visiting the youngest pending team first, each runs at most once.

        Args:
            layout: Given if float32[features × lanes] of the clipped bids is wanted.
        """
        lanes = len(active)
        self = self._replace(scratch=self.scratch.loaded(graph.tape.machine.scaling))

        def visit(
            carry: tuple[Array, Array, BranchingWalk, Any],
        ) -> tuple[Array, Array, BranchingWalk, Any]:
            team, position, walker, notes = carry
            here = position == team
            bids, walker = walker._bids(graph, team, here)
            best, edge = bids[0], take(graph.edges, team, 0)
            for seat in range(1, len(bids)):
                wins = bids[seat] > best
                best = jnp.where(wins, bids[seat], best)
                edge = jnp.where(wins, take(graph.edges, team, seat), edge)
            position, walker = jnp.where(here, edge, position), walker._count(team, bids, here)
            if layout is not None:

                def note(seat: Array, notes: Array) -> Array:
                    start = (jnp.uint32(take(layout.offsets, team)) + seat) * lanes
                    bid = jnp.where(here, as_features(take(bids, seat)), 0)
                    return lax.dynamic_update_slice(notes, bid, (start,))

                notes = count_up(0, take(graph.sizes, team), note, notes)
            return position.max(), position, walker, notes

        unvisited = None if layout is None else jnp.zeros(layout.features * lanes, jnp.float32)
        start = jnp.max(root), jnp.where(active, root, ~0), self, unvisited
        _, position, walker, notes = lax.while_loop(lambda carry: carry[0] >= 0, visit, start)
        return ~position, walker, notes

    def run(
        self, tape: Tape, programs: Array, active: Array
    ) -> tuple[list[Array], "BranchingWalk"]:
        """After a walk, run one more program in each active lane. Returns its outputs."""

        def run_next(state: tuple[Array, Array, list[Array], Scratch]) -> Any:
            program, pending, outputs, scratch = state
            here = pending == program
            results, scratch = tape.run(program, scratch.masked(here))
            outputs = [jnp.where(here, new, old) for new, old in zip(results, outputs, strict=True)]
            pending = jnp.where(here, -1, pending)
            return pending.max(), pending, outputs, scratch

        pending = jnp.where(active, programs, -1)
        outputs = [jnp.zeros(len(active), jnp.float32) for _ in tape.entries[0].outputs]
        start = pending.max(), pending, outputs, self.scratch
        *_, outputs, scratch = lax.while_loop(lambda state: state[0] >= 0, run_next, start)
        return outputs, self._replace(scratch=scratch)

    def _bids(self, graph: LoweredGraph, team: Array, here: Array) -> tuple[Array, "BranchingWalk"]:
        """Run a team's learners in order. Returns float32[seats, lanes], −∞ for an empty seat."""
        tape, seats, (scratch, registers, visited, _) = graph.tape, graph.members.shape[1], self

        def bid(seat: Array, carry: tuple[Array, Scratch, Any]) -> tuple[Array, Scratch, Any]:
            bids, scratch, registers = carry
            learner, row = take(graph.members, team, seat), jnp.uint32(team) * seats + seat
            if visited is not None:
                held = jnp.where(take(visited, team), take(registers, row), 0)
                scratch = tape.resumed(scratch, held)
            (value,), scratch = tape.run(learner, scratch)
            if visited is not None:
                for i, carried in enumerate(tape.carried(learner, scratch)):
                    kept = jnp.where(here, carried, scratch.slots[tape.machine.input_slots + i])
                    corner = row, jnp.uint32(i), jnp.uint32(0)
                    registers = lax.dynamic_update_slice(registers, kept[None, None], corner)
            return put(bids, seat, value), scratch, registers

        start = jnp.full((seats, len(here)), -jnp.inf, jnp.float32), scratch.masked(here), registers
        bids, scratch, registers = count_up(0, take(graph.sizes, team), bid, start)
        visited = None if visited is None else put(visited, team, jnp.bool_(True))
        return bids, BranchingWalk(scratch, registers, visited, self.wins)

    def _count(self, team: Array, bids: Array, here: Array) -> "BranchingWalk":
        """Add each lane's winner to the `wins`, which stop short of an overflow."""
        if self.wins is None:
            return self
        won = here[None] & (bids.argmax(0)[None] == jnp.arange(len(bids))[:, None])
        total = jnp.minimum(take(self.wins, team), 2**31 - 1 - len(here)) + won.sum(1, jnp.int32)
        return self._replace(wins=put(self.wins, team, total))
