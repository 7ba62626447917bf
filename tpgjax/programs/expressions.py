"""Programs as expression trees, from which formulas and C are both printed.

A tree from a tape keeps the tape's order of float32 operations.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np

from tpgjax.backend.tables import Packed
from tpgjax.programs.instructions import MULTIPLY, Instruction, clamp
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Entry, Node, Tape, Value

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Input:
    """An input, scaled as programs see it."""

    number: int


@dataclasses.dataclass(frozen=True)
class Cell:
    """A cell of the memory."""

    row: int
    column: int


@dataclasses.dataclass(frozen=True)
class Bid:
    """The bid at that place of a `BidLayout`, or 0 if its team was not visited."""

    number: int


@dataclasses.dataclass(frozen=True)
class Variable:
    """A register or an earlier result. Once simplified, also a raw input less its centre."""

    name: str
    input: int | None = None
    centre: float = 0


@dataclasses.dataclass(frozen=True)
class Call:
    instruction: Instruction
    arguments: tuple["Sum", ...]  # a, b and k, or all the registers of a write


Term = Input | Cell | Bid | Variable | Call


@dataclasses.dataclass(frozen=True)
class Sum:
    """`constant + Σ factor·term`, in that order. Sums and numbers combine with +, − and *."""

    terms: tuple[tuple[float, Term], ...] = ()
    constant: float = 0

    @staticmethod
    def of(term: Term, factor: float = 1) -> "Sum":
        return Sum(((factor, term),))

    def apply(self, instruction: Instruction, a: "Sum | float" = 0, k: float = 0) -> "Sum":
        """Return `instruction(a, self, k)`."""
        return Sum.of(Call(instruction, (_as_sum(a), self, _as_sum(k))))

    def at(self, inputs: np.ndarray) -> np.ndarray:
        """Return the value of a sum that reads only inputs, for scaled float32[inputs, samples]."""
        total = np.full(inputs.shape[1], self.constant, np.float32)
        for factor, term in self.terms:
            if isinstance(term, Call):
                a, b, k = jnp.asarray([each.at(inputs) for each in term.arguments])
                total += factor * np.asarray(clamp(term.instruction(a, b, k)))
            elif isinstance(term, Input):
                total += factor * inputs[term.number]
        return total

    def __add__(self, other: "Sum | float") -> "Sum":
        other = _as_sum(other)
        return Sum(self.terms + other.terms, self.constant + other.constant)

    def __mul__(self, other: "Sum | float") -> "Sum":
        if isinstance(other, Sum):
            return other.apply(MULTIPLY, self)
        terms = tuple((float(other) * factor, term) for factor, term in self.terms if other)
        return Sum(terms, float(other) * self.constant)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: float) -> "Sum":
        return self * (1 / other)

    def __neg__(self) -> "Sum":
        return self * -1

    def __sub__(self, other: "Sum | float") -> "Sum":
        return self + -other

    def __rsub__(self, other: float) -> "Sum":
        return -self + other


def _as_sum(value: Sum | float) -> Sum:
    return value if isinstance(value, Sum) else Sum(constant=float(value))


def terms_in(sums: Iterable[Sum]) -> Iterator[Term]:
    """Yield each term of some sums, at any depth."""
    for term in (term for each in sums for _, term in each.terms):
        yield term
        if isinstance(term, Call):
            yield from terms_in(term.arguments)


class Formulas(NamedTuple):
    """One program: its statements in order, and then its results."""

    outputs: Sequence[Sum]
    statements: Sequence[tuple[str, Sum]] = ()  # each with its variable's name; "" for a write
    carried: Sequence[tuple[int, Sum]] = ()  # lasting registers, each with its next value

    def terms(self) -> Iterator[Term]:
        """Yield each use of a term."""
        return terms_in([*self.outputs, *(each for _, each in [*self.statements, *self.carried])])


def from_tape(tape: Tape, count: int) -> list[Formulas]:
    """Return the first `count` programs of a tape, which must not be traced."""
    entries = _rows(tape.entries, count)
    nodes = _rows(tape.nodes, max(int(entry.stop) for entry in entries))
    return [_formulas(tape.machine, nodes[entry.start : entry.stop], entry) for entry in entries]


def _rows(table: Packed[T], count: int) -> list[T]:
    ends = np.cumsum([field.size for field in table.fields])
    blocks = zip(np.hsplit(np.asarray(table.words)[:count], ends), table.fields, strict=False)
    columns = [words.view(field.dtype).reshape(count, *field.shape) for words, field in blocks]
    return [table.structure.unflatten(row) for row in zip(*columns, strict=True)]


def _formulas(machine: Machine, nodes: Sequence[Node], entry: Entry) -> Formulas:
    """Return a statement for each node."""
    slots: dict[int, Term] = {i: Input(i) for i in range(machine.input_slots)}
    slots |= {machine.input_slots + r: Variable(f"r{r}") for r in range(machine.registers)}

    def read(value: Value) -> Sum:
        pairs = zip(value.scale.tolist(), value.slot.tolist(), strict=True)
        return Sum(tuple((scale, slots[i]) for scale, i in pairs if scale), float(value.offset))

    def operand(node: Node) -> Sum:
        if "m" in machine.instructions[node.op].reads:
            return Sum.of(Cell(*divmod(int(node.cell), machine.registers)))
        if node.input is not None and (node.input.scale[0] or node.input.offset):
            return Sum.of(Input(int(node.input.slot[0])))
        return read(node.b)

    statements = []
    for i, node in enumerate(nodes, 1):
        instruction = machine.instructions[node.op]
        if instruction.writes_memory:
            statements.append(("", Sum.of(Call(instruction, tuple(map(read, node.registers))))))
        else:
            result = operand(node).apply(instruction, read(node.a), float(node.constant))
            statements.append((f"t{i}", result))
            slots[int(node.slot)] = Variable(f"t{i}")
    carried = [*enumerate(map(read, entry.carried))]
    program = Formulas([*map(read, entry.outputs)], statements, carried)
    used = set(program.terms())
    return program._replace(carried=[(r, each) for r, each in carried if Variable(f"r{r}") in used])
