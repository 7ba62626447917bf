"""What a folder says of a run or a sweep, finished or not. Reading it imports nothing."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tpgjax.files.access import error_context
from tpgjax.files.config import read_config, runs_of
from tpgjax.files.folder import CONFIG_FILE, METRICS_FILE, read_summary
from tpgjax.files.metrics import Metrics
from tpgjax.files.sweep import Sweep, find_points


class Record(NamedTuple):
    """One run folder."""

    path: Path
    settings: dict[str, Any]  # as they are written, and not checked
    seeds: int  # how many are planned
    runs: dict[int, dict[str, Any]]  # the summary's entry for each tested seed

    @staticmethod
    def read(path: Path) -> "Record":
        settings = read_config(path / CONFIG_FILE)
        with error_context(path / CONFIG_FILE):
            seeds = runs_of(settings)
        return Record(path, settings, seeds, read_summary(path))

    @property
    def scores(self) -> dict[int, float]:
        return {seed: run["test_mean"] for seed, run in self.runs.items()}

    def last(self, name: str) -> dict[int, float]:
        """Return each seed's latest value of a metric."""
        header, rows = Metrics(self.path / METRICS_FILE).read()
        return {
            seed: float(row[header.index(name)])
            for (seed, _), row in rows.items()
            if name in header
        }

    def curves(self, *names: str) -> dict[str, list[np.ndarray]]:
        """Return each seed's values so far, for those of the named metrics that there are."""
        return Metrics(self.path / METRICS_FILE).curves(names)


def read_records(path: Path) -> tuple[list[Record], Sweep | None]:
    """Return the record of each point, and the sweep. A plain run is its own only point."""
    paths, sweep, _ = find_points(path)
    return [*map(Record.read, paths)], sweep
