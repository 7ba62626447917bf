"""The points of a sweep, ranked by their mean test score."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from tpgjax.export.text import score
from tpgjax.files.sweep import Sweep, setting_text


def interval(scores: Sequence[float]) -> tuple[float, float]:
    """Return Student's 95% confidence interval of the mean, which is NaN for a single score."""
    if len(scores) < 2 or not np.isfinite(scores).all():
        return np.nan, np.nan
    half = stdtrit(len(scores) - 1, 0.975) * np.std(scores, ddof=1) / np.sqrt(len(scores))
    return np.mean(scores) - half, np.mean(scores) + half


def best_first(scores: Sequence[Sequence[float]]) -> list[int]:
    """Order the points that have any score by their mean."""
    return sorted(
        (i for i, each in enumerate(scores) if len(each)), key=lambda i: -np.mean(scores[i])
    )


def ranked_rows(sweep: Sweep, scores: Sequence[Sequence[float]], name: str) -> list[list[str]]:
    """Return a head and a row for each point, from the score of each point and seed."""
    rows = [["Rank", "Point", *sweep.grid, "Seeds", name.capitalize(), "95% interval"]]
    points = sweep.points
    for rank, i in enumerate(best_first(scores), 1):
        low, high = interval(scores[i])
        settings = map(setting_text, points[i].values())
        span = "none" if np.isnan(low) else f"{score(low)} to {score(high)}"
        rows.append(
            [str(rank), str(i), *settings, str(len(scores[i])), score(np.mean(scores[i])), span]
        )
    return rows
