"""Numbers and tables, for the terminal and the manual alike."""

from collections.abc import Sequence
from typing import Any


def score(value: Any) -> str:
    """Write a return with enough decimals for a small one."""
    return f"{value:.2f}" if abs(value) >= 10 else f"{value:.3f}"


def count(number: Any, noun: str) -> str:
    return f"{number} {noun}{'s' * int(number != 1)}"


def percent(share: float) -> str:
    """Write a share so that a rare thing shows neither as never nor as always."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def printable(text: str, longest: int | None = None) -> str:
    """Return a name on one line, with escapes for control characters, and perhaps cut short."""
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return text if longest is None or len(text) <= longest else text[: longest - 1] + "…"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table whose first row is its head."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width for width in widths[:-1]] + ["-------"]
    lines = [rows[0], rule, *rows[1:]]
    return "\n".join(" | ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in lines)
