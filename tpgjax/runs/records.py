"""What a folder says of a run or a sweep, finished or not. Reading it imports nothing."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_jax import InputError
from envs_jax.settings import check_number
from tpgjax.runs.config import MOST_RUNS, read_config
from tpgjax.runs.files import blame
from tpgjax.runs.folder import CONFIG_FILE, SWEEP_FILE, read_summary
from tpgjax.runs.metrics import Metrics
from tpgjax.runs.sweep import Sweep


class Record(NamedTuple):
    """One run folder."""

    path: Path
    settings: dict[str, Any]  # as they are written, and not checked
    seeds: int  # how many are planned
    runs: dict[int, dict[str, Any]]  # the summary's entry for each tested seed

    @staticmethod
    def read(path: Path) -> "Record":
        settings = read_config(path / CONFIG_FILE)
        with blame(path / CONFIG_FILE):
            seeds = check_number("runs", settings.get("runs", 1), int, 1, MOST_RUNS)
        return Record(path, settings, seeds, dict(sorted(read_summary(path).items())))

    @property
    def scores(self) -> dict[int, float]:
        return {seed: run["test_mean"] for seed, run in self.runs.items()}

    def curves(self, *names: str) -> dict[str, list[np.ndarray]]:
        """Return each seed's values so far, for those of the named metrics that there are."""
        header, rows = Metrics(path := self.path / "metrics.csv").read()
        seeds = [list(own) for _, own in itertools.groupby(rows.values(), lambda row: row[0])]
        columns = {name: header.index(name) for name in names if name in header and rows}
        with blame(path):
            return {
                name: [np.array([float(row[i]) for row in own]) for own in seeds]
                for name, i in columns.items()
            }


def read_records(path: Path) -> tuple[list[Record], Sweep | None]:
    """Return the record of each point, and the sweep. A plain run is its own only point."""
    if (path / SWEEP_FILE).exists():
        sweep, _ = Sweep.read(path / SWEEP_FILE)
        return [*map(Record.read, sweep.paths(path))], sweep
    if not (path / CONFIG_FILE).exists():
        raise InputError(f"{path} holds no run: it has no {CONFIG_FILE} or {SWEEP_FILE}")
    return [Record.read(path)], None
