"""Cutting the lanes of a learner into jobs, and a job into waves that fit a worker's copies."""

import numpy as np

_JOBS, _MIN_LANES, _MAX_LANES = (8, 4, 2), 8, 32


def lanes_per_job(lanes: int) -> int:
    """Share lanes among 8, 4 or 2 cores, as long as each jitted call still serves several.

    The number of workers must not count, since the width of a vector affects rounding.
    """
    jobs = next((jobs for jobs in _JOBS if lanes >= jobs * _MIN_LANES), 1)
    return min(-(-lanes // jobs), _MAX_LANES)


def waves(lanes: np.ndarray, copies: int) -> list[np.ndarray]:
    """Group some lanes to play one wave after another. A lane uses the copy `lane % copies`."""
    return [lanes[lanes // copies == wave] for wave in np.unique(lanes // copies)]
