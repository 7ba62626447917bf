"""From programs to a tape: drop the introns, fold constants and linear steps, drop dead nodes."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.backend import fingerprints
from tpgjax.backend.loops import chain_rows, count_up
from tpgjax.backend.tables import Packed, length, put, take, tree_where, zero_rows
from tpgjax.programs.instructions import clamp
from tpgjax.programs.introns import Accesses, effective_lines, needed_lines
from tpgjax.programs.program import Machine, Program, decode
from tpgjax.programs.tape import Entry, Node, Tape, Value

# With two terms in a value, most linear lines fold. More terms would cost more than they save.
_TERMS = 2
# A larger scale could overflow on its own, and a larger offset would swallow the terms beside it.
_FOLD_LIMIT = 2.0**12

_Results = tuple[tuple[Value, ...], tuple[Value, ...]]  # the outputs, and the carried registers


def _constant(number: ArrayLike) -> Value:
    return Value(jnp.zeros(_TERMS, jnp.uint32), jnp.zeros(_TERMS, jnp.float32), jnp.float32(number))


def _variable(slot: ArrayLike) -> Value:
    first = jnp.arange(_TERMS) == 0
    return Value(jnp.uint32(first) * jnp.uint32(slot), jnp.float32(first), jnp.float32(0))


def _input(machine: Machine, number: Array) -> Value:
    """Return an input. One with a slot is scaled as it is loaded, so no fold depends on units."""
    value = _variable(number)
    if machine.input_slots or machine.scaling is None:
        return value
    gain, bias = take(machine.scaling, number)
    return Value(value.slot, gain * value.scale, jnp.float32(bias))


def _split_input(operand: Value, is_input: ArrayLike) -> tuple[Value, Value]:
    """Split an operand into what is read from the slots, and what from the inputs."""
    slot, scale, offset = tree_where(is_input, operand, _constant(0))
    return tree_where(is_input, _constant(0), operand), Value(slot[:1], scale[:1], offset)


def _linear(weights: Array, node: Node) -> tuple[Value, Array]:
    """Return the weighted sum of a node's arguments, and whether it fits in one value."""
    slot = jnp.concatenate([node.a.slot, node.b.slot])
    of_a, of_b = weights[0], weights[1] + weights[3] * node.constant
    scale = jnp.concatenate([of_a * node.a.scale, of_b * node.b.scale])
    offset = of_a * node.a.offset + of_b * node.b.offset + weights[2] * node.constant
    same, earlier = slot[:, None] == slot[None], jnp.tri(len(slot), k=-1, dtype=bool)
    scale = jnp.where(same, scale[None], 0).sum(1)
    kept = ~(same & earlier).any(1) & (scale != 0)
    rank = (earlier & kept[None]).sum(1)
    moves = kept[None] & (rank[None] == jnp.arange(_TERMS)[:, None])
    slots, scales = (jnp.where(moves, x[None], 0).sum(1, x.dtype) for x in (slot, scale))
    is_small = (abs(scale) < _FOLD_LIMIT).all() & (abs(offset) < _FOLD_LIMIT)
    return Value(slots, scales, offset), (kept.sum() <= _TERMS) & is_small


def _fold(machine: Machine, node: Node) -> tuple[Value, Array]:
    """Return the node's result as a value, and whether that holds without running the node."""
    op, a, b = node.op, node.a, node.b
    is_pure = machine.lookup(op, lambda each: "m" not in each.reads and not each.writes_memory)
    if node.input is not None:
        is_pure &= (node.input.scale[0] == 0) & (node.input.offset == 0)
    stays_zero = machine.lookup(op, lambda each: each.keeps_zero) & (a.offset == 0)
    is_known = (a.scale == 0).all() & ((b.scale == 0).all() | stays_zero)
    functions = [each.__call__ for each in machine.instructions]
    known = _constant(clamp(lax.switch(op, functions, a.offset, b.offset, node.constant)))

    is_linear = machine.lookup(op, lambda each: machine.linear_form(each) is not None)
    weights = machine.lookup(op, lambda each: np.array(each.linear or [0] * 4, np.float32))
    linear, fits = _linear(weights, node)
    return tree_where(is_known, known, linear), is_pure & (is_known | is_linear & fits)


