"""Progress on standard error: a live bar in a terminal, and occasional lines in a log."""

import time
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from tpgjax.report.text import score

_SECONDS_BETWEEN_LINES = 10


class Display:
    """Counts the generations of all runs, and leaves a line for each run."""

    def __init__(self, title: str, generations: int, quiet: bool) -> None:
        self._console = Console(
            stderr=True, highlight=False, markup=False, soft_wrap=True, quiet=quiet
        )
        self._console.print(title)
        status = TextColumn(
            "{task.description}", markup=False, table_column=Column(overflow="fold")
        )
        self._bar = Progress(
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            status,
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("compiling", total=generations)
        self._last_line = time.monotonic()
        self._features: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.stop()

    def update(self, name: str, generation: int, info: Any) -> None:
        status = (
            f"{name}, generation {generation}: best {score(info.best)}, median {score(info.median)}"
        )
        if features := getattr(info, "features", ""):
            self._features[name], status = features, f"{status}; {features}"
        self._bar.update(self._task, advance=1, description=status)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._line(status)

    def finish(self, name: str, run: dict[str, Any]) -> None:
        self._line(
            f"{name}: test mean {score(run['test_mean'])}; "
            f"{run['env_steps'] / 1e6:.1f} M steps in {run['train_seconds']:.2f} s, "
            f"compiled in {run['compile_seconds']:.1f} s"
        )
        if name in self._features:
            self._line(f"  last champion: {self._features.pop(name)}")

    def _line(self, text: str) -> None:
        self._console.print(text)
        self._last_line = time.monotonic()
