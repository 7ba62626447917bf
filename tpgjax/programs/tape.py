"""The tape: the form in which programs run.

A tape works on *slots*, rows with one column for each episode, or *lane*. The first rows are the
scaled inputs, the next the registers' starting values, and each of the rest is written by one node.
If there are many inputs they get no slots, so that an input which no node reads costs nothing.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from flax.struct import PyTreeNode, field
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.backend.loops import count_up
from tpgjax.backend.tables import Packed, gather_lanes, put, scatter_lanes
from tpgjax.programs.instructions import Instruction, clamp
from tpgjax.programs.memory import Memory
from tpgjax.programs.program import Machine, count_input_slots
from tpgjax.programs.scaling import scaled


class Value(NamedTuple):
    """`offset + Σ scale·slots[slot]`. Linear instructions fold into these and cost no node."""

    slot: Array  # uint32[terms]
    scale: Array  # float32[terms]; 0 for a term that is not in use
    offset: Array  # float32[]

    def read(self, slots: Array) -> Array:
        """Return the value in each lane."""
        total = self.offset
        for term in range(len(self.slot)):
            total = total + self.scale[term] * gather_lanes(slots, self.slot[term])
        return total


class Node(NamedTuple):
    """`slots[slot] ← instructions[op](a, b, constant)`, or a write of `registers` to the memory."""

    op: Array
    slot: Array
    a: Value
    b: Value
    input: Value | None  # adds to b; its one term is an input, if the inputs have no slots
    constant: Array
    cell: Array  # of the memory, for an instruction that reads one
    registers: tuple[Value, ...]  # empty on a machine without memory


class Entry(NamedTuple):
    """Where a program's nodes are, and what its registers hold after them."""

    start: Array
    stop: Array
    outputs: tuple[Value, ...]
    carried: tuple[Value, ...]  # each register, as far as the next run needs it; empty if zeroed


class Scratch(NamedTuple):
    """What programs work on."""

    slots: Array  # float32[slots, lanes]; flat for `Tape.step`
    memory: Memory | None
    inputs: Array | None = None  # float32[lanes, inputs], raw, until they are in slots
    scaling: Array | None = None  # the machine's, for `load`

    def load(self, inputs: Array) -> "Scratch":
        """Provide raw float32[inputs, lanes]."""
        return self.hold_inputs(inputs).scale_into_slots(self.scaling)

    def hold_inputs(self, inputs: Array) -> "Scratch":
        """Keep raw float32[inputs, lanes]. The walk scales them, since it knows the machine."""
        return self._replace(inputs=inputs.T)

    def scale_into_slots(self, scaling: Array | None) -> "Scratch":
        """Scale the inputs into their slots, if they have any."""
        if self.inputs is None or not count_input_slots(self.inputs.shape[1]):
            return self
        return self._replace(inputs=None).set_slots(scaled(self.inputs.T, scaling), 0)

    def set_slots(self, values: Array, first: int) -> "Scratch":
        """Write float32[rows, lanes] to the slots from `first` on."""
        values = clamp(values.astype(jnp.float32))
        if self.slots.ndim == 1:
            start = (first * values.shape[1],)
            return self._replace(slots=lax.dynamic_update_slice(self.slots, values.ravel(), start))
        return self._replace(slots=lax.dynamic_update_slice(self.slots, values, (first, 0)))

    def read_input(self, value: Value) -> Array:
        """Return a value whose one term is an input."""
        assert self.inputs is not None
        (i,), lanes = value.slot, jnp.arange(len(self.inputs), dtype=jnp.uint32)
        if i.ndim:
            raw = self.inputs.at[lanes, i].get(mode="clip")
        else:
            raw = lax.dynamic_index_in_dim(self.inputs, i, 1, keepdims=False)
        return clamp(value.scale[0] * raw.astype(jnp.float32) + value.offset)

    def seeded(self, bits: Array, keep: Array | None = None) -> "Scratch":
        """Seed a step's writes to the memory, except in the lanes marked `keep`."""
        return self._replace(memory=self.memory and self.memory.seeded(bits, keep))

    def cleared(self, lanes: Array) -> "Scratch":
        """Empty the memory of the marked lanes."""
        return self._replace(memory=self.memory and self.memory.cleared(lanes))

    def masked(self, active: Array) -> "Scratch":
        """Let only the active lanes write to the memory."""
        return self._replace(memory=self.memory and self.memory.masked(active))


