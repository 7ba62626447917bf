"""Learning curves, test scores, and settings compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from envs_jax import InputError
from tpgjax.export.text import printable
from tpgjax.report.figures import INK, PLAIN, add_legend, colour, name_axes, new_plot
from tpgjax.report.ranking import interval

_MAX_POINTS = 400  # of a curve
_MAX_DOTS = 60


def plot_curves(curves: Mapping[str, Sequence[ArrayLike]], unit: str = "mean return") -> Figure:
    """Plot the median of some runs in each generation, in a band from their 10th to 90th centile.

    Args:
        curves: For each name, the values of each run, such as `[result.history.best]`. Runs may
            differ in length. Values that are not finite are left out.

    >>> import tpgjax
    >>> tpgjax.plot_curves({"tpg": [[20, 150, 500], [30, 400, 500]]})
    <Figure size 540x330 with 1 Axes>
    """
    figure, axes = new_plot()
    lines = {}
    for i, (name, runs) in enumerate(curves.items()):
        generations, (low, median, high) = _centiles(name, runs)
        axes.fill_between(generations, low, high, color=colour(i), alpha=0.14, linewidth=0)
        marker = "o" * (len(generations) == 1)
        (lines[name],) = axes.plot(generations, median, color=colour(i), lw=1.8, marker=marker)
    name_axes(axes, "generation", unit)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1))
    add_legend(figure, lines, columns=3)
    return figure


def _centiles(name: str, runs: Sequence[ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    rows = [np.asarray(run, float) for run in runs]
    if not rows or any(row.ndim != 1 for row in rows):
        raise InputError(f"the curve {name!r:.100} needs a list of runs, each a list of values")
    longest = max(map(len, rows))
    shown = np.linspace(0, longest - 1, min(longest, _MAX_POINTS)).round().astype(int)
    table = np.array([np.append(row, np.nan)[np.minimum(shown, len(row))] for row in rows])
    table[~np.isfinite(table)] = np.nan
    known = ~np.isnan(table).all(0)
    centiles = np.full((3, len(shown)), np.nan)
    centiles[:, known] = np.nanpercentile(table[:, known], [10, 50, 90], axis=0)
    return shown + 1, centiles


def plot_scores(scores: Mapping[int, float], name: str = "test mean") -> Figure:
    """Plot each seed's test mean, or a histogram of many. Those not finite are left out.

    >>> import tpgjax
    >>> tpgjax.plot_scores({0: 500.0, 1: 487.5, 2: 499.1})
    <Figure size 540x330 with 1 Axes>
    """
    finite = {seed: score for seed, score in scores.items() if np.isfinite(score)}
    values = list(finite.values())
    figure, axes = new_plot()
    if len(finite) > _MAX_DOTS:
        axes.hist(values, 30, color=colour(0), rwidth=0.9)
        name_axes(axes, name, "seeds")
        return figure
    axes.plot(list(finite), values, "o", color=colour(0), clip_on=False)
    if len(values) > 1:
        mean = axes.axhline(float(np.mean(values)), color=colour(1), lw=1.2)
        band = axes.axhspan(*interval(values), color=colour(1), alpha=0.14, linewidth=0)
        add_legend(figure, {"mean of the seeds": mean, "its 95% interval": band}, columns=2)
    name_axes(axes, "seed", name)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.ticklabel_format(useOffset=False, style="plain")
    return figure


def plot_sweep(scores: Mapping[str, Sequence[float]], name: str = "test mean") -> Figure:
    """Compare named settings by their seeds' test means, with Student's 95% interval of each.

    >>> import tpgjax
    >>> tpgjax.plot_sweep({"small": [480, 500, 491], "large": [500, 500, 498]})
    <Figure size 1140x170 with 1 Axes>
    """
    figure, axes = new_plot(11.4, 1.1 + 0.3 * len(scores), grid="x")
    handles: dict[str, Any] = {}
    for row, each in enumerate(scores.values()):
        if len(each) == 0:
            continue
        seeds = np.sort(each)[np.linspace(0, len(each) - 1, min(len(each), _MAX_DOTS), dtype=int)]
        (handles["seeds"],) = axes.plot(seeds, [row] * len(seeds), "|", color=colour(1), ms=11)
        (handles["95% interval"],) = axes.plot(interval(each), [row, row], color=colour(0), lw=2)
        (handles["mean"],) = axes.plot(np.mean(each), row, "o", color=colour(0))
    names = [printable(label, 70) for label in scores]
    axes.set_yticks(range(len(names)), names, color=INK, **PLAIN)
    axes.set_ylim(len(names) - 0.4, -0.6)
    name_axes(axes, name)
    add_legend(figure, handles, columns=3)
    return figure
