"""Progress on standard error: a live bar in a terminal, and occasional lines in a log."""

import time
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

_SECONDS_BETWEEN_LINES = 10


def score(value: float) -> str:
    """Write a return with enough decimals for a small one."""
    return f"{value:.2f}" if abs(value) >= 10 else f"{value:.3f}"


class Display:
    """Shows one seed at a time, and leaves a line for each."""

    def __init__(self, title: str, generations: int) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._console.print(title)
        columns = (
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[status]}", markup=False, table_column=Column(overflow="fold")),
        )
        self._bar = Progress(
            TextColumn("{task.description}"),
            *columns,
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("", total=generations, status="")
        self._last_line, self._features = time.monotonic(), ""

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.stop()

    def begin(self, seed: int) -> None:
        self._bar.reset(self._task, description=f"seed {seed}", status="compiling")

    def update(self, generation: int, info: Any) -> None:
        status = f"best {score(info.best)}, median {score(info.median)}"
        self._features = getattr(info, "features", "")
        status += f"; {self._features}" if self._features else ""
        self._bar.update(self._task, completed=generation, status=status)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._line(f"{self._bar.tasks[0].description}, generation {generation}: {status}")

    def finish(self, run: dict[str, Any]) -> None:
        self._line(
            f"seed {run['seed']}: test mean {score(run['test_mean'])}; "
            f"{run['env_steps'] / 1e6:.1f} M steps in {run['train_seconds']:.2f} s, "
            f"compiled in {run['compile_seconds']:.1f} s"
        )
        if self._features:
            self._line(f"  last champion: {self._features}")

    def _line(self, text: str) -> None:
        self._console.print(text)
        self._last_line = time.monotonic()
