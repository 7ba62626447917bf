"""Progress on standard error: a live bar in a terminal, and occasional lines in a log."""

import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from tpgjax.backend.devices import describe_device
from tpgjax.backend.hosts import is_first_host
from tpgjax.export.text import score
from tpgjax.files.folder import RunFolder, score_name
from tpgjax.training.experiment import Experiment

_SECONDS_BETWEEN_LINES = 10


def train_with_progress(experiment: Experiment, checkpoint_seconds: float | None) -> None:
    """Train what is left, count the generations of all runs, and leave a line for each run."""
    algo, work, sweep = experiment.points[0].config.algo, experiment.unfinished, experiment.sweep
    console = Console(
        stderr=True, highlight=False, markup=False, soft_wrap=True, quiet=not is_first_host()
    )
    what = f"{len(work)} runs of a sweep" if sweep else f"{algo.name} on {algo.env.name}"
    console.print(f"Training {what} ({describe_device()})" if work else "Nothing is left to train.")
    text = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    columns = BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), text
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
    task = bar.add_task("compiling", total=sum(point.config.iterations for point, _ in work))
    last_line, features = time.monotonic(), {}

    def say(line: str) -> None:
        nonlocal last_line
        console.print(line)
        last_line = time.monotonic()

    def name(point: RunFolder, seed: int) -> str:
        return f"{point.path.name}, seed {seed}" if sweep else f"seed {seed}"

    def on_generation(point: RunFolder, seed: int, generation: int, info: Any) -> None:
        status = f"{name(point, seed)}, generation {generation}: "
        status += f"best {score(info.best)}, median {score(info.median)}"
        if found := getattr(info, "features", ""):
            features[point, seed], status = found, f"{status}; {found}"
        bar.update(task, advance=1, description=status)
        if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            say(status)

    def on_run(point: RunFolder, run: dict[str, Any]) -> None:
        say(
            f"{name(point, run['seed'])}: {score_name([run])} {score(run['test_mean'])}; "
            f"{run['env_steps'] / 1e6:.1f} M steps in {run['train_seconds']:.2f} s, "
            f"compiled in {run['compile_seconds']:.1f} s"
        )
        if found := features.pop((point, run["seed"]), ""):
            say(f"  last champion: {found}")

    with bar:
        experiment.train(on_generation, on_run, checkpoint_seconds)
