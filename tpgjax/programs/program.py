"""Linear programs of fixed size, and the machine that they run on (thesis section 2.2.2)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax.environment import MAX_INPUTS
from envs_jax.settings import Configurable, InputError, check_number, static
from tpgjax.backend.tables import gather_flat
from tpgjax.programs.instructions import READ, WRITE, Instruction

MAX_REGISTERS = 256
MAX_PROGRAM_LENGTH = 1024
_MAX_COLUMNS, _MAX_ROWS = 32, 1024
_MAX_INPUT_SLOTS = 24


class Machine(Configurable):
    """What a program can do and address. A pytree, in which only `scaling` is traced.

    >>> import tpgjax
    >>> tpgjax.Machine(tpgjax.STABLE, registers=8, inputs=4).bounds
    (6, 8, 2, 8)
    """

    instructions: tuple[Instruction, ...] = static()
    registers: int = static()
    inputs: int = static()
    memory: tuple[float, ...] = static(())  # each row's write probability; adds READ and WRITE
    lasting_registers: bool = static(False)  # for an episode, for each learner of each team
    scaling: Array | None = None  # float32[inputs, 2]: programs see gain × input + bias

    def __post_init__(self) -> None:
        if self.memory:
            check_number("with memory, registers", self.registers, int, 1, _MAX_COLUMNS)
            check_number("the rows of memory", len(self.memory), int, 1, _MAX_ROWS)
            for probability in self.memory:
                check_number("the probability of a write", probability, float, 0, 1)
            vars(self)["instructions"] = (*self.arithmetic, READ, WRITE)
        if not all(isinstance(each, Instruction) for each in self.instructions):
            raise InputError("instructions must be the name of a set, or a tuple of Instruction")
        Instruction.check_names(self.instructions)
        for each in self.instructions:
            if (each.writes_memory or "m" in each.reads) and not self.memory:
                raise InputError(f"{each.name} needs a memory; did you mean memory = 'wright'?")
        check_number("the number of instructions", len(self.instructions), int, 1, 256)
        check_number("registers", self.registers, int, 1, MAX_REGISTERS)
        check_number("the number of inputs", self.inputs, int, 1, MAX_INPUTS)

    @property
    def arithmetic(self) -> tuple[Instruction, ...]:
        """The instructions other than those that come with the memory."""
        return tuple(each for each in self.instructions if each not in (READ, WRITE))

    @property
    def input_slots(self) -> int:
        """How many of a tape's slots hold inputs."""
        return count_input_slots(self.inputs)

    @property
    def cells(self) -> int:
        return len(self.memory) * self.registers

    def linear_form(self, instruction: Instruction) -> tuple[float, ...] | None:
        """Return the weights by which an instruction may be folded into its neighbours.

        Folding skips the clamp between two lines, so it is off where any instruction is volatile.
        """
        return None if any(each.volatile for each in self.instructions) else instruction.linear

    def lookup(self, op: Array, get: Callable[[Instruction], Any]) -> Array:
        """Return a property of the instruction with a traced op-code."""
        return gather_flat(jnp.array([get(each) for each in self.instructions]), op)

    def reads(self, op: Array, argument: str) -> Array:
        """Tell whether an op-code reads "a", "b", "k" or "m"."""
        return self.lookup(op, lambda each: argument in each.reads)

    def writes_memory(self, op: Array) -> Array:
        return self.lookup(op, lambda each: each.writes_memory)

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """How many values each field of a line has: op, target, mode and source."""
        sources = max(self.registers, self.inputs, self.cells)
        return len(self.instructions), self.registers, 2, sources


def count_input_slots(inputs: int) -> int:
    """A few inputs are all copied to slots. Many get none, and are read from the observation."""
    return inputs if inputs <= _MAX_INPUT_SLOTS else 0


class Line(NamedTuple):
    """One line of a program, or a table of them."""

    op: Array  # uint8[]
    target: Array  # uint8[]: a register
    mode: Array  # uint8[]: 1 if the source is an input, 0 if it is a register
    source: Array  # uint16[]
    constant: Array  # float32[]

    @staticmethod
    def of(fields: Any, constant: Any) -> "Line":
        """Make lines from NumPy or JAX arrays: integer[..., 4] and float[...]."""
        types = np.uint8, np.uint8, np.uint8, np.uint16
        op, target, mode, source = (fields[..., i].astype(t) for i, t in enumerate(types))
        return Line(op, target, mode, source, constant.astype(np.float32))


class Program(NamedTuple):
    """The first `length` lines count; the rest are padding."""

    lines: Line  # [max_length]
    length: Array  # int32[]


class Decoded(NamedTuple):
    """A line's op-code, and all that it may address."""

    op: Array
    target: Array
    register: Array  # the operand, unless `is_input`
    input: Array
    is_input: Array
    cell: Array  # of the memory


def decode(machine: Machine, line: Line) -> Decoded:
    """Resolve one line. Its source is reduced modulo the size of what it addresses."""
    op, target, mode, source = map(jnp.uint32, line[:4])
    register, cell = source % machine.registers, source % max(machine.cells, 1)
    return Decoded(op, target, register, source % machine.inputs, mode == 1, cell)
