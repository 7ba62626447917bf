"""Find the code that reaches an output. The rest, most of an evolved program, is introns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tpgjax.backend.loops import count_up
from tpgjax.backend.tables import gather, length, put, take
from tpgjax.programs.instructions import check_declarations
from tpgjax.programs.program import Machine, Program, decode


class Accesses(NamedTuple):
    """The locations, registers or slots, that a line writes and reads."""

    written: Array
    read: Sequence[tuple[Array | int, Array | bool]]  # locations, and whether each is really read
    has_effect: Array  # on the memory, so that the line is needed whatever it writes


class Needed(NamedTuple):
    lines: Array  # last first
    size: Array
    live: Array  # bool[locations]: those whose starting values matter


def needed_lines(
    accesses: Callable[[Array], Accesses], count: Array, capacity: int, live: Array
) -> Needed:
    """Return the lines that the memory and the final values of the `live` locations depend on."""
    spare = len(live)  # an extra location, which takes the reads that do not count

    def visit(back: Array, carry: Needed) -> Needed:
        lines, size, live = carry
        line = jnp.uint32(count) - 1 - back
        written, read, has_effect = accesses(line)
        needed = take(live, written) | has_effect
        live = put(live, written, jnp.bool_(False))
        for location, is_read in read:
            live = put(live, jnp.where(needed & is_read, location, spare), jnp.bool_(True))
        return Needed(put(lines, size, line), size + jnp.uint32(needed), live)

    start = Needed(jnp.zeros(capacity, jnp.uint32), jnp.uint32(0), jnp.append(live, False))
    lines, size, live = count_up(0, count, visit, start)
    return Needed(lines, size, live[:-1])


def effective_lines(
    machine: Machine, program: Program, outputs: Sequence[int], zeroed: bool
) -> Needed:
    """Return the lines that reach the memory or the outputs, of this run or a later one."""
    for instruction in machine.instructions:  # Lowering and saving both begin here.
        check_declarations(instruction)
    registers = range(machine.registers)

    def accesses(i: Array) -> Accesses:
        line = decode(machine, take(program.lines, i))
        writes = machine.writes_memory(line.op)
        read: list[tuple[Array | int, Array]] = [
            (line.target, machine.reads(line.op, "a")),
            (line.register, machine.reads(line.op, "b") & ~line.is_input),
            *((register, writes) for register in registers if machine.memory),
        ]
        return Accesses(line.target, read, writes)

    def sweep(wanted: Array) -> Needed:
        return needed_lines(accesses, program.length, length(program.lines), wanted)

    def more_wanted(carry: tuple[Array, Needed]) -> Array:
        wanted, needed = carry
        return (needed.live & ~wanted).any()

    def widen(carry: tuple[Array, Needed]) -> tuple[Array, Needed]:
        wanted = carry[0] | carry[1].live
        return wanted, sweep(wanted)

    wanted = jnp.array([register in outputs for register in registers])
    if zeroed:
        return sweep(wanted)
    # What one run reads at its start, the run before must leave behind.
    return lax.while_loop(more_wanted, widen, (wanted, sweep(wanted)))[1]


def remove_introns(
    machine: Machine, program: Program, outputs: Sequence[int] = (0,), zeroed: bool = True
) -> Program:
    """Return the program without the lines that cannot reach the output registers or the memory.

    >>> import jax, tpgjax
    >>> machine = tpgjax.Machine(tpgjax.STABLE, registers=8, inputs=4)
    >>> program = tpgjax.random_program(jax.random.key(0), machine, 32, 32)
    >>> int(tpgjax.remove_introns(machine, program).length)
    4
    """
    lines, size, _ = effective_lines(machine, program, outputs, zeroed)
    size = size.astype(jnp.int32)
    order = gather(lines, size - 1 - jnp.arange(len(lines)))
    return Program(gather(program.lines, order), size)
