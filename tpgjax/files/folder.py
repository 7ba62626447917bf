"""The folder of a run: its config, metrics, policies and summary."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic

from envs_jax import InputError
from envs_jax.own_code.digests import digest
from envs_jax.settings import LARGEST
from tpgjax.backend.random import MAX_SEED
from tpgjax.files.access import List, check_version, error_context, read_object, write_text
from tpgjax.files.config import BASE_FILE, START_FILE, Config, read_config, runs_of
from tpgjax.files.identity import LENGTHS, Identity
from tpgjax.files.metrics import Metrics
from tpgjax.files.policy_file import save_policy
from tpgjax.files.policy_format import MAX_MEGABYTES

VERSION = 1
CONFIG_FILE, SWEEP_FILE, CHECKPOINTS = "config.toml", "sweep.toml", "checkpoints"
METRICS_FILE, SUMMARY_FILE, IDENTITY_FILE = "metrics.csv", "summary.json", "identity.json"
_CONTENTS = CONFIG_FILE, SWEEP_FILE, BASE_FILE, METRICS_FILE, SUMMARY_FILE, "seed-*", "results.csv"
TRAINING_SAMPLES = "training samples"
BY_REQUEST = "request"  # A run that was finished early has ended by this.
_TIMES = "train_seconds", "compile_seconds"


def to_json(content: Any, indent: int | None = None) -> str:
    """Return standard JSON, in which a score that is not finite is null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=indent)


def new_folder(name: str) -> Path:
    """Make the first free one of runs/NAME-1, runs/NAME-2..."""
    name = re.sub(r"[^\w-]+", "-", name)
    with error_context(parent := Path("runs")):
        parent.mkdir(exist_ok=True)
        for number in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                (path := parent / f"{name}-{number}").mkdir()
                break
    return path


def refuse_used(path: Path) -> None:
    """Raise if a folder already holds a run or a sweep."""
    if any(
        any(path.glob(pattern)) for pattern in (*_CONTENTS, START_FILE, f"point-*/{METRICS_FILE}")
    ):
        raise InputError(
            f"{path}: already holds a run; choose another folder, or `tpgjax resume` it"
        )


def read_summary(folder: Path) -> dict[int, dict[str, Any]]:
    """Return the entry of each seed that has been tested, in order."""
    if not (path := folder / SUMMARY_FILE).exists():
        return {}
    with error_context(path):
        content = read_object(path)
        check_version(content.get("version"), VERSION)
        _Summary.model_validate(content)
        runs = {run["seed"]: run for run in content["runs"]}
        if len(runs) < len(content["runs"]):
            raise InputError("a seed appears twice")
    for run in runs.values():
        run.setdefault("generations", 0)
        for mean in run.keys() & {"test_mean", "validation_mean"}:
            run[mean] = -np.inf if run[mean] is None else float(run[mean])
    return dict(sorted(runs.items()))


def policy_path(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}" / "policy.json"


def policy_digest(path: Path) -> str:
    """Return a digest of what a policy file says, whatever its layout."""
    with error_context(path):
        return digest(json.dumps(read_object(path, MAX_MEGABYTES)))


def score_name(runs: Iterable[dict[str, Any]]) -> str:
    """Return what the `test_mean` of these entries really is."""
    is_training = any(run.get("tested_on") == TRAINING_SAMPLES for run in runs)
    return "training accuracy" if is_training else "test mean"


class Record(NamedTuple):
    """What a run folder says, finished or not. Reading it imports no module that it names."""

    path: Path
    settings: dict[str, Any]  # as they are written, and not checked
    seeds: int  # how many are planned
    runs: dict[int, dict[str, Any]]  # the summary's entry for each tested seed
    metrics: Metrics

    @staticmethod
    def read(path: Path) -> "Record":
        settings = read_config(path / CONFIG_FILE)
        with error_context(path / CONFIG_FILE):
            seeds = runs_of(settings)
        return Record(path, settings, seeds, read_summary(path), Metrics(path / METRICS_FILE))

    @property
    def scores(self) -> dict[int, float]:
        return {seed: run["test_mean"] for seed, run in self.runs.items()}


class RunFolder:
    """The seeds of one config. It records each generation and each seed as soon as it is done."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path, self.config = path, config
        self.metrics = Metrics(path / METRICS_FILE)
        self.runs: dict[int, dict[str, Any]] = {}  # the summary's entry for each tested seed
        self._unwritten = 0

    def write_config(self) -> None:
        if self.config.base:
            save_policy(self.config.base, self.path / BASE_FILE)
        algo = self.config.algo
        if algo.start:
            save_policy(algo.start, self.path / START_FILE)
        lengths = {name: value for name, value in algo.values().items() if name in LENGTHS}
        write_text(self.path / CONFIG_FILE, self.config.toml())
        identity = Identity.of(algo)._asdict() | {"seed": self.config.seeds.start, **lengths}
        write_text(self.path / IDENTITY_FILE, to_json(identity, indent=2) + "\n")

    def forget(self, seed: int) -> None:
        """Count a seed as unfinished, so that its files are written again."""
        del self.runs[seed]
        self._unwritten += 1

    @property
    def finished(self) -> dict[int, dict[str, Any]]:
        """The summary's entry for each seed that has ended, under the limits that now hold."""
        config = self.config
        return {
            seed: run
            for seed, run in sorted(self.runs.items())
            if seed in config.seeds
            and (run["generations"] == config.iterations or run.get("limits") == config.limits)
        }

    def policy_path(self, seed: int) -> Path:
        return policy_path(self.path, seed)

    def record_run(self, entry: dict[str, Any]) -> None:
        """Add a seed's entry to the summary."""
        self.runs[entry["seed"]] = entry
        # Writing all entries after each of thousands of seeds would take quadratic time.
        self._unwritten += 1
        if 32 * self._unwritten > len(self.runs):
            self._write_summary()

    def tidy(self) -> None:
        """Bring the summary up to date, and put the metrics in order."""
        if self._unwritten:
            self._write_summary()
        self.metrics.tidy({seed: run["generations"] for seed, run in self.finished.items()})

    def _write_summary(self) -> None:
        runs = [run for _, run in sorted(self.runs.items())]
        times = {key: sum(run[key] for run in runs) for key in _TIMES}
        summary = {"version": VERSION, "runs": runs, **times}
        write_text(self.path / SUMMARY_FILE, to_json(summary, indent=2) + "\n")
        self._unwritten = 0


_Score = Annotated[float, pydantic.Field(ge=-LARGEST, le=LARGEST, allow_inf_nan=False)] | None
_Count = Annotated[int, pydantic.Field(ge=0, lt=2**63)]
_Seconds = Annotated[float, pydantic.Field(ge=0, le=LARGEST)]


class _Entry(pydantic.BaseModel, strict=True):
    seed: int = pydantic.Field(ge=0, le=MAX_SEED)
    test_mean: _Score
    test_std: _Score = None
    test_min: _Score = None
    test_max: _Score = None
    validation_mean: _Score = None
    generations: _Count = 0
    env_steps: _Count
    train_seconds: _Seconds
    compile_seconds: _Seconds


class _Summary(pydantic.BaseModel):
    runs: List[_Entry]
