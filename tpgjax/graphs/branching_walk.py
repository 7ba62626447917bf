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
    registers: Array | None  # float32[teams × members, registers, lanes], if they last
    visited: Array | None  # bool[teams]: the registers of the others count as zero
    wins: Array | None = None  # int32[teams, members], if they are counted; they outlast episodes

    @staticmethod
    def start(
        graph: LoweredGraph, lanes: int, reuse: "BranchingWalk | None" = None
    ) -> "BranchingWalk":
        """Begin new episodes, in the arrays of `reuse` if it is given."""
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
        values = self.registers
        registers = None if values is None else jnp.where(lanes[None, None], 0, values)
        return self._replace(scratch=self.scratch.cleared(lanes), registers=registers)

    def observe(self, obs: Array, bits: Array) -> "BranchingWalk":
        """Begin a step, with random bits for each lane, and the inputs that `walk` will load."""
        return self._replace(scratch=self.scratch.hold_inputs(obs).seeded(bits))

    def walk(
        self, graph: LoweredGraph, root: Array, active: Array, layout: BidLayout | None = None
    ) -> tuple[Array, "BranchingWalk", Array | None]:
        """Follow the highest bids from `root`, which is one team or one for each lane.

        Returns each lane's leaf, the walk's next state, and the bids. A tie goes to the earlier
        member. Lanes that are not `active` get leaf 0. Pointers lead to older teams, so by visiting
        the youngest pending team first, each runs at most once.

        Args:
            layout: Given if float32[features × lanes] of the clipped bids is wanted.
        """
        lanes = len(active)
        self = self._replace(scratch=self.scratch.scale_into_slots(graph.tape.machine.scaling))

        # `at` is the team that each lane has reached, or ~leaf.
        def visit(carry: tuple[Array, Array, BranchingWalk, Any]) -> Any:
            team, at, walk, features = carry
            here = at == team
            bids, walk = walk._bids(graph, team, here)
            best, edge = bids[0], take(graph.edges, team, 0)
            for member in range(1, len(bids)):
                wins = bids[member] > best
                best = jnp.where(wins, bids[member], best)
                edge = jnp.where(wins, take(graph.edges, team, member), edge)
            at, walk = jnp.where(here, edge, at), walk._count_wins(team, bids, here)
            if layout is not None:

                def record(member: Array, features: Array) -> Array:
                    start = (jnp.uint32(take(layout.offsets, team)) + member) * lanes
                    bid = jnp.where(here, as_features(take(bids, member)), 0)
                    return lax.dynamic_update_slice(features, bid, (start,))

                features = count_up(0, take(graph.sizes, team), record, features)
            return at.max(), at, walk, features

        unvisited = None if layout is None else jnp.zeros(layout.features * lanes, jnp.float32)
        start = jnp.max(root), jnp.where(active, root, ~0), self, unvisited
        _, at, walk, features = lax.while_loop(lambda carry: carry[0] >= 0, visit, start)
        return ~at, walk, features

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
        """Run a team's learners in order. Returns float32[members, lanes], −∞ for padding."""
        tape, width = graph.tape, graph.members.shape[1]
        scratch, registers, visited, _ = self

        def bid(member: Array, carry: tuple[Array, Scratch, Any]) -> tuple[Array, Scratch, Any]:
            bids, scratch, registers = carry
            learner, row = take(graph.members, team, member), jnp.uint32(team) * width + member
            if visited is not None:
                values = jnp.where(take(visited, team), take(registers, row), 0)
                scratch = tape.load_registers(scratch, values)
            (value,), scratch = tape.run(learner, scratch)
            if visited is not None:
                for i, carried in enumerate(tape.carried(learner, scratch)):
                    kept = jnp.where(here, carried, scratch.slots[tape.machine.input_slots + i])
                    index = row, jnp.uint32(i), jnp.uint32(0)
                    registers = lax.dynamic_update_slice(registers, kept[None, None], index)
            return put(bids, member, value), scratch, registers

        start = jnp.full((width, len(here)), -jnp.inf, jnp.float32), scratch.masked(here), registers
        bids, scratch, registers = count_up(0, take(graph.sizes, team), bid, start)
        visited = None if visited is None else put(visited, team, jnp.bool_(True))
        return bids, BranchingWalk(scratch, registers, visited, self.wins)

    def _count_wins(self, team: Array, bids: Array, here: Array) -> "BranchingWalk":
        """Add each lane's winner to the `wins`, which stop short of an overflow."""
        if self.wins is None:
            return self
        won = here[None] & (bids.argmax(0)[None] == jnp.arange(len(bids))[:, None])
        total = jnp.minimum(take(self.wins, team), 2**31 - 1 - len(here)) + won.sum(1, jnp.int32)
        return self._replace(wins=put(self.wins, team, total))
