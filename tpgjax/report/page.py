"""A run or a sweep as one HTML page that needs no other file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from tpgjax.features.policy import FeaturePolicy
from tpgjax.heads.policy import Policy
from tpgjax.report import text
from tpgjax.report.champion import champion, embedded
from tpgjax.report.ranking import best_first, interval, ranked_rows
from tpgjax.report.score_plots import plot_curves, plot_scores, plot_sweep
from tpgjax.runs.folder import policy_path
from tpgjax.runs.records import Record, read_records
from tpgjax.runs.sweep import Sweep, setting_text

# Reads a policy file, or says in a note why it cannot.
Loader = Callable[[Path, list[str]], Policy | FeaturePolicy | None]
_MOST_ROWS, _MOST_BARS, _MOST_CURVES = 100, 30, 6
_SIZES = "learners", "teams", "groups"

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tpgjax.report", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    score=text.score, percent=text.percent, counted=text.count, plain=text.printable
)


class Page(NamedTuple):
    html: str
    notes: list[str]  # on what it leaves out


def page(folder: Path, load: Loader) -> Page:
    """Report on a run or a sweep. Of a sweep, the best point is shown as a run is."""
    records, sweep = read_records(folder)
    scores = [[*record.scores.values()] for record in records]
    order, notes = best_first(scores), _progress(records)
    # Before any seed has been tested, there may be curves already.
    record = records[order[0] if order else 0]
    html = _TEMPLATES.get_template("page.html").render(
        name=folder.resolve().name,
        sweep=sweep and _sweep(sweep, records, scores),
        run=_run(record),
        champion=_champion(folder, record, load, notes),
        notes=notes,
    )
    return Page(html, notes)


def _progress(records: Sequence[Record]) -> list[str]:
    runs = [run for record in records for run in record.runs.values()]
    planned, notes = sum(record.seeds for record in records), []
    if len(runs) < planned:
        notes.append(f"Not finished: {len(runs)} of {text.count(planned, 'run')} have been tested.")
    if early := sum(map(_behind, records)):
        notes.append(f"Not finished: {early} of the test scores are from before an extension.")
    if broken := sum(not np.isfinite(run["test_mean"]) for run in runs):
        notes.append(f"The plots leave out {text.count(broken, 'test mean')} of −∞.")
    return notes


def _behind(record: Record) -> int:
    """Count the seeds that were tested after fewer generations than are now planned."""
    stages = ["generations"] * ("base" not in record.settings) + ["rounds"]
    planned = sum(n for stage in stages if isinstance(n := record.settings.get(stage), int))
    return sum(0 < run["generations"] < planned for run in record.runs.values())


def _sweep(sweep: Sweep, records: list[Record], scores: list[list[float]]) -> dict[str, Any]:
    order, points, (head, *rows) = best_first(scores), sweep.points, ranked_rows(sweep, scores)

    def label(i: int) -> str:
        settings = (f"{key} = {setting_text(value)}" for key, value in points[i].items())
        return f"point {i}: {', '.join(settings)}"

    bars = {label(i): scores[i] for i in order[:_MOST_BARS]}
    curves = {i: records[i].curves("best") for i in order[:_MOST_CURVES]}
    best = {f"point {i}": each["best"] for i, each in curves.items() if each}
    return {
        "points": len(points),
        "ranked": len(rows),
        "label": label(order[0] if order else 0),
        "bars": len(bars),
        "comparison": bars and embedded(plot_sweep(bars)),
        "curves": best and embedded(plot_curves(best, "best mean return in training")),
        "head": head,
        "rows": rows[:_MOST_ROWS],
    }


def _run(record: Record) -> dict[str, Any]:
    curves = record.curves("best", "median", "worst", *_SIZES)
    returns = {name: each for name, each in curves.items() if name not in _SIZES}
    sizes = {name: each for name, each in curves.items() if name in _SIZES}
    scores, runs = record.scores, [*record.runs.values()]
    low, high = interval([*scores.values()])
    return {
        "settings": {key: setting_text(value) for key, value in record.settings.items()},
        "started": len(returns.get("best", ())),
        "returns": returns and embedded(plot_curves(returns)),
        "sizes": sizes and embedded(plot_curves(sizes, "number")),
        "tested": len(runs),
        "mean": runs and np.mean([*scores.values()]),
        "interval": None if np.isnan(low) else (low, high),
        "scores": len(runs) > 1 and embedded(plot_scores(scores)),
        "steps": sum(run["env_steps"] for run in runs),
        "seconds": sum(run["train_seconds"] for run in runs),
        "rows": runs[:_MOST_ROWS],
    }


def _champion(
    folder: Path, record: Record, load: Loader, notes: list[str]
) -> dict[str, Any] | None:
    if not (scores := record.scores):
        return None
    seed = max(scores, key=scores.__getitem__)
    policy = load(path := policy_path(record.path, seed), notes)
    choice = {
        "seed": seed,
        "score": scores[seed],
        "ties": [*scores.values()].count(scores[seed]),
        "file": path.relative_to(folder).as_posix(),
    }
    return policy and choice | champion(policy, notes)
