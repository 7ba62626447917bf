"""A grid of settings times seeds. Each point of the grid gets an ordinary run folder."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from envs_jax import InputError
from envs_jax.settings import check_number, hashable
from tpgjax.files.access import check_version, csv_text, error_context, write_text
from tpgjax.files.config import MAX_RUNS, Config, flatten, read_config, runs_of
from tpgjax.files.folder import CONFIG_FILE, METRICS_FILE, SWEEP_FILE, RunFolder
from tpgjax.files.migrations import VERSION

MAX_POINTS, MAX_KEYS = 10**4, 100
_RESULTS = "seed", "test_mean", "env_steps", "train_seconds"


class Sweep(NamedTuple):
    """The values that each swept setting takes."""

    grid: dict[str, list[Any]]

    @staticmethod
    def read(path: Path) -> tuple["Sweep", dict[str, Any]]:
        """Return a file's grid, and its other settings."""
        given = read_config(path)
        with error_context(path):
            check_version(given.get("version", VERSION), VERSION)
            if not isinstance(grid := given.pop("grid", None), dict) or not grid:
                raise InputError("a sweep needs a table [grid], with lines like roots = [100, 200]")
            grid = flatten(grid)
            check_number("the number of settings in the grid", len(grid), int, 1, MAX_KEYS)
            for key, values in grid.items():
                if key in ("seed", "runs", "base", "start", "version"):
                    raise InputError(f"{key} cannot be in the grid; `runs` counts the seeds")
                if key in given:
                    raise InputError(f"{key!s:.100} is both in the grid and outside it")
                if not isinstance(values, list) or not values:
                    raise InputError(f"in the grid, {key!s:.100} needs a list of values")
                if len(set(hashable(values))) < len(values):
                    raise InputError(f"in the grid, {key!s:.100} has a value twice")
            points = math.prod(map(len, grid.values()))
            check_number("the number of points in the grid", points, int, 1, MAX_POINTS)
            check_number("points × runs", points * runs_of(given), int, 1, MAX_RUNS)
        return Sweep(grid), given

    @property
    def points(self) -> list[dict[str, Any]]:
        products = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in products]

    def configs(self, given: dict[str, Any]) -> list[Config]:
        """Check every point, before any is trained."""
        return [Config.of(given | point) for point in self.points]

    def paths(self, folder: Path) -> list[Path]:
        return [folder / f"point-{i}" for i in range(len(self.points))]

    def check(self, folder: Path) -> None:
        """Refuse a grid that is not that of the folder's points."""
        for path, point in zip(self.paths(folder), self.points, strict=True):
            stored = read_config(path / CONFIG_FILE)
            for key in point.keys() & stored:
                if hashable(point[key]) != hashable(stored[key]):
                    raise InputError(
                        f"{folder / SWEEP_FILE}: {key} is {point[key]!r:.100} for {path.name}, "
                        f"whose {CONFIG_FILE} has {stored[key]!r:.100}"
                    )

    def write(self, folder: Path, lengths: dict[str, Any]) -> None:
        """Write the grid, and the limits to which all points were extended."""
        content = {"version": VERSION, **lengths, "grid": self.grid}
        write_text(folder / SWEEP_FILE, tomli_w.dumps(content))

    def write_results(self, folder: Path, points: Sequence[RunFolder]) -> None:
        """Write one row for each finished run."""
        rows: list[list[Any]] = [["point", *self.grid, *_RESULTS, "policy"]]
        for i, (settings, point) in enumerate(zip(self.points, points, strict=True)):
            for seed, run in point.finished.items():
                policy = point.policy_path(seed).relative_to(folder).as_posix()
                rows.append(
                    [i, *map(setting_text, settings.values()), *map(run.get, _RESULTS), policy]
                )
        write_text(folder / "results.csv", csv_text(rows))


def find_points(folder: Path) -> tuple[list[Path], Sweep | None, dict[str, Any]]:
    """Return a folder's points, its sweep and the sweep's settings. A run is its own only point."""
    if not (file := folder / SWEEP_FILE).exists():
        if not (folder / CONFIG_FILE).exists():
            lack = (
                f"it has no {CONFIG_FILE} or {SWEEP_FILE}" if folder.is_dir() else "no such folder"
            )
            raise InputError(f"{folder} holds no run: {lack}")
        return [folder], None, {}
    sweep, given = Sweep.read(file)
    paths = sweep.paths(folder)
    if (folder / f"point-{len(paths)}" / METRICS_FILE).exists():
        raise InputError(f"{file}: its grid has fewer points than the folder")
    return paths, sweep, given


def setting_text(value: Any) -> str:
    """Write a checked setting on one line."""
    return str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
