"""From programs to a tape: drop the introns, fold constants and linear steps, drop dead nodes."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax import fingerprints
from tpgjax.loops import chain_rows, count_up
from tpgjax.programs.instructions import clamp
from tpgjax.programs.introns import Accesses, effective_lines, needed_lines, reads
from tpgjax.programs.program import Machine, Program, decode
from tpgjax.programs.tape import Entry, Node, Tape, Value
from tpgjax.tables import Packed, blank, choose, length, put, take

# Two terms a value save most linear nodes; more cost each remaining node more than they save.
_TERMS = 2
# A larger scale could overflow on its own, and a larger offset would swallow the terms beside it.
_FOLD_LIMIT = 2.0**12


def _constant(number: ArrayLike) -> Value:
    return Value(jnp.zeros(_TERMS, jnp.uint32), jnp.zeros(_TERMS, jnp.float32), jnp.float32(number))


def _variable(slot: ArrayLike) -> Value:
    first = jnp.arange(_TERMS) == 0
    return Value(jnp.uint32(first) * jnp.uint32(slot), jnp.float32(first), jnp.float32(0))


def _linear(weights: Array, node: Node) -> tuple[Value, Array]:
    """Return the weighted sum of a node's arguments, and whether it fits in one value."""
    slot = jnp.concatenate([node.a.slot, node.b.slot])
    scale = jnp.concatenate([weights[0] * node.a.scale, weights[1] * node.b.scale])
    offset = weights[0] * node.a.offset + weights[1] * node.b.offset + weights[2] * node.constant
    same, earlier = slot[:, None] == slot[None], jnp.tri(len(slot), k=-1, dtype=bool)
    scale = jnp.where(same, scale[None], 0).sum(1)
    kept = ~(same & earlier).any(1) & (scale != 0)
    rank = (earlier & kept[None]).sum(1)
    moves = kept[None] & (rank[None] == jnp.arange(_TERMS)[:, None])
    slots, scales = (jnp.where(moves, x[None], 0).sum(1, x.dtype) for x in (slot, scale))
    is_tame = (abs(scale) < _FOLD_LIMIT).all() & (abs(offset) < _FOLD_LIMIT)
    return Value(slots, scales, offset), (kept.sum() <= _TERMS) & is_tame


def _fold(machine: Machine, node: Node) -> tuple[Value, Array]:
    """Return the node's result as a value, and whether that holds without running the node."""
    each = machine.instructions
    a_is_known, b_is_known = (node.a.scale == 0).all(), (node.b.scale == 0).all()
    stays_zero = take(jnp.array([i.keeps_zero for i in each]), node.op)
    is_known = a_is_known & (b_is_known | stays_zero & (node.a.offset == 0))
    known = lax.switch(
        node.op, [i.function for i in each], node.a.offset, node.b.offset, node.constant
    )

    weights = take(
        jnp.array([form or (0, 0, 0) for form in machine.linear_forms], jnp.float32), node.op
    )
    linear, fits = _linear(weights, node)
    is_linear = take(jnp.array([form is not None for form in machine.linear_forms]), node.op)
    return choose(is_known, _constant(clamp(known)), linear), is_known | is_linear & fits


def _emit(
    machine: Machine, program: Program, outputs: Sequence[int], zeroed: bool
) -> tuple[Packed[Node], Array, tuple[Value, ...]]:
    """Run the effective lines on values, and emit a node for each line that does not fold."""
    zero = _constant(0)
    first_slot = machine.inputs + machine.registers
    lines, size = effective_lines(machine, program, outputs)

    def run_line(i: Array, carry: tuple[Value, Packed[Node], Array]) -> Any:
        registers, nodes, count = carry
        line = take(program.lines, take(lines, size - 1 - i))
        op, target, operand = decode(machine, line)

        def argument(name: str, place: Array) -> Value:
            held = take(registers, place - machine.inputs)
            value = choose(place < machine.inputs, _variable(place), held)
            return choose(reads(machine, op, name), value, zero)

        constant = jnp.where(reads(machine, op, "k"), line.constant, 0)
        node = Node(op, first_slot + count, argument("a", target), argument("b", operand), constant)
        value, folds = _fold(machine, node)
        value = choose(folds, value, _variable(node.slot))
        registers = put(registers, target - machine.inputs, value)
        return registers, put(nodes, count, Packed.of(node)), count + jnp.uint32(~folds)

    registers = blank(zero, machine.registers)
    if not zeroed:
        places = machine.inputs + jnp.arange(machine.registers)
        registers = jax.vmap(_variable)(places)
    nothing = jnp.uint32(0)
    nodes = blank(Packed.of(Node(nothing, nothing, zero, zero, zero.offset)), len(lines))
    registers, nodes, count = count_up(0, size, run_line, (registers, nodes, nothing))
    return nodes, count, tuple(take(registers, register) for register in outputs)


def _prune(
    nodes: Packed[Node], count: Array, results: tuple[Value, ...], slots: int
) -> tuple[Packed[Node], Array, Array]:
    """Drop the nodes that folding cut off, as in `x − x`, and take the fingerprint of the rest."""

    def accesses(i: Array) -> Accesses:
        node = nodes[i]
        return node.slot, [(slot, jnp.bool_(True)) for slot in (*node.a.slot, *node.b.slot)]

    live = jnp.zeros(slots, bool)
    for slot in (slot for value in results for slot in value.slot):
        live = put(live, slot, jnp.bool_(True))
    needed, size = needed_lines(accesses, count, length(nodes), live)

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
        zeroed: Whether registers start at zero. If not, they start from the slots after the inputs.
        room: The most nodes that the tape holds. By default there is room for any programs.
    """
    capacity, max_length = programs.lines.constant.shape
    slots = machine.inputs + machine.registers + max_length
    room = room or capacity * max_length

    def lower_one(i: Array) -> tuple[Packed[Node], Array, Any]:
        nodes, size, results = _emit(machine, take(programs, i), outputs, zeroed)
        nodes, size, fingerprint = _prune(nodes, size, results, slots)
        return nodes, size, (results, fingerprint)

    count = capacity if count is None else count
    nodes, sizes, (results, prints) = chain_rows(lower_one, count, capacity, room)
    stops = jnp.cumsum(sizes, dtype=jnp.uint32)
    entries = jax.vmap(Packed.of)(Entry(stops - sizes, stops, results))
    return Tape(nodes, entries, prints, stops[-1] > room, machine, slots)
