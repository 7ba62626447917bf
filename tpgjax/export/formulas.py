"""Expression trees as formulas that a person can read: simplified, and then written out."""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tpgjax.export.numerals import FLOAT32, SHORT, numeral
from tpgjax.programs.expressions import (
    Bid,
    Call,
    Cell,
    Formulas,
    Input,
    Sum,
    Term,
    Variable,
    terms_in,
)
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Machine

_LONGEST_INLINE = 60


def simplified(program: Formulas, machine: Machine, inputs: Sequence[str]) -> Formulas:
    """Merge linear steps and gains, and inline the results that are short and used once.

    Only variables and calls remain. The registers' next values become the last statements.
    """
    uses = collections.Counter(program.terms())
    results: dict[Term, Sum] = {}

    def expand(total: Sum) -> Sum:
        return merged(((factor, expand_term(term)) for factor, term in total.terms), total.constant)

    def expand_term(term: Term) -> Sum:
        match term:
            case Input(number):
                return _raw_input(machine, inputs[number], number)
            case Cell(row, column):
                return Sum.of(Variable(f"m[{row}, {column}]"))
            case Bid(number):
                return Sum.of(Variable(f"bid{number}"))
            case Call(instruction, (a, b, k)) if form := machine.linear_form(instruction):
                pairs = (form[0], expand(a)), (form[1] + form[3] * k.constant, expand(b))
                return merged(pairs, form[2] * k.constant)
            case Call(instruction, arguments):
                return Sum.of(Call(instruction, tuple(map(expand, arguments))))
        return results.get(term, Sum.of(term))

    statements, names = [], (f"t{i}" for i in itertools.count(1))
    for name, value in program.statements:
        total, variable = expand(value), Variable(name)
        # A read must stay in its place among the writes.
        is_read = any(isinstance(term, Cell) for term in terms_in([value]))
        if not name:
            statements.append(("", total))
        elif is_read or uses[variable] > 1 or len(text(total, SHORT)) > _LONGEST_INLINE:
            statements.append((name := next(names), total))
            results[variable] = Sum.of(Variable(name))
        else:
            results[variable] = total
    statements += [(f"next r{r}", expand(value)) for r, value in program.carried]
    return Formulas([*map(expand, program.outputs)], statements)


def merged(sums: Iterable[tuple[float, Sum]], constant: float = 0) -> Sum:
    """Add up multiples of sums, and merge their equal terms."""
    factors: dict[Term, float] = {}
    for weight, each in sums:
        constant += weight * each.constant
        for factor, term in each.terms:
            factors[term] = factors.get(term, 0) + weight * factor
    return Sum(tuple((factor, term) for term, factor in factors.items() if factor), constant)


def _raw_input(machine: Machine, name: str, number: int) -> Sum:
    """Return `gain*(input - centre)`. A name like a number, a result or a register gets a `$`."""
    gain, bias = (1, 0) if machine.scaling is None else np.asarray(machine.scaling)[number].tolist()
    if not gain:
        return Sum(constant=bias)
    name = "$" + name if re.fullmatch(r"[\d.]*|[rt]\d+", name) else name
    return Sum.of(Variable(name, number, -bias / gain), gain)


def written(program: Formulas, outputs: Sequence[str] = (), digits: int = FLOAT32) -> list[str]:
    """Write a simplified program's outputs, by default y0, y1..., and below them its statements."""
    names = outputs or [f"y{i}" for i in range(len(program.outputs))]
    lines = [f"{y} = {text(each, digits)}" for y, each in zip(names, program.outputs, strict=True)]
    for name, each in program.statements:
        lines.append(f"  {name} = {text(each, digits)}" if name else f"  {text(each, digits)}")
    return lines


def text(total: Sum, digits: int = FLOAT32) -> str:
    """Write a simplified sum, with its constant last and no brackets around the whole."""
    terms = [(factor, _term(term, digits)) for factor, term in total.terms]
    if len(terms) == 1 and not total.constant and numeral(terms[0][0], digits) == "1":
        return terms[0][1]
    parts = []
    for factor, term in [*terms, (total.constant, "")]:
        size = numeral(abs(factor), digits)
        if factor:
            product = f"{size}*{_enclosed(term)}".removeprefix("1*") if term else size
            parts.append(f"{'-' if factor < 0 else '+'} {product}")
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(parts)) or "0"


def centre_digits(digits: int) -> int:
    """A centre is never cut short, since what is left of the input lies in its last digits."""
    return max(digits, FLOAT32)


def _term(term: Term, digits: int) -> str:
    if isinstance(term, Call):
        return _apply(term.instruction, [text(each, digits) for each in term.arguments])
    assert isinstance(term, Variable)
    if not term.centre:
        return term.name
    centre = numeral(abs(term.centre), centre_digits(digits))
    return f"{_enclosed(term.name)} {'-' if term.centre > 0 else '+'} {centre}"


def _enclosed(part: str) -> str:
    """Put brackets around a part, unless it is a name, a number or a call."""
    outer, found = part, 1
    while found:
        outer, found = re.subn(r"\([^()]*\)", "", outer)
    return part if re.fullmatch(r"\$?[\w.]*|m\[\d+, \d+\]", outer) else f"({part})"


def _apply(instruction: Instruction, texts: list[str]) -> str:
    arguments = dict(
        zip("abk", [", ".join(texts)] if instruction.writes_memory else texts, strict=False)
    )

    def fill(match: re.Match[str]) -> str:
        before, after = match.string[: match.start()], match.string[match.end() :]
        stands_alone = before.endswith(("(", ", ")) and after.startswith((")", ","))
        return arguments[match[1]] if stands_alone else _enclosed(arguments[match[1]])

    return re.sub(r"\{(\w)\}", fill, instruction.formula)
