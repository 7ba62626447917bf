"""Sums of variables and calls, and how they are written."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tpgjax.export.numerals import FLOAT32, numeral
from tpgjax.programs.instructions import Instruction


class Variable(NamedTuple):
    """A raw input less its centre, or else a part, a register or a cell of the memory."""

    name: str  # as it is printed
    input: int | None = None
    centre: float = 0


class Call(NamedTuple):
    instruction: Instruction
    arguments: tuple["Sum", ...]  # a, b and k, or all the registers of a write


class Sum(NamedTuple):
    """`Σ factor·term + constant`."""

    terms: tuple[tuple[float, Variable | Call], ...] = ()
    constant: float = 0

    @staticmethod
    def of(term: Variable | Call, factor: float = 1) -> "Sum":
        return Sum(((factor, term),))

    @staticmethod
    def weighted(sums: Iterable[tuple[float, "Sum"]], constant: float = 0) -> "Sum":
        """Add up multiples of sums, and merge the terms that are alike."""
        factors: dict[Variable | Call, float] = {}
        for weight, each in sums:
            constant += weight * each.constant
            for factor, term in each.terms:
                factors[term] = factors.get(term, 0) + weight * factor
        return Sum(tuple((factor, term) for term, factor in factors.items() if factor), constant)

    def text(self, digits: int = FLOAT32) -> str:
        """Write out the sum, with its constant last and no brackets around the whole."""
        terms = [(factor, _term(term, digits)) for factor, term in self.terms]
        if len(terms) == 1 and not self.constant and numeral(terms[0][0], digits) == "1":
            return terms[0][1]
        parts = []
        for factor, text in [*terms, (self.constant, "")]:
            size = numeral(abs(factor), digits)
            if factor:
                product = f"{size}*{_enclosed(text)}".removeprefix("1*") if text else size
                parts.append(f"{'-' if factor < 0 else '+'} {product}")
        return re.sub(r"^\+ |(?<=^-) ", "", " ".join(parts)) or "0"


def centre_digits(digits: int) -> int:
    """A centre is never cut short, since what is left of the input lies in its last digits."""
    return max(digits, FLOAT32)


def _term(term: Variable | Call, digits: int) -> str:
    if isinstance(term, Call):
        return _apply(term.instruction, [each.text(digits) for each in term.arguments])
    if not term.centre:
        return term.name
    centre = numeral(abs(term.centre), centre_digits(digits))
    return f"{_enclosed(term.name)} {'-' if term.centre > 0 else '+'} {centre}"


def _enclosed(text: str) -> str:
    """Put brackets around text, unless it is a name, a number or a call."""
    outer, found = text, 1
    while found:
        outer, found = re.subn(r"\([^()]*\)", "", outer)
    return text if re.fullmatch(r"\$?[\w.]*|m\[\d+, \d+\]", outer) else f"({text})"


def _apply(instruction: Instruction, texts: list[str]) -> str:
    arguments = dict(
        zip("abk", [", ".join(texts)] if instruction.writes_memory else texts, strict=False)
    )

    def fill(match: re.Match[str]) -> str:
        before, after = match.string[: match.start()], match.string[match.end() :]
        stands_alone = before.endswith(("(", ", ")) and after.startswith((")", ","))
        return arguments[match[1]] if stands_alone else _enclosed(arguments[match[1]])

    return re.sub(r"\{(\w)\}", fill, instruction.formula)
