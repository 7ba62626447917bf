"""A run or a sweep in its folder: starting it, resuming it, and recording what it gives."""

import contextlib
import dataclasses
import functools
import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envs_jax import Classification, InputError
from tpgjax.algorithms.algorithm import LIMITS
from tpgjax.algorithms.result import Result
from tpgjax.backend.hosts import is_first_host, on_first_host
from tpgjax.evaluation.faults import Verdict, announce, verdict
from tpgjax.evaluation.scoring import score_on_test, score_on_validation
from tpgjax.files.access import claimed
from tpgjax.files.checkpoints import Checkpoints
from tpgjax.files.config import Config
from tpgjax.files.folder import (
    BY_REQUEST,
    CHECKPOINTS,
    SWEEP_FILE,
    TRAINING_SAMPLES,
    RunFolder,
    new_folder,
    policy_digest,
    refuse_used,
)
from tpgjax.files.identity import LENGTHS
from tpgjax.files.policy_file import save_policy
from tpgjax.files.reopening import refuse_others, reopen
from tpgjax.files.stages import swept_limits
from tpgjax.files.sweep import Sweep, find_points
from tpgjax.training.run import Run
from tpgjax.training.signals import held_signals
from tpgjax.training.trainer import Trainer, save_best_so_far


@dataclasses.dataclass
class Experiment:
    """A folder that this process has claimed. A plain run is its own only point."""

    path: Path
    points: list[RunFolder]
    sweep: Sweep | None
    verdicts: dict[str, Verdict] = dataclasses.field(default_factory=dict)  # by a seed's folder
    finishes: bool = False  # Each run ends where its checkpoint is.
    rescued: list[Path] = dataclasses.field(default_factory=list)  # stopped runs' best policies

    @property
    def unfinished(self) -> list[tuple[RunFolder, int]]:
        pairs = [(point, point.finished) for point in self.points]
        return [(p, seed) for p, done in pairs for seed in p.config.seeds if seed not in done]

    def train(
        self,
        on_generation: Callable[[RunFolder, Run, Any], None],
        on_run: Callable[[RunFolder, dict[str, Any]], None],
        checkpoint_seconds: float | None,
    ) -> None:
        """Train whatever is not finished. Only the first process records and reports."""
        work = self.unfinished
        failures: list[InputError] = []

        def report(run: Run, info: Any, champion: object) -> None:
            if is_first_host() and not failures:
                point, seed = work[run.index]
                try:
                    point.metrics.add(seed, len(run.history), info)
                except InputError as error:  # Stop where all hosts can, or the others would wait.
                    failures.append(error)
                    signals.append(signal.SIGTERM)
                on_generation(point, run, info)

        def keep(run: Run, policy: Any) -> None:
            point, seed = work[run.index]
            path = point.policy_path(seed)
            if seed in point.runs:  # Its policy has been tested.
                path = path.with_name("best-so-far.json")
            self.rescued += [path] * save_best_so_far(policy, path)

        def record(point: RunFolder, seed: int, result: Result) -> None:
            entry = _save_and_test(point, seed, result)
            explores, fails_test = point.config.algo.explores, entry["test_mean"] == -np.inf
            if found := verdict(result.policy, result.history.best, explores, fails_test):
                self.verdicts[str(point.policy_path(seed).parent)] = found
            point.record_run(entry)
            on_run(point, entry)

        runs = Run.each([point.config.algo for point, _ in work], [seed for _, seed in work])
        checkpoints = Checkpoints(self.path / CHECKPOINTS, checkpoint_seconds)
        swept = swept_limits([point.config.algo for point in self.points])
        for run in runs if self.finishes else ():
            run.stop = BY_REQUEST
        with held_signals() as signals:
            trainer = Trainer(report, checkpoints, signals, False, keep, swept, is_watched=True)
            try:
                for index, result in trainer.train(runs):
                    on_first_host(functools.partial(record, *work[index], result))
            finally:
                if failures:
                    raise failures[0]
                if is_first_host():
                    self._tidy()

    def check_scores(self) -> None:
        """Say why any run that was just trained scored −∞. It is an error if all are useless."""
        announce(self.verdicts, sum(len(point.config.seeds) for point in self.points))

    def _write_configs(self) -> None:
        for point in self.points:
            point.write_config()

    def _tidy(self) -> None:
        for point in self.points:
            point.tidy()
        if self.sweep:
            self.sweep.write_results(self.path, self.points)


def _save_and_test(point: RunFolder, seed: int, result: Result) -> dict[str, Any]:
    """Save and test a seed's champion. Returns its entry for the summary."""
    policy, path = result.policy, point.policy_path(seed)
    save_policy(policy, path)
    scores = score_on_test(policy, seed, point.config.test_episodes)
    entry = {
        "seed": seed,
        **{f"test_{name}": value for name, value in scores.items()},
        "generations": len(result.history.best),
        "env_steps": result.env_steps,
        "ended_by": result.ended_by,
        "limits": point.config.limits,
        "train_seconds": result.train_seconds,
        "compile_seconds": result.compile_seconds,
        "policy_digest": policy_digest(path),
    }
    if isinstance(policy.env, Classification):
        entry["tested_on"] = TRAINING_SAMPLES
    if len(point.config.seeds) > 1:
        entry["validation_mean"] = score_on_validation(policy)
    return entry


@contextlib.contextmanager
def started(
    configs: Sequence[Config], sweep: Sweep | None, path: Path | None
) -> Iterator[Experiment]:
    """Claim a new folder, by default in runs/, and write down what is to be trained."""
    name = "sweep" if sweep else configs[0].algo.env.name
    path = path or on_first_host(lambda: new_folder(name)) or Path("runs")
    with claimed(path):
        on_first_host(lambda: refuse_used(path))
        points = list(map(RunFolder, sweep.paths(path) if sweep else [path], configs))
        experiment = Experiment(path, points, sweep)
        on_first_host(experiment._write_configs)
        if sweep:  # last, since it marks the folder as one to resume
            on_first_host(lambda: sweep.write(path, {}))
        yield experiment


@contextlib.contextmanager
def resumed(path: Path, changes: dict[str, Any], finishes: bool = False) -> Iterator[Experiment]:
    """Claim a folder that holds a run or a sweep, perhaps to raise its limits or to end it."""
    find_points(path)  # before the claim, which would make the folder
    if path.name.startswith("point-") and (path.parent / SWEEP_FILE).exists():
        raise InputError(f"{path} is part of a sweep; resume {path.parent}")
    with claimed(path):
        paths, sweep, given = find_points(path)
        if sweep and (swept := changes.keys() & sweep.grid):
            raise InputError(f"{min(swept)} is in the grid, so it cannot be changed")
        earlier = {name: given[name] for name in LENGTHS if name in given}
        is_first_limit = changes.keys() & LIMITS and not earlier.keys() & LIMITS
        changes = changes if is_first_limit else earlier | changes
        points = [reopen(each, changes) for each in paths]
        experiment = Experiment(path, points, sweep, finishes=finishes)
        for point in () if finishes else points:
            for run in point.finished.values():
                if run.get("ended_by") == BY_REQUEST:  # It goes on, and keeps its entry till then.
                    run.pop("limits", None)
        if sweep:
            sweep.check(path)
        refuse_others(Checkpoints(path / CHECKPOINTS), points)
        on_first_host(lambda: None)  # All have read the folder before it changes.
        if sweep:  # first, so that a kill cannot leave only some points extended
            on_first_host(lambda: sweep.write(path, changes))
        on_first_host(experiment._write_configs)
        on_first_host(experiment._tidy)
        yield experiment
