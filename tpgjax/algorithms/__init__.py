"""The algorithms, each wiring the pure parts into `init`, `step` and `champion`."""

from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.algorithms.tpg import TPG

ALGORITHMS: dict[str, type[Algorithm]] = {algorithm.name: algorithm for algorithm in [TPG]}
