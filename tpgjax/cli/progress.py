"""Progress on standard error: a live bar in a terminal, and occasional lines in a log."""

import datetime
import math
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from tpgjax.backend.devices import describe_device
from tpgjax.backend.hosts import is_first_host
from tpgjax.export.text import score
from tpgjax.files.folder import BY_REQUEST, RunFolder, score_name
from tpgjax.training.experiment import Experiment
from tpgjax.training.run import Run

_SECONDS_BETWEEN_LINES = 10
_ENDINGS = {"target": "; it reached the target", BY_REQUEST: "; it was finished early"}


def _count(number: float) -> str:
    if number >= 1e6:
        return f"{number / 1e6:.1f} M"
    return f"{number / 1e3:.1f} k" if number >= 1e3 else f"{number:.0f}"


def _pace(run: Run, runs_left: float) -> str:
    """Give the steps, their rate, and the time left if all runs are like this one."""
    algo, seconds = run.stage.whole, run.seconds[0]
    text = f"{_count(run.steps)} steps, {_count(run.steps / max(seconds, 1e-9))} a second"
    is_lifted = algo.iterations == algo.settings()[algo.length_name].high
    if is_lifted and not (algo.steps or algo.seconds):  # Nothing says when a target is reached.
        return text
    left = datetime.timedelta(seconds=round(max(runs_left, 0) * seconds / run.progress))
    return f"{text}, {'at most ' * (algo.target < math.inf)}{left} left"


def train_with_progress(experiment: Experiment, checkpoint_seconds: float | None) -> None:
    """Train what is left, show how far all runs are, and leave a line for each run."""
    algo, work, sweep = experiment.points[0].config.algo, experiment.unfinished, experiment.sweep
    console = Console(
        stderr=True, highlight=False, markup=False, soft_wrap=True, quiet=not is_first_host()
    )
    what = f"{len(work)} runs of a sweep" if sweep else f"{algo.name} on {algo.env.name}"
    console.print(f"Training {what} ({describe_device()})" if work else "Nothing is left to train.")
    text = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    columns = BarColumn(20), TimeElapsedColumn(), text
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
    task = bar.add_task("compiling", total=len(work))
    last_line, features = time.monotonic(), {}
    done: dict[tuple[RunFolder, int], float] = {}  # the share of each run

    def say(line: str) -> None:
        nonlocal last_line
        console.print(line)
        last_line = time.monotonic()

    def name(point: RunFolder, seed: int) -> str:
        return f"{point.path.name}, seed {seed}" if sweep else f"seed {seed}"

    def advance(point: RunFolder, seed: int, share: float) -> None:
        bar.advance(task, share - done.get((point, seed), 0))
        done[point, seed] = share

    def on_generation(point: RunFolder, run: Run, info: Any) -> None:
        seed = run.seed
        advance(point, seed, run.progress)
        status = f"{name(point, seed)}, generation {len(run.history)}: "
        status += f"best {score(info.best)}, median {score(info.median)}"
        if run.best_validated is not None:
            status += f", best validated {score(run.best_validated)}"
        status += f"; {_pace(run, len(work) - bar.tasks[0].completed)}"
        if found := getattr(info, "features", ""):
            features[point, seed], status = found, f"{status}; {found}"
        bar.update(task, description=status)
        if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            say(status)

    def on_run(point: RunFolder, run: dict[str, Any]) -> None:
        advance(point, run["seed"], 1)
        say(
            f"{name(point, run['seed'])}: {score_name([run])} {score(run['test_mean'])}; "
            f"{_count(run['env_steps'])} steps in {run['train_seconds']:.2f} s, "
            f"compiled in {run['compile_seconds']:.1f} s{_ENDINGS.get(run['ended_by'], '')}"
        )
        if found := features.pop((point, run["seed"]), ""):
            say(f"  last champion: {found}")

    with bar:
        experiment.train(on_generation, on_run, checkpoint_seconds)
