"""A run or a sweep as one HTML page that needs no other file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from envs_jax import InputError
from tpgjax.export import text
from tpgjax.files.folder import Record, policy_path, score_name
from tpgjax.files.sweep import Sweep, find_points, setting_text
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import Policy
from tpgjax.report.champion import champion, embedded
from tpgjax.report.ranking import best_first, interval, ranked_rows
from tpgjax.report.score_plots import plot_curves, plot_scores, plot_sweep

_MAX_BARS, _MAX_CURVES = 30, 6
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


def page(
    folder: Path, load: Callable[[Path], Policy | FeaturePolicy], strict: bool
) -> tuple[str, list[str]]:
    """Return the page on a run or a sweep, and notes on what it leaves out.

    Of a sweep, the best point is shown as a run is. A champion that does not `load` gets a note,
    or if `strict` is an error.
    """
    paths, sweep, _ = find_points(folder)
    records = [Record.read(path) for path in paths]
    scores = [[*record.scores.values()] for record in records]
    order, notes = best_first(scores), _progress(records)
    # Before any seed has been tested, there may be curves already.
    record = records[order[0] if order else 0]
    run, shown = _run(record), {}
    if record.runs:
        path = policy_path(record.path, run["best"]["seed"])
        try:
            policy = load(path)
        except InputError as error:
            if strict:
                raise
            notes.append(f"The champion is left out. {str(error).replace(f'{folder}/', '', 1)}")
        else:
            shown = champion(policy, notes) | {"file": path.relative_to(folder).as_posix()}
    html = _TEMPLATES.get_template("page.html").render(
        name=folder.resolve().name,
        sweep=sweep and _sweep(sweep, records, scores),
        run=run,
        champion=shown,
        notes=notes,
    )
    return html, notes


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
    name = score_name(run for record in records for run in record.runs.values())
    order, points = best_first(scores), sweep.points
    head, *rows = ranked_rows(sweep, scores, name)

    def label(i: int) -> str:
        settings = (f"{key} = {setting_text(value)}" for key, value in points[i].items())
        return f"point {i}: {', '.join(settings)}"

    bars = {label(i): scores[i] for i in order[:_MAX_BARS]}
    curves = {i: records[i].metrics.curves("best") for i in order[:_MAX_CURVES]}
    best = {f"point {i}": each["best"] for i, each in curves.items() if each}
    return {
        "points": len(points),
        "label": label(order[0] if order else 0),
        "bars": len(bars),
        "comparison": bars and embedded(plot_sweep(bars, name)),
        "curves": _plotted(best, "best mean return in training"),
        "head": head,
        "rows": rows,
    }


def _run(record: Record) -> dict[str, Any]:
    curves = record.metrics.curves("best", "median", "worst", *_SIZES)
    returns = {name: each for name, each in curves.items() if name not in _SIZES}
    sizes = {name: each for name, each in curves.items() if name in _SIZES}
    scores, runs = record.scores, [*record.runs.values()]
    low, high = interval([*scores.values()])
    best, reason = _featured(record, curves.get("best", {}))
    name = score_name(runs)
    return {
        "settings": {key: setting_text(value) for key, value in record.settings.items()},
        "started": len(returns.get("best", ())),
        "returns": _plotted(returns, "mean return"),
        "sizes": _plotted(sizes, "number"),
        "tested": len(runs),
        "mean": runs and np.mean([*scores.values()]),
        "interval": None if np.isnan(low) else (low, high),
        "scores": len(runs) > 1 and embedded(plot_scores(scores, name)),
        "runs": runs,
        "best": best,
        "reason": reason,
        "score_name": name,
    }


def _plotted(curves: dict[str, dict[int, list[float]]], unit: str) -> str:
    """Return a plot of some curves by name and seed, or nothing if there are none."""
    runs = {name: [*seeds.values()] for name, seeds in curves.items()}
    return embedded(plot_curves(runs, unit)) if runs else ""


def _featured(record: Record, curves: dict[int, list[float]]) -> tuple[dict[str, Any] | None, str]:
    """Return the seed to show, and why. A test score that chose it would flatter it."""
    runs = [*record.runs.values()]
    if all("validation_mean" in run for run in runs):
        best = max(runs, key=lambda run: run["validation_mean"], default=None)
        return best, "it did best of the seeds on validation episodes, which are not the test's"
    if curves.keys() >= record.runs.keys():
        best = max(runs, key=lambda run: curves[run["seed"]][-1])
        return best, "its last generation scored highest"
    return runs[0], "it is the first seed"
