"""The same walk for an accelerator, where each lane has its own root and goes at its own pace.

An interpreter step runs one node in every lane, and takes the bid where that ends a program. Each
call makes a fixed number of steps, so no loop depends on the data. Lanes that need more stay
`busy`, and go on in the next call.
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


class Cursor(NamedTuple):
    """How far each lane has come with its decision. Each array is [lanes]."""

    team: Array  # or ~leaf, once the walk has ended
    member: Array  # the position in the team of the learner that is running
    node: Array  # counted from the start of the program
    best: Array  # of this team's bids so far
    edge: Array  # of that bid

    @staticmethod
    def entering(team: Array) -> "Cursor":
        member, node, edge = (jnp.zeros_like(team) for _ in range(3))  # distinct, to be donated
        return Cursor(team, member, node, jnp.full(team.shape, -jnp.inf, jnp.float32), edge)


class LockStepWalk(NamedTuple):
    """The counterpart of `BranchingWalk`, whose docstrings describe these methods too."""

    scratch: Scratch
    cursor: Cursor
    busy: Array  # bool[lanes]: the results of the last call are not yet this lane's decision
    registers: Array | None  # float32[teams × members × registers × lanes], if they last
    visited: Array | None  # bool[teams × lanes]: the registers of the others count as zero
    features: Array | None  # float32[features × lanes], if the head reads the bids

    @staticmethod
    def start(graph: LoweredGraph, lanes: int, layout: BidLayout | None = None) -> "LockStepWalk":
        machine, registers, visited = graph.tape.machine, None, None
        if machine.lasting_registers:
            registers = jnp.zeros(graph.members.size * machine.registers * lanes, jnp.float32)
            visited = jnp.zeros(len(graph.sizes) * lanes, bool)
        features = None if layout is None else jnp.zeros(layout.features * lanes, jnp.float32)
        cursor, busy = Cursor.entering(jnp.full(lanes, ~0, jnp.int32)), jnp.zeros(lanes, bool)
        scratch = graph.tape.carry(lanes)
        scratch = scratch._replace(slots=scratch.slots.ravel())
        return LockStepWalk(scratch, cursor, busy, registers, visited, features)

    def restart(self, lanes: Array) -> "LockStepWalk":
        """Begin a new episode in the marked lanes, which are not busy."""
        scratch = self.scratch.cleared(lanes)
        return self._replace(scratch=scratch, visited=_cleared(self.visited, lanes))

    def observe(self, obs: Array, bits: Array) -> "LockStepWalk":
        return self._replace(scratch=self.scratch.hold_inputs(obs).seeded(bits, keep=self.busy))

    def walk(
        self, graph: LoweredGraph, root: Array, active: Array, layout: BidLayout | None = None
    ) -> tuple[Array, "LockStepWalk", Array | None]:
        begins = active & ~self.busy
        at_root = Cursor.entering(jnp.broadcast_to(root, active.shape))
        cursor = tree_where(begins, at_root, self.cursor)
        scratch = self.scratch.scale_into_slots(graph.tape.machine.scaling)
        features = _cleared(self.features, begins)
        self = self._replace(scratch=scratch, cursor=cursor, features=features)
        self = _repeat(STEPS_PER_CALL, lambda walk: walk._step(graph, layout), self)
        leaves = jnp.maximum(~self.cursor.team, 0)
        return leaves, self._replace(busy=self.cursor.team >= 0), self.features

    def run(self, tape: Tape, programs: Array, active: Array) -> tuple[list[Array], "LockStepWalk"]:
        def step(carry: tuple[Scratch, Array, Array]) -> tuple[Scratch, Array, Array]:
            scratch, node, _ = carry
            scratch, ends = tape.step(programs, node, scratch, ~self.busy)
            return scratch, node + jnp.int32(~self.busy), ends

        start = self.scratch, self.cursor.node, self.busy
        scratch, node, ended = _repeat(STEPS_PER_CALL // 2, step, start)
        cursor = self.cursor._replace(node=node)
        self = self._replace(scratch=scratch, cursor=cursor, busy=self.busy | ~ended)
        return tape.outputs(programs, scratch), self

    def _step(self, graph: LoweredGraph, layout: BidLayout | None) -> "LockStepWalk":
        scratch, cursor, busy, registers, visited, features = self
        tape, walking = graph.tape, cursor.team >= 0
        flat = cursor.team * graph.members.shape[1] + cursor.member
        learner = gather_flat(graph.members.ravel(), flat)
        rows = [flat * tape.machine.registers + i for i in range(tape.machine.registers)]
        if registers is not None and visited is not None:
            values = jnp.stack([gather_lanes(registers, row) for row in rows])
            values = jnp.where(gather_lanes(visited, cursor.team)[None], values, 0)
            scratch = tape.load_registers(scratch, values)

        scratch, ends = tape.step(learner, cursor.node, scratch, walking)
        (bid,), has_bid = tape.outputs(learner, scratch), walking & ends
        leaves_team = has_bid & (cursor.member + 1 == gather_flat(graph.sizes, cursor.team))
        if registers is not None and visited is not None:
            for row, carried in zip(rows, tape.carried(learner, scratch), strict=True):
                registers = scatter_lanes(registers, row, carried, has_bid)
            visited = scatter_lanes(visited, cursor.team, leaves_team, leaves_team)
        if features is not None and layout is not None:
            row = gather_flat(layout.offsets, cursor.team) + cursor.member
            features = scatter_lanes(features, row, as_features(bid), has_bid)

        wins = has_bid & (bid > cursor.best)
        cursor = Cursor(
            team=cursor.team,
            member=cursor.member + jnp.int32(has_bid),
            node=jnp.where(has_bid, 0, cursor.node + jnp.int32(walking)),
            best=jnp.where(wins, bid, cursor.best),
            edge=jnp.where(wins, gather_flat(graph.edges.ravel(), flat), cursor.edge),
        )
        cursor = tree_where(leaves_team, Cursor.entering(cursor.edge), cursor)
        return LockStepWalk(scratch, cursor, busy, registers, visited, features)


def _repeat(steps: int, step: Callable[[T], T], state: T) -> T:
    def guarded(_: Array, state: T) -> T:
        # Without the barrier XLA reads the slots late, and has to copy them.
        return lax.optimization_barrier(step(state))

    return lax.fori_loop(0, steps, guarded, state, unroll=True)


def _cleared(flat: Array | None, lanes: Array) -> Array | None:
    if flat is None:
        return None
    return jnp.where(jnp.tile(lanes, len(flat) // len(lanes)), jnp.zeros_like(flat), flat)
