"""Lowered programs as straight-line C functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envs_jax import InputError
from tpgjax.export.c_unit import Unit, braced, identifiers, linear, number, words_in
from tpgjax.export.lowered import terms
from tpgjax.programs.memory import MULTIPLIER, thresholds
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Entry, Node, Value


def _scaled(raw: str, gain: Any, bias: Any) -> str:
    return f"clamp({linear([(gain, raw)], bias)})"


class Programs:
    """Writes the programs of one machine.

    A program's function takes the `parameters` first. `act` has them once the `prologue` has run.
    """

    def __init__(self, unit: Unit, machine: Machine) -> None:
        self.unit, self.machine = unit, machine
        self.parameters = {"x": "const float *x"}
        self.prologue = self._load() if machine.input_slots else ["const float *x = inputs;"]
        if machine.memory or machine.lasting_registers:
            self.parameters["state"] = f"{unit.prefix}_state *state"
        if machine.memory:
            self._define_memory()
        self._operations = identifiers((each.name for each in machine.instructions), "_op")

    def call(self, name: str, *more: str) -> str:
        """Call a function that takes the `parameters`."""
        return f"{name}({', '.join([*self.parameters, *more])})"

    def define(self, name: str, nodes: Sequence[Node], entry: Entry, returns: bool = True) -> str:
        """Define a program that `returns` its one output, or else puts its outputs in `y`.

        If its registers last, it takes them as `r`.
        """
        machine, parameters = self.machine, [*self.parameters.values()]
        slots = {
            i: f"x[{place}]" for i, place in enumerate(self.unit.inputs[: machine.input_slots])
        }
        slots |= {machine.input_slots + r: f"r{r}" for r in range(machine.registers)}
        slots |= {int(node.slot): f"t{i}" for i, node in enumerate(nodes, 1)}

        def text(value: Value) -> str:
            return linear(((scale, slots[slot]) for slot, scale in terms(value)), value.offset)

        def clamped(value: Value) -> str:
            # Whatever is in a slot has been clamped.
            scales = [abs(scale) for _, scale in terms(value)]
            is_plain = not scales or (scales == [1] and not value.offset)
            return text(value) if is_plain else f"clamp({text(value)})"

        body = [f"const float r{r} = r[{r}];" for r in range(len(entry.carried))]
        for node in nodes:
            if machine.instructions[node.op].writes_memory:
                values = ", ".join(map(clamped, node.registers))
                body.append(f"remember(state, (const float[]){{{values}}});")
            else:
                result = self._operation(node, text(node.a), self._operand(node, text(node.b)))
                body.append(f"const float {slots[int(node.slot)]} = {result};")
        if entry.carried:
            parameters.append("float *r")
            read = words_in(*body[len(entry.carried) :], *map(text, entry.outputs + entry.carried))
            body += [
                f"r[{r}] = {clamped(value)};"
                for r, value in enumerate(entry.carried)
                if f"r{r}" in read
            ]
        if returns:
            body.append(f"return {clamped(entry.outputs[0])};")
        else:
            parameters.append("float *y")
            body += [f"y[{i}] = {clamped(value)};" for i, value in enumerate(entry.outputs)]
        return self.unit.function("float" if returns else "void", name, parameters, body)

    def _load(self) -> list[str]:
        """Return the statements that scale the inputs into `x`."""
        lines, scaling = [f"float x[{self.machine.input_slots}];"], self.machine.scaling
        for i, place in enumerate(self.unit.inputs[: self.machine.input_slots]):
            gain, bias = (1, 0) if scaling is None else np.asarray(scaling)[i]
            lines.append(f"x[{place}] = {_scaled(f'inputs[{place}]', gain, bias)};")
        return lines

    def _operand(self, node: Node, from_slots: str) -> str:
        if "m" in self.machine.instructions[node.op].reads:
            return f"state->memory[{node.cell}]"
        if node.input is None or not (node.input.scale[0] or node.input.offset):
            return from_slots
        (i,), (gain,), bias = node.input
        return _scaled(f"x[{self.unit.inputs[i]}]", gain, bias)

    def _operation(self, node: Node, a: str, b: str) -> str:
        instruction = self.machine.instructions[node.op]
        if not instruction.c:
            raise InputError(
                f"the instruction {instruction.name} has no C form; give it one, as in c='a + b'"
            )
        used = words_in(instruction.c)
        given = {k: v for k, v in {"a": a, "b": b, "k": number(node.constant)}.items() if k in used}
        parameters, body = [f"float {each}" for each in given], [f"return clamp({instruction.c});"]
        name = self.unit.function("inline float", self._operations[node.op], parameters, body)
        return f"{name}({', '.join(given.values())})"

    def _define_memory(self) -> None:
        unit, rows, columns = self.unit, len(self.machine.memory), self.machine.registers
        unit.fields += [
            f"float memory[{rows} * {columns}]; // row by row",
            f"uint32_t dice[{columns}]; // for each column, the seed of the next write",
        ]
        self.prologue.append(
            f"for (uint32_t k = 0; k < {columns}; k++) state->dice[k] = derive(word, k) | 1;"
        )
        heights = braced(f"{bar}u" for bar in thresholds(self.machine.memory))
        body = [
            "// Register k goes to column k of each row whose coin is above its bar.",
            f"static const uint32_t bars[] = {heights};",
            f"for (int k = 0; k < {columns}; k++) {{",
            "    uint32_t coin = state->dice[k];",
            f"    for (int row = 0; row < {rows}; row++) {{",
            f"        coin *= 0x{MULTIPLIER:X}u;",
            f"        if (coin > bars[row]) state->memory[row * {columns} + k] = registers[k];",
            "    }",
            "    state->dice[k] = scramble(state->dice[k]);",
            "}",
        ]
        parameters = [self.parameters["state"], "const float *registers"]
        unit.function("void", "remember", parameters, body)
