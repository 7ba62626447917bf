"""Programs as text, one line each: `add r0 $angle` adds the input named angle to register 0.

An instruction that reads its constant has it in brackets: `scale(0.25) r0 r1`.
One that reads the memory names a cell, as in `read r0 m17`, and `write` stands alone.
"""

import re
from collections.abc import Sequence

import jax
import numpy as np

from envs_jax.settings import LARGEST, InputError, check_number, look_up
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.program import Line, Machine, Program

_LINE = re.compile(r"\s*(\w+)(?:\((\S+)\))?(?:\s+(r\d+)\s+([rm]\d+|\$.*))?", re.DOTALL)
_remove_introns = jax.jit(remove_introns, static_argnums=(2, 3))


class Assembler:
    """Converts the programs of one machine, as NumPy arrays, to text and back."""

    def __init__(self, machine: Machine, input_names: Sequence[str]) -> None:
        self._machine = machine
        self._instructions = machine.instructions
        self._ops = {each.name: op for op, each in enumerate(machine.instructions)}
        self._names = {
            "register": [f"r{i}" for i in range(machine.registers)],
            "input": [f"${name}" for name in input_names],
            "cell": [f"m{i}" for i in range(machine.cells)],
        }
        self._numbers = {
            kind: {name: i for i, name in enumerate(names)} for kind, names in self._names.items()
        }

    def write(
        self, program: Program, outputs: tuple[int, ...] = (0,), zeroed: bool = True
    ) -> list[str]:
        """Return the lines of a program, without its introns as `remove_introns` finds them."""
        program = jax.device_get(_remove_introns(self._machine, program, outputs, zeroed))
        *fields, constants = (array[: program.length] for array in program.lines)
        # The constants stay float32, which prints with few digits.
        return list(map(self._write_line, *(field.tolist() for field in fields), constants))

    def read(self, lines: Sequence[str], max_length: int) -> Program:
        """Return the program of these lines, padded to `max_length`."""
        fields, constants = np.zeros((max_length, 4), int), np.zeros(max_length)
        for i, text in enumerate(lines):
            fields[i], constants[i] = self._read_line(text)
        return Program(Line.of(fields, constants), np.int32(len(lines)))  # type: ignore[arg-type]

    def _kind(self, op: int, mode: int) -> str:
        return "cell" if "m" in self._instructions[op].reads else "input" if mode else "register"

    def _write_line(self, op: int, target: int, mode: int, source: int, constant: float) -> str:
        instruction, operands = self._instructions[op], self._names[self._kind(op, mode)]
        name = instruction.name + f"({constant!s})" * ("k" in instruction.reads)
        if instruction.writes_memory:
            return name
        return f"{name} r{target} {operands[source % len(operands)]}"

    def _read_line(self, text: str) -> tuple[tuple[int, ...], float]:
        malformed = InputError(f"{text!r:.100} is not a line like 'add r0 r1' or 'add r0 $input'")
        if not (match := _LINE.fullmatch(text)):
            raise malformed
        name, constant, target, operand = match.groups()
        op = look_up("instruction", name, self._ops)
        if (constant is None) == ("k" in self._instructions[op].reads):
            raise InputError(f"{name} takes {'a' if constant is None else 'no'} constant")
        if (operand is None) != self._instructions[op].writes_memory:
            raise malformed
        constant = check_number("a constant", float(constant or 0), float, -LARGEST, LARGEST)
        if operand is None:
            return (op, 0, 0, 0), constant
        kind = self._kind(op, mode := int(operand[0] == "$"))
        target = look_up("register", target, self._numbers["register"])
        return (op, target, mode, look_up(kind, operand, self._numbers[kind])), constant
