"""Expression trees as straight-line C."""

import textwrap

import numpy as np

from envs_jax import InputError
from tpgjax.export.c_unit import Unit, braced, identifiers, linear, words_in
from tpgjax.programs.expressions import Bid, Call, Cell, Formulas, Input, Sum, Term
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.memory import MULTIPLIER, thresholds
from tpgjax.programs.program import Machine


class Programs:
    """Writes the programs of one machine.

    A program's function takes the `parameters` first. `act` has them once the `prologue` has run.
    """

    def __init__(self, unit: Unit, machine: Machine) -> None:
        self.unit, self.machine = unit, machine
        self.parameters = {"x": "const float *x"}
        self.prologue = ["const float *x = inputs;"]
        if count := machine.input_slots:
            loads = [f"x[{unit.inputs[i]}] = {self._scaled('inputs', i)};" for i in range(count)]
            self.prologue = [f"float x[{count}];", *loads]
        if machine.memory or machine.lasting_registers:
            self.parameters["state"] = f"{unit.prefix}_state *state"
        if machine.memory:
            self._define_memory()
        self._operations: dict[Instruction, str] = {}

    def call(self, name: str, *more: str) -> str:
        """Call a function that takes the `parameters`."""
        return f"{name}({', '.join([*self.parameters, *more])})"

    def define_bid(self, name: str, program: Formulas) -> str:
        """Define a function that returns the one output. It takes lasting registers as `r`."""
        parameters, body = [*self.parameters.values()], []
        if self.machine.lasting_registers:
            parameters.append("float *r")
            body = [f"const float r{r} = r[{r}];" for r in range(self.machine.registers)]
        body += [*self._statements(program), f"return {self._clamped(program.outputs[0])};"]
        return self.unit.function("float", name, parameters, body)

    def define_outputs(self, name: str, program: Formulas, *more: str) -> str:
        """Define a function that takes `more` parameters, and last the `y` for its outputs."""
        body = self._statements(program)
        for i, output in enumerate(program.outputs):
            line = f"y[{i}] = {self._clamped(output)};"
            body.append(
                textwrap.fill(
                    line,
                    96,
                    subsequent_indent="    ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
            )
        parameters = [*self.parameters.values(), *more, "float *y"]
        return self.unit.function("void", name, parameters, body)

    def _statements(self, program: Formulas) -> list[str]:
        lines = [
            f"const float {name} = {self._sum(value)};" if name else f"{self._sum(value)};"
            for name, value in program.statements
        ]
        return lines + [f"r[{r}] = {self._clamped(value)};" for r, value in program.carried]

    def _sum(self, total: Sum) -> str:
        return linear(((factor, self._term(term)) for factor, term in total.terms), total.constant)

    def _clamped(self, total: Sum) -> str:
        sizes = [abs(factor) for factor, _ in total.terms]
        is_plain = not sizes or (sizes == [1] and not total.constant)  # Each term is clamped.
        return self._sum(total) if is_plain else f"clamp({self._sum(total)})"

    def _term(self, term: Term) -> str:
        match term:
            case Input(i):
                return (
                    f"x[{self.unit.inputs[i]}]"
                    if self.machine.input_slots
                    else self._scaled("x", i)
                )
            case Cell(row, column):
                return f"state->memory[{row * self.machine.registers + column}]"
            case Bid(i):
                return f"features[{i}]"
            case Call(instruction, registers) if instruction.writes_memory:
                values = ", ".join(map(self._clamped, registers))
                return f"remember(state, (const float[]){{{values}}})"
            case Call(instruction, arguments):
                given = dict(zip("abk", map(self._sum, arguments), strict=True))
                return self._operation(instruction, given)
        return term.name

    def _scaled(self, raw: str, i: int) -> str:
        scaling = self.machine.scaling
        gain, bias = (1, 0) if scaling is None else np.asarray(scaling)[i]
        return f"clamp({linear([(gain, f'{raw}[{self.unit.inputs[i]}]')], bias)})"

    def _operation(self, instruction: Instruction, arguments: dict[str, str]) -> str:
        """Call an instruction's function, with those arguments that it uses."""
        if not instruction.c:
            raise InputError(
                f"the instruction {instruction.name} has no C form; give it one, as in c='a + b'"
            )
        used = [each for each in arguments if each in words_in(instruction.c)]
        if instruction not in self._operations:
            *_, name = identifiers([each.name for each in [*self._operations, instruction]], "_op")
            parameters, body = (
                [f"float {each}" for each in used],
                [f"return clamp({instruction.c});"],
            )
            self._operations[instruction] = self.unit.function(
                "inline float", name, parameters, body
            )
        return f"{self._operations[instruction]}({', '.join(arguments[each] for each in used)})"

    def _define_memory(self) -> None:
        unit, rows, columns = self.unit, len(self.machine.memory), self.machine.registers
        unit.fields += [
            f"float memory[{rows} * {columns}]; // row by row",
            f"uint32_t seeds[{columns}]; // for each column, the seed of the next write",
        ]
        self.prologue.append(
            f"for (uint32_t k = 0; k < {columns}; k++) state->seeds[k] = derive(bits, k) | 1;"
        )
        limits = braced(f"{each}u" for each in thresholds(self.machine.memory))
        body = [
            "// Register k goes to column k of each row whose draw is above its threshold.",
            f"static const uint32_t thresholds[] = {limits};",
            f"for (int k = 0; k < {columns}; k++) {{",
            "    uint32_t draw = state->seeds[k];",
            f"    for (int row = 0; row < {rows}; row++) {{",
            f"        draw *= 0x{MULTIPLIER:X}u;",
            "        if (draw > thresholds[row])",
            f"            state->memory[row * {columns} + k] = registers[k];",
            "    }",
            "    state->seeds[k] = scramble(state->seeds[k]);",
            "}",
        ]
        parameters = [self.parameters["state"], "const float *registers"]
        unit.function("void", "remember", parameters, body)
