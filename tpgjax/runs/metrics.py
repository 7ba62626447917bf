"""`metrics.csv`, which has a row for each seed and generation, however often a run is killed."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from envs_jax import InputError
from tpgjax.runs.files import blame, csv_text, write_text


class Metrics:
    """Rows are appended as they come, and `tidy` puts them in order."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[tuple[int, int], list[str]] = {}

    def add(self, seed: int, generation: int, info: Any) -> None:
        row = [str(seed), str(generation), *map(_cell, info)]
        if self._known.get((seed, generation)) == row:  # A resumed run repeats its last rows.
            return
        with blame(self._path), self._path.open("a", newline="", encoding="utf-8") as file:
            header = [["seed", "generation", *info._fields]] * (file.tell() == 0)
            file.write(csv_text([*header, row]))

    def read(self) -> tuple[list[str], dict[tuple[int, int], list[str]]]:
        """Return the header, and the last whole row of each seed and generation, in order."""
        if not self._path.exists():
            return [], {}
        with blame(self._path):
            text = self._path.read_text(encoding="utf-8-sig")
            header, *rows = [row for row in csv.reader(text.split("\n")[:-1]) if row] or [[]]
            if len(header) == 1 or any(len(row) != len(header) for row in rows):
                raise InputError("its rows have different lengths")
            return header, dict(sorted({(int(row[0]), int(row[1])): row for row in rows}.items()))

    def tidy(self) -> None:
        """Sort the rows, keep the last of each, and drop one that a kill cut short."""
        if self._path.exists():
            header, self._known = self.read()
            write_text(self._path, csv_text(filter(None, [header, *self._known.values()])))


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else np.format_float_positional(value, trim="-")
