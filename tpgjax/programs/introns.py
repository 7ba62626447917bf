"""Find the code that reaches an output. The rest, most of an evolved program, is introns."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array

from tpgjax.loops import count_up
from tpgjax.programs.program import Machine, Program, decode
from tpgjax.tables import gather, length, put, take

# The place that a line writes, and each place that it may read, with whether it does.
Accesses = tuple[Array, Sequence[tuple[Array, Array]]]


def needed_lines(
    accesses: Callable[[Array], Accesses], count: Array, room: int, live: Array
) -> tuple[Array, Array]:
    """Return the lines that the `live` places depend on, last first, and how many they are."""

    def visit(back: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        live, found, size = carry
        line = jnp.uint32(count) - 1 - back
        written, reads = accesses(line)
        needed = take(live, written)
        live = put(live, written, jnp.bool_(False))
        for place, is_read in reads:
            # A read that does not count marks the spare place at the end.
            live = put(live, jnp.where(needed & is_read, place, len(live) - 1), jnp.bool_(True))
        return live, put(found, size, line), size + jnp.uint32(needed)

    start = jnp.append(live, False), jnp.zeros(room, jnp.uint32), jnp.uint32(0)
    return count_up(0, count, visit, start)[1:]


def reads(machine: Machine, op: Array, argument: str) -> Array:
    """Tell whether an op-code reads its argument "a", "b" or "k"."""
    return take(jnp.array([argument in each.reads for each in machine.instructions]), op)


def effective_lines(
    machine: Machine, program: Program, outputs: Sequence[int]
) -> tuple[Array, Array]:
    """Return the lines that reach the output registers, last first, and how many they are."""

    def accesses(line: Array) -> Accesses:
        op, target, operand = decode(machine, take(program.lines, line))
        return target, [(target, reads(machine, op, "a")), (operand, reads(machine, op, "b"))]

    live = jnp.array([place in outputs for place in range(-machine.inputs, machine.registers)])
    return needed_lines(accesses, program.length, length(program.lines), live)


def remove_introns(machine: Machine, program: Program, outputs: Sequence[int] = (0,)) -> Program:
    """Return the program without the lines that cannot reach the output registers."""
    lines, size = effective_lines(machine, program, outputs)
    size = size.astype(jnp.int32)
    order = gather(lines, size - 1 - jnp.arange(len(lines)))
    return Program(gather(program.lines, order), size)
