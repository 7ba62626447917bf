"""A lowered program as formulas over named inputs."""

import collections
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tpgjax.export.expressions import Call, Sum, Variable
from tpgjax.export.lowered import terms
from tpgjax.export.numerals import FLOAT32, SHORT
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Entry, Node, Value

_LONGEST_INLINE = 60


class Formulas(NamedTuple):
    """One program."""

    outputs: list[Sum]
    # In order: parts that are long or used twice, reads, writes, and the registers' next values.
    statements: list[tuple[str, Sum]]  # each with its name, which a write has not

    def lines(self, outputs: Sequence[str] = (), digits: int = FLOAT32) -> list[str]:
        """Write out the outputs, by default y0, y1..., and below them the statements."""
        names = outputs or [f"y{i}" for i in range(len(self.outputs))]
        results = [
            f"{y} = {each.text(digits)}" for y, each in zip(names, self.outputs, strict=True)
        ]
        return results + [
            f"  {name} = {each.text(digits)}" if name else f"  {each.text(digits)}"
            for name, each in self.statements
        ]


def cell(row: int, column: int) -> Variable:
    return Variable(f"m[{row}, {column}]")


def _input(names: Sequence[str], number: int, gain: Any, bias: Any) -> Sum:
    """Return `gain*(input - centre)`. A name like a number, a part or a register gets a `$`."""
    name, gain, bias = names[number], float(gain), float(bias)
    if not gain:
        return Sum(constant=bias)
    name = "$" + name if re.fullmatch(r"[\d.]*|[rt]\d+", name) else name
    return Sum.of(Variable(name, number, -bias / gain), gain)


def formulas(
    machine: Machine, inputs: Sequence[str], nodes: Sequence[Node], entry: Entry
) -> Formulas:
    """Turn one program's nodes into sums, in which linear steps and gains are merged."""
    arguments = [value for node in nodes for value in (node.a, node.b, *node.registers)]
    uses = collections.Counter(
        slot for value in [*arguments, *entry.outputs, *entry.carried] for slot, _ in terms(value)
    )
    sums = {machine.input_slots + r: Sum.of(Variable(f"r{r}")) for r in range(machine.registers)}
    for i in filter(uses.get, range(machine.input_slots)):
        gain, bias = (1, 0) if machine.scaling is None else np.asarray(machine.scaling)[i]
        sums[i] = _input(inputs, i, gain, bias)
    statements: list[tuple[str, Sum]] = []
    names = (f"t{i}" for i in range(1, len(nodes) + 1))

    def expand(value: Value) -> Sum:
        return Sum.weighted(((scale, sums[i]) for i, scale in terms(value)), float(value.offset))

    for node in nodes:
        instruction = machine.instructions[node.op]
        a, b, k = expand(node.a), expand(node.b), float(node.constant)
        if node.input is not None and (node.input.scale[0] or node.input.offset):
            (number,), (gain,), bias = node.input
            b = _input(inputs, int(number), gain, bias)
        if instruction.writes_memory:
            statements.append(("", Sum.of(Call(instruction, tuple(map(expand, node.registers))))))
            continue
        if reads_memory := "m" in instruction.reads:
            total = Sum.of(cell(*divmod(int(node.cell), machine.registers)))
        elif form := machine.linear_form(instruction):
            total = Sum.weighted([(form[0], a), (form[1] + form[3] * k, b)], form[2] * k)
        else:
            total = Sum.of(Call(instruction, (a, b, Sum(constant=k))))
        # A read must stay in its place among the writes.
        if reads_memory or uses[int(node.slot)] > 1 or len(total.text(SHORT)) > _LONGEST_INLINE:
            statements.append((name := next(names), total))
            total = Sum.of(Variable(name))
        sums[int(node.slot)] = total
    read = [r for r in range(len(entry.carried)) if uses[machine.input_slots + r]]
    statements += [(f"next r{r}", expand(entry.carried[r])) for r in read]
    return Formulas([*map(expand, entry.outputs)], statements)