class Tape(PyTreeNode):
    """A pool of programs, lowered."""

    nodes: Packed[Node]  # [capacity]
    entries: Packed[Entry]  # [programs]
    fingerprints: Array  # uint32[programs, 2]: equal for programs that lower to the same nodes
    overflow: Array  # bool[]: the nodes did not fit, and the tape must not be trusted
    machine: Machine
    slots: int = field(pytree_node=False)

    def scratch(self, lanes: int) -> Scratch:
        """Return slots, and an empty memory, for that many lanes. Its `load` scales the inputs."""
        return self.carry(lanes)._replace(scaling=self.machine.scaling)

    def carry(self, lanes: int) -> Scratch:
        """Return a scratch space that shares no array with the tape.

        A walk's carry may be donated, or go on to serve a tape with another scaling.
        """
        rows = len(self.machine.memory)
        memory = Memory.empty(rows, self.machine.registers, lanes) if rows else None
        return Scratch(jnp.zeros((self.slots, lanes), jnp.float32), memory)

    def load_registers(self, scratch: Scratch, registers: Array) -> Scratch:
        """Give lasting registers their starting values, float32[registers, lanes]."""
        return scratch.set_slots(registers, self.machine.input_slots)

    def run(self, program: ArrayLike, scratch: Scratch) -> tuple[list[Array], Scratch]:
        """Run one program on all lanes. Returns its output registers, and the scratch space."""
        entry = self.entries[program]
        if scratch.memory is None:
            compute = functools.partial(self._compute, scratch)
            slots = count_up(entry.start, entry.stop, compute, scratch.slots)
            scratch = scratch._replace(slots=slots)
        else:
            scratch = self._run_with_memory(entry, scratch)
        return self.outputs(program, scratch), scratch

    def step(
        self, programs: Array, nodes: Array, scratch: Scratch, active: Array
    ) -> tuple[Scratch, Array]:
        """One interpreter step: each active lane runs its program's node of that number, if any.

        Returns the scratch space, and whether the program has no node left.
        """
        entry, slots, memory = self.entries[programs], scratch.slots, scratch.memory
        i = entry.start + jnp.uint32(nodes)
        node, runs = self.nodes[i], active & (i < entry.stop)
        results = [self._apply(each, node, scratch) for each in self.machine.instructions]
        result = clamp(lax.select_n(jnp.int32(node.op), *results))
        slots = scatter_lanes(slots, node.slot, result, runs)
        if memory is not None:
            writes = self.machine.writes_memory(node.op)
            registers = [value.read(slots) for value in node.registers]
            memory = memory.masked(runs & writes).write(self.machine.memory, registers)
        return scratch._replace(slots=slots, memory=memory), i + 1 >= entry.stop

    def outputs(self, program: ArrayLike, scratch: Scratch) -> list[Array]:
        """Once a program has run, return its output registers."""
        return [clamp(value.read(scratch.slots)) for value in self.entries[program].outputs]

    def carried(self, program: ArrayLike, scratch: Scratch) -> list[Array]:
        """After `run`, return the values that the registers take into the next run."""
        return [clamp(value.read(scratch.slots)) for value in self.entries[program].carried]

    def _compute(self, scratch: Scratch, i: Array, slots: Array) -> Array:
        """Run node `i` on these slots, and return them."""
        scratch = scratch._replace(slots=slots)
        # Unpacked inside the branch, each field goes straight to where it is used.
        branches = [
            lambda each=each: self._apply(each, self.nodes[i], scratch)
            for each in self.machine.instructions
        ]
        node = self.nodes[i]
        return put(slots, node.slot, clamp(lax.switch(node.op, branches)))

    @staticmethod
    def _apply(instruction: Instruction, node: Node, scratch: Scratch) -> Array:
        a, b = node.a.read(scratch.slots), node.b.read(scratch.slots)
        if node.input is not None:
            b += scratch.read_input(node.input)
        if scratch.memory is not None and "m" in instruction.reads:
            b = clamp(scratch.memory.read(node.cell, len(a)))
        return jnp.broadcast_to(instruction(a, b, node.constant), a.shape)

    def _run_with_memory(self, entry: Entry, scratch: Scratch) -> Scratch:
        """Alternate a loop on the slots with one on the memory, so that each changes in place."""

        def is_next(i: Array, write: bool) -> Array:
            writes = self.machine.writes_memory(self.nodes[i].op)
            return (i < entry.stop) & (writes == write)

        def compute_then_write(carry: tuple[Array, Array, Memory]) -> tuple[Array, Array, Memory]:
            i, slots, memory = carry
            i, slots = lax.while_loop(
                lambda c: is_next(c[0], write=False),
                lambda c: (c[0] + 1, self._compute(scratch._replace(memory=memory), *c)),
                (i, slots),
            )

            def write(carry: tuple[Array, Memory]) -> tuple[Array, Memory]:
                i, memory = carry
                registers = [value.read(slots) for value in self.nodes[i].registers]
                return i + 1, memory.write(self.machine.memory, registers)

            i, memory = lax.while_loop(lambda c: is_next(c[0], write=True), write, (i, memory))
            return i, slots, memory

        start: Any = entry.start, scratch.slots, scratch.memory
        _, slots, memory = lax.while_loop(lambda c: c[0] < entry.stop, compute_then_write, start)
        return scratch._replace(slots=slots, memory=memory)