def _emit(
    machine: Machine, program: Program, outputs: Sequence[int], zeroed: bool
) -> tuple[Packed[Node], Array, _Results]:
    """Run the effective lines on values, and emit a node for each line that does not fold."""
    zero, inputs = _constant(0), machine.input_slots
    columns = range(machine.registers if machine.memory else 0)
    lines, size, live = effective_lines(machine, program, outputs, zeroed)

    def run_line(i: Array, carry: tuple[Value, Packed[Node], Array]) -> Any:
        registers, nodes, count = carry
        line = take(program.lines, take(lines, size - 1 - i))
        op, target, register, number, is_input, cell = decode(machine, line)
        writes = machine.writes_memory(op)
        old, b = take(registers, target), take(registers, register)
        b = tree_where(is_input, _input(machine, number), b)
        b = tree_where(machine.reads(op, "b"), b, zero)
        b, from_input = (b, None) if inputs else _split_input(b, is_input)
        # What an instruction does not read is zero, so that it cannot change the fingerprint.
        node = Node(
            op=op,
            slot=inputs + machine.registers + count,
            a=tree_where(machine.reads(op, "a"), old, zero),
            b=b,
            input=from_input,
            constant=jnp.where(machine.reads(op, "k"), line.constant, 0),
            cell=jnp.where(machine.reads(op, "m"), cell, 0),
            registers=tuple(tree_where(writes, take(registers, r), zero) for r in columns),
        )
        value, folds = _fold(machine, node)
        value = tree_where(writes, old, tree_where(folds, value, _variable(node.slot)))
        nodes = put(nodes, count, Packed.of(node))
        return put(registers, target, value), nodes, count + jnp.uint32(~folds)

    registers = zero_rows(zero, machine.registers)
    if not zeroed:
        registers = jax.vmap(_variable)(inputs + jnp.arange(machine.registers))
    index, no_input = jnp.uint32(0), None if inputs else _split_input(zero, False)[1]
    example = Node(index, index, zero, zero, no_input, zero.offset, index, (zero,) * len(columns))
    start = registers, zero_rows(Packed.of(example), len(lines)), jnp.uint32(0)
    registers, nodes, count = count_up(0, size, run_line, start)
    lasting = range(0 if zeroed else machine.registers)
    carried = tuple(tree_where(live[r], take(registers, r), zero) for r in lasting)
    return nodes, count, (tuple(take(registers, r) for r in outputs), carried)


def _prune(
    machine: Machine, nodes: Packed[Node], count: Array, results: _Results
) -> tuple[Packed[Node], Array, Array]:
    """Drop the nodes that folding cut off, as in `x − x`, and take the fingerprint of the rest."""

    def accesses(i: Array) -> Accesses:
        node = nodes[i]
        read = [(slot, True) for value in (node.a, node.b, *node.registers) for slot in value.slot]
        return Accesses(node.slot, read, machine.writes_memory(node.op))

    live = jnp.zeros(machine.input_slots + machine.registers + length(nodes), bool)
    for slot in (slot for values in results for value in values for slot in value.slot):
        live = put(live, slot, jnp.bool_(True))
    needed, size, _ = needed_lines(accesses, count, length(nodes), live)

    def move(i: Array, carry: tuple[Packed[Node], Array]) -> tuple[Packed[Node], Array]:
        kept, fingerprint = carry
        node = take(nodes, take(needed, size - 1 - i))
        return put(kept, i, node), fingerprints.absorb(fingerprint, node.words)

    fingerprint = fingerprints.absorb(jnp.uint32(fingerprints.EMPTY), Packed.of(results).words)
    kept, fingerprint = count_up(0, size, move, (jax.tree.map(jnp.zeros_like, nodes), fingerprint))
    return kept, size, fingerprint


@functools.partial(jax.jit, static_argnames=["outputs", "zeroed", "room"])
def lower(
    machine: Machine,
    programs: Program,
    count: ArrayLike | None = None,
    *,
    outputs: tuple[int, ...] = (0,),
    zeroed: bool = True,
    room: int | None = None,
) -> Tape:
    """Lower the first `count` of a table of programs, or all of them.

    Args:
        outputs: The registers whose final values are wanted.
        zeroed: Whether registers start at zero. If not, they start from the values given to
            `Tape.load_registers`, and `Tape.carried` gives those for the next run.
        room: The tape's capacity in nodes. By default it is enough for any programs.

    >>> import jax, tpgjax
    >>> machine = tpgjax.Machine(tpgjax.STABLE, registers=2, inputs=4)
    >>> program = tpgjax.random_program(jax.random.key(0), machine, 8, 8)
    >>> tpgjax.lower(machine, jax.tree.map(lambda array: array[None], program)).slots
    14
    """
    capacity, max_length = programs.lines.constant.shape
    slots = machine.input_slots + machine.registers + max_length
    room = room or capacity * max_length

    def lower_one(i: Array) -> tuple[Packed[Node], Array, Any]:
        nodes, size, results = _emit(machine, take(programs, i), outputs, zeroed)
        nodes, size, fingerprint = _prune(machine, nodes, size, results)
        return nodes, size, (results, fingerprint)

    count = capacity if count is None else count
    nodes, sizes, (results, hashes) = chain_rows(lower_one, count, capacity, room)
    stops = jnp.cumsum(sizes, dtype=jnp.uint32)
    entries = jax.vmap(Packed.of)(Entry(stops - sizes, stops, *results))
    return Tape(nodes, entries, hashes, stops[-1] > room, machine, slots)
