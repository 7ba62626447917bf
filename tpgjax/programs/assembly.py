"""Programs as text, one line each: `add r0 $angle` adds the input named angle to register 0.

An instruction that reads its constant has it in brackets: `scale(0.25) r0 r1`.
"""

import re
from collections.abc import Sequence

import numpy as np

from envs_jax.settings import LARGEST, InputError, check_number, look_up
from tpgjax.programs.program import Line, Machine, Program

_LINE = re.compile(r"\s*(\w+)(?:\((\S+)\))?\s+(r\d+)\s+(r\d+|\$.*)", re.DOTALL)


class Assembler:
    """Converts the programs of one machine, as NumPy arrays, to text and back."""

    def __init__(self, machine: Machine, input_names: Sequence[str]) -> None:
        self._instructions = machine.instructions
        self._ops = {each.name: op for op, each in enumerate(machine.instructions)}
        # By mode: the registers, then the inputs.
        self._names = [f"r{i}" for i in range(machine.registers)], [f"${n}" for n in input_names]
        self._numbers = [{name: i for i, name in enumerate(names)} for names in self._names]

    def write(self, program: Program) -> list[str]:
        """Return the lines of a program."""
        lines = []
        *fields, constants = (np.asarray(array)[: program.length] for array in program.lines)
        for (op, target, mode, source), constant in zip(
            np.transpose(fields).tolist(), constants, strict=True
        ):
            instruction, operands = self._instructions[op], self._names[mode]
            name = instruction.name + f"({constant!s})" * ("k" in instruction.reads)
            lines.append(f"{name} r{target} {operands[source % len(operands)]}")
        return lines

    def read(self, lines: Sequence[str], max_length: int) -> Program:
        """Return the program of these lines, padded to `max_length`."""
        fields, constants = np.zeros((max_length, 4), int), np.zeros(max_length)
        for i, text in enumerate(lines):
            fields[i], constants[i] = self._read_line(text)
        return Program(Line.of(fields, constants), np.int32(len(lines)))  # type: ignore[arg-type]

    def _read_line(self, text: str) -> tuple[tuple[int, ...], float]:
        if not (match := _LINE.fullmatch(text)):
            raise InputError(f"{text!r:.100} is not a line like 'add r0 r1' or 'add r0 $input'")
        name, constant, target, operand = match.groups()
        op, mode = look_up("instruction", name, self._ops), int(operand[0] == "$")
        if (constant is None) == ("k" in self._instructions[op].reads):
            raise InputError(f"{name} takes {'a' if constant is None else 'no'} constant")
        target = look_up("register", target, self._numbers[0])
        source = look_up(("register", "input")[mode], operand, self._numbers[mode])
        constant = check_number("a constant", float(constant or 0), float, -LARGEST, LARGEST)
        return (op, target, mode, source), constant
