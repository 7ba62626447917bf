"""Numbers and tables, for the terminal and the manual alike."""

from collections.abc import Sequence
from typing import Any


def score(value: Any) -> str:
    """Write a return with enough decimals for a small one."""
    return f"{value:.2f}" if abs(value) >= 10 else f"{value:.3f}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table whose first row is its head."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width for width in widths[:-1]] + ["-------"]
    lines = [rows[0], rule, *rows[1:]]
    return "\n".join(" | ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in lines)
