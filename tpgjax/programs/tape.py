"""The tape: the form in which programs run.

A tape works on *slots*, rows with one column for each episode, or *lane*. The first rows are the
inputs, the next the registers' starting values, and each of the rest is written by one node.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.loops import count_up
from tpgjax.programs.instructions import Instruction, clamp
from tpgjax.programs.program import Machine
from tpgjax.tables import Packed, put, take


class Value(NamedTuple):
    """`offset + Σ scale·slots[slot]`. Linear instructions fold into these and cost no node."""

    slot: Array  # uint32[terms]
    scale: Array  # float32[terms]; 0 for a term that is not in use
    offset: Array  # float32[]

    def read(self, slots: Array) -> Array:
        """Return the value in each lane."""
        total = self.offset
        for term in range(len(self.slot)):
            total = total + self.scale[term] * take(slots, self.slot[term])
        return total


class Node(NamedTuple):
    """`slots[slot] ← instructions[op](a, b, constant)`."""

    op: Array
    slot: Array
    a: Value
    b: Value
    constant: Array


class Entry(NamedTuple):
    """Where a program's nodes are, and what its output registers hold after them."""

    start: Array
    stop: Array
    outputs: tuple[Value, ...]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tape:
    """A pool of programs, lowered."""

    nodes: Packed[Node]  # [room]
    entries: Packed[Entry]  # [programs]
    fingerprints: Array  # uint32[programs, 2]: equal for programs that were lowered alike
    overflow: Array  # bool[]: the nodes did not fit, and the tape must not be trusted
    machine: Machine
    slots: int = dataclasses.field(metadata={"static": True})

    def scratch(self, lanes: int) -> Array:
        """Return slots for that many lanes."""
        return jnp.zeros((self.slots, lanes), jnp.float32)

    def load(self, slots: Array, values: Array) -> Array:
        """Write the inputs, and after them any starting values of registers, to the first slots."""
        return lax.dynamic_update_slice(slots, clamp(values.astype(jnp.float32)), (0, 0))

    def run(self, program: ArrayLike, slots: Array) -> tuple[list[Array], Array]:
        """Run one program on all lanes. Returns its output registers, and the slots for reuse."""

        def run_node(i: Array, slots: Array) -> Array:
            def apply(instruction: Instruction) -> Array:
                # Unpacked inside the branch, each field goes straight to where it is used.
                node = self.nodes[i]
                result = instruction.function(node.a.read(slots), node.b.read(slots), node.constant)
                return jnp.broadcast_to(result, slots.shape[1:])

            node = self.nodes[i]
            branches = [lambda each=each: apply(each) for each in self.machine.instructions]
            return put(slots, node.slot, clamp(lax.switch(node.op, branches)))

        entry = self.entries[program]
        slots = count_up(entry.start, entry.stop, run_node, slots)
        return [clamp(value.read(slots)) for value in entry.outputs], slots
