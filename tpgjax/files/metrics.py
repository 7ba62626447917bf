"""`metrics.csv`, which has a row for each seed and generation, however often a run is killed."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from envs_jax import InputError
from tpgjax.files.access import MAX_RECORDED, csv_text, error_context, read_bytes, write_text

_PLACE = ["seed", "generation"]
_TEXT = "features"  # the one column that holds no numbers


class Metrics:
    """Rows are appended as they come, and `tidy` puts them in order."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header: list[str] = []
        self._known: dict[tuple[int, int], list[str]] = {}

    def add(self, seed: int, generation: int, info: Any) -> None:
        row = [str(seed), str(generation), *map(_cell, info)]
        if self._known.get((seed, generation)) == row:  # A resumed run repeats its last rows.
            return
        with error_context(self._path), self._path.open("a", newline="", encoding="utf-8") as file:
            header = [*_PLACE, *info._fields]
            if self._header and self._header != header:
                raise InputError(f"its columns must be {','.join(header)}")
            file.write(csv_text([row] if file.tell() else [header, row]))

    def read(self) -> tuple[list[str], dict[tuple[int, int], list[str]]]:
        """Return the header, and the last whole row of each seed and generation, in order."""
        header: list[str] = []
        rows = {}
        with error_context(self._path):
            content = read_bytes(self._path, MAX_RECORDED) if self._path.exists() else b""
            for number, line in enumerate(io.StringIO(content.decode("utf-8-sig"), None), 1):
                row = [cell.strip() for cell in next(csv.reader([line]))]
                try:
                    if header and any(row):
                        rows[_place_of(row, header)] = row
                    elif any(row):
                        header = _checked_header(row)
                except ValueError as error:
                    if line.endswith("\n"):  # Otherwise a kill has cut it short.
                        raise InputError(f"line {number}: {error}") from None
        return header, dict(sorted(rows.items()))

    def whole_generations(self) -> dict[int, int]:
        """Count the generations of each seed, from the first on, whose rows are surely whole."""
        _, rows = self.read()
        if rows and not self._path.read_bytes().endswith((b"\n", b"\r")):
            rows.popitem()  # It may have been cut inside its last cell.
        counts: dict[int, int] = {}
        for seed, generation in rows:
            if generation == counts.get(seed, 0) + 1:
                counts[seed] = generation
        return counts

    def curves(self, *names: str) -> dict[str, dict[int, list[float]]]:
        """Return each seed's values, for those of the named columns that there are."""
        header, rows = self.read()
        columns = {name: header.index(name) for name in names if name in header and rows}
        curves: dict[str, dict[int, list[float]]] = {name: {} for name in columns}
        for (seed, _), row in rows.items():
            for name, column in columns.items():
                curves[name].setdefault(seed, []).append(float(row[column]))
        return curves

    def tidy(self, lengths: dict[int, int] | None = None) -> None:
        """Sort the rows, keep the last of each, and drop one that a kill cut short.

        Args:
            lengths: The generations of the finished seeds. Before a kill, one may have had more.
        """
        if self._path.exists():
            (self._header, rows), lengths = self.read(), lengths or {}
            self._known = {k: row for k, row in rows.items() if k[1] <= lengths.get(k[0], k[1])}
            write_text(self._path, csv_text(filter(None, [self._header, *self._known.values()])))


def _checked_header(row: list[str]) -> list[str]:
    if row[:2] != _PLACE:
        raise InputError("the header must start with seed,generation")
    return row


def _place_of(row: list[str], header: list[str]) -> tuple[int, int]:
    """Check a row, and return its seed and generation."""
    if len(row) != len(header):
        raise InputError(f"it has {len(row)} cells, but the header has {len(header)}")
    for name, cell in zip(header[2:], row[2:], strict=True):
        if name != _TEXT and 1e39 < abs(float(cell)) < math.inf:
            raise InputError(f"{cell} is too large for a float32")
    return int(row[0]), int(row[1])


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else np.format_float_positional(value, trim="-")
