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

    def tidy(self) -> None:
        """Sort the rows, keep the last of each, and drop one that a kill cut short."""
        if not self._path.exists():
            return
        with blame(self._path):
            text = self._path.read_text(encoding="utf-8-sig")
            lines = [row for row in csv.reader(text.split("\n")[:-1]) if row]
            if any(len(row) != len(lines[0]) or len(row) < 2 for row in lines):
                raise InputError("its rows have different lengths")
            self._known = {(int(row[0]), int(row[1])): row for row in lines[1:]}
        write_text(
            self._path, csv_text(lines[:1] + [row for _, row in sorted(self._known.items())])
        )


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else np.format_float_positional(value, trim="-")
