"""Linear programs of fixed size, and the machine that they run on (thesis section 2.2.2)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tpgjax.programs.instructions import Instruction

FIELD = jnp.uint16
MOST_INPUTS = 2**16
MOST_REGISTERS = 256
LONGEST_PROGRAM = 1024


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Machine:
    """What a program can do and address.

    >>> from tpgjax import STABLE
    >>> Machine(STABLE, registers=8, inputs=4).bounds
    (6, 8, 2, 8)
    """

    instructions: tuple[Instruction, ...]
    registers: int
    inputs: int

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """How many values each field of a line has: op, target, mode and source."""
        return len(self.instructions), self.registers, 2, max(self.registers, self.inputs)


class Line(NamedTuple):
    """One line of a program, or a table of them."""

    fields: Array  # uint16[4]: op, target, mode (1 reads an input, 0 a register) and source
    constant: Array  # float32[]


class Program(NamedTuple):
    """The first `length` lines count; the rest are padding."""

    lines: Line  # [max_length]
    length: Array  # int32[]


class Decoded(NamedTuple):
    """A line's op-code and its places, which number the inputs first and then the registers."""

    op: Array
    target: Array
    operand: Array


def decode(machine: Machine, line: Line) -> Decoded:
    """Resolve one line. Its source is reduced modulo the size of what it addresses."""
    op, target, mode, source = line.fields.astype(jnp.uint32)
    register = machine.inputs + source % machine.registers
    operand = jnp.where(mode == 1, source % machine.inputs, register)
    return Decoded(op, machine.inputs + target, operand)
