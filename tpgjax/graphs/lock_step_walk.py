"""The same walk for an accelerator, where each lane has its own root and goes at its own pace.

A *tick* runs one node in every lane, and takes the bid where that ends a program. Each call makes a
fixed number of ticks, so no loop depends on the data. Lanes that need more stay `busy`, and go on
in the next call.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from tpgjax.backend.tables import gather_flat, gather_lanes, scatter_lanes, tree_where
from tpgjax.graphs.layout import BidLayout, as_features
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.programs.tape import Scratch, Tape

T = TypeVar("T")

STEPS_PER_CALL = 8  # enough for most decisions of a young graph


class Place(NamedTuple):
    """How far each lane has come with its decision. Each array is [lanes]."""

    team: Array  # or ~leaf, once the walk has ended
    seat: Array
    node: Array  # counted from the start of the program
    best: Array  # of this team's bids so far
    edge: Array  # of that bid

    @staticmethod
    def at(team: Array) -> "Place":
        seat, node, edge = (jnp.zeros_like(team) for _ in range(3))  # None can be donated twice.
        return Place(team, seat, node, jnp.full(team.shape, -jnp.inf, jnp.float32), edge)


class LockStepWalk(NamedTuple):
    """What `BranchingWalk` is, with the same methods."""

    scratch: Scratch
    place: Place
    busy: Array  # bool[lanes]: the results of the last call are not yet this lane's decision
    registers: Array | None  # float32[teams × seats × registers × lanes], if they last
    visited: Array | None  # bool[teams × lanes]: the registers of the others count as zero
    notes: Array | None  # float32[features × lanes], if bids are wanted

    @staticmethod
    def start(graph: LoweredGraph, lanes: int, layout: BidLayout | None = None) -> "LockStepWalk":
        machine, registers, visited = graph.tape.machine, None, None
        if machine.lasting_registers:
            registers = jnp.zeros(graph.members.size * machine.registers * lanes, jnp.float32)
            visited = jnp.zeros(len(graph.sizes) * lanes, bool)
        notes = None if layout is None else jnp.zeros(layout.features * lanes, jnp.float32)
        place, busy = Place.at(jnp.full(lanes, ~0, jnp.int32)), jnp.zeros(lanes, bool)
        scratch = graph.tape.carry(lanes)
        scratch = scratch._replace(slots=scratch.slots.ravel())
        return LockStepWalk(scratch, place, busy, registers, visited, notes)

    def restart(self, lanes: Array) -> "LockStepWalk":
        """Begin a new episode in the marked lanes, which are not busy."""
        scratch = self.scratch.cleared(lanes)
        return self._replace(scratch=scratch, visited=_cleared(self.visited, lanes))

    def observe(self, obs: Array, words: Array) -> "LockStepWalk":
        return self._replace(scratch=self.scratch.holding(obs).seeded(words, keep=self.busy))

    def walk(
        self, graph: LoweredGraph, root: Array, active: Array, layout: BidLayout | None = None
    ) -> tuple[Array, "LockStepWalk", Array | None]:
        begins = active & ~self.busy
        place = tree_where(begins, Place.at(jnp.broadcast_to(root, active.shape)), self.place)
        scratch = self.scratch.loaded(graph.tape.machine.scaling)
        self = self._replace(scratch=scratch, place=place, notes=_cleared(self.notes, begins))
        self = _repeat(STEPS_PER_CALL, lambda ticker: ticker._tick(graph, layout), self)
        leaves = jnp.maximum(~self.place.team, 0)
        return leaves, self._replace(busy=self.place.team >= 0), self.notes

    def run(self, tape: Tape, programs: Array, active: Array) -> tuple[list[Array], "LockStepWalk"]:
        def tick(carry: tuple[Scratch, Array, Array]) -> tuple[Scratch, Array, Array]:
            scratch, node, _ = carry
            scratch, ends = tape.tick(programs, node, scratch, ~self.busy)
            return scratch, node + jnp.int32(~self.busy), ends

        start = self.scratch, self.place.node, self.busy
        scratch, node, ended = _repeat(STEPS_PER_CALL // 2, tick, start)
        place, busy = self.place._replace(node=node), self.busy | ~ended
        return tape.outputs(programs, scratch), self._replace(
            scratch=scratch, place=place, busy=busy
        )

    def _tick(self, graph: LoweredGraph, layout: BidLayout | None) -> "LockStepWalk":
        tape, (scratch, place, busy, registers, visited, notes) = graph.tape, self
        walking, chair = place.team >= 0, place.team * graph.members.shape[1] + place.seat
        learner = gather_flat(graph.members.ravel(), chair)
        rows = [chair * tape.machine.registers + i for i in range(tape.machine.registers)]
        if registers is not None and visited is not None:
            held = jnp.stack([gather_lanes(registers, row) for row in rows])
            held = jnp.where(gather_lanes(visited, place.team)[None], held, 0)
            scratch = tape.resumed(scratch, held)

        scratch, ends = tape.tick(learner, place.node, scratch, walking)
        (bid,), bids = tape.outputs(learner, scratch), walking & ends
        departs = bids & (place.seat + 1 == gather_flat(graph.sizes, place.team))
        if registers is not None and visited is not None:
            for row, carried in zip(rows, tape.carried(learner, scratch), strict=True):
                registers = scatter_lanes(registers, row, carried, bids)
            visited = scatter_lanes(visited, place.team, departs, departs)
        if notes is not None and layout is not None:
            row = gather_flat(layout.offsets, place.team) + place.seat
            notes = scatter_lanes(notes, row, as_features(bid), bids)

        wins = bids & (bid > place.best)
        place = Place(
            team=place.team,
            seat=place.seat + jnp.int32(bids),
            node=jnp.where(bids, 0, place.node + jnp.int32(walking)),
            best=jnp.where(wins, bid, place.best),
            edge=jnp.where(wins, gather_flat(graph.edges.ravel(), chair), place.edge),
        )
        place = tree_where(departs, Place.at(place.edge), place)
        return LockStepWalk(scratch, place, busy, registers, visited, notes)


def _repeat(ticks: int, tick: Callable[[T], T], state: T) -> T:
    def guarded(_: Array, state: T) -> T:
        # Without the barrier XLA reads the slots late, and has to copy them.
        return lax.optimization_barrier(tick(state))

    return lax.fori_loop(0, ticks, guarded, state, unroll=True)


def _cleared(flat: Array | None, lanes: Array) -> Array | None:
    if flat is None:
        return None
    return jnp.where(jnp.tile(lanes, len(flat) // len(lanes)), jnp.zeros_like(flat), flat)
