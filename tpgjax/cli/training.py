"""What `train`, `sweep` and `resume` share: where they run, their progress and their results."""

import shlex
import statistics
import sys
from contextlib import AbstractContextManager
from typing import Annotated, NamedTuple

from typer import Exit, Option

from envs_jax import Classification, InputError
from envs_jax.settings import LARGEST, check_number
from tpgjax.cli.progress import Display
from tpgjax.loops import use_schedule
from tpgjax.report.ranking import ranking
from tpgjax.report.text import score
from tpgjax.runs.devices import describe_device
from tpgjax.runs.experiment import Experiment
from tpgjax.runs.files import write_text
from tpgjax.runs.folder import RunFolder
from tpgjax.runs.hosts import is_first_host, join_hosts
from tpgjax.runs.scoring import TEST_EPISODES
from tpgjax.runs.signals import Stopped

Schedule = Annotated[str, Option(help="auto, row-by-row (for CPUs) or lock-step (for GPUs).")]
Seconds = Annotated[float | None, Option(help="Between checkpoints; by default at least 30.")]
Hosts = Annotated[str | None, Option(help="For several processes, each one's host: a,b,c.")]
Port = Annotated[int, Option(help="Where the first of the hosts listens.")]
Process = Annotated[int | None, Option(help="This process's place in --hosts, from 0.")]
PORT = 29400


class Venue(NamedTuple):
    """Where and how an experiment runs. None of this changes its settings."""

    schedule: str
    checkpoint_seconds: float | None
    hosts: str | None
    port: int
    process: int | None

    def enter(self) -> AbstractContextManager[None]:
        """Join the other hosts, before any JAX operation, and use the schedule."""
        check_number("--checkpoint-seconds", self.checkpoint_seconds or 0, float, 0, LARGEST)
        if (self.hosts is None) != (self.process is None):
            raise InputError("--hosts and --process go together")
        if self.hosts is not None and self.process is not None:
            join_hosts(self.hosts.split(","), self.port, self.process)
        return use_schedule(self.schedule)

    def run(self, experiment: Experiment) -> None:
        """Train what is left of an experiment, and print its results."""

        def name(point: RunFolder, seed: int) -> str:
            return f"{point.path.name}, " * bool(experiment.sweep) + f"seed {seed}"

        algo, work = experiment.points[0].config.algo, experiment.unfinished
        what = (
            f"{len(work)} runs of a sweep"
            if experiment.sweep
            else f"{algo.name} on {algo.env.name}"
        )
        title = f"Training {what} ({describe_device()})" if work else "Nothing is left to train."
        steps = sum(point.config.steps for point, _ in work)
        try:
            with Display(title, steps, quiet=not is_first_host()) as display:
                experiment.train(
                    lambda point, seed, *report: display.update(name(point, seed), *report),
                    lambda point, run: display.finish(name(point, run["seed"]), run),
                    self.checkpoint_seconds,
                )
        except Stopped as stop:
            if is_first_host():
                words = ["tpgjax", "resume", str(experiment.path)]
                words += ["--schedule", self.schedule] * (self.schedule != "auto")
                print(f"Stopped. To go on: {shlex.join(words)}", file=sys.stderr)
            raise Exit(128 + stop.number) from None
        if is_first_host():
            _print_results(experiment)


def _print_results(experiment: Experiment) -> None:
    path, points, sweep = experiment
    scores = [[run["test_mean"] for run in point.finished.values()] for point in points]
    if sweep:
        write_text(path / "ranking.md", (ranked := ranking(sweep, scores)) + "\n")
        print(f"{ranked}\nResults: {path / 'results.csv'}")
        return
    mean, seeds = score(statistics.fmean(scores[0])), points[0].config.seeds
    first, last = points[0].policy_path(seeds[0]), points[0].policy_path(seeds[-1])
    if len(seeds) == 1:
        print(f"Test mean: {mean} over {TEST_EPISODES} episodes\nPolicy: {first}")
    else:
        print(f"Test mean: {mean} over {len(seeds)} runs of {TEST_EPISODES} episodes")
        print(f"Policies: {first} to {last}")
    if isinstance(points[0].config.algo.env, Classification):
        print("Those were the training samples. For others: tpgjax eval POLICY --env module:NAME")
