"""The algorithms, each wiring the pure parts into `init`, `step` and `champion`."""

from envs_jax import Discrete, Environment
from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.algorithms.alternating import TPGAlternating
from tpgjax.algorithms.feature_discovery import FeatureDiscovery
from tpgjax.algorithms.precursors import SBB, BidGP, LinearGP
from tpgjax.algorithms.reinforce import TPGReinforce
from tpgjax.algorithms.sarsa import Sarsa, TabularSarsa
from tpgjax.algorithms.tpg import TPG, TPGActionPrograms, TPGMemory

_ALL: list[type[Algorithm]] = [
    TPG,
    TPGActionPrograms,
    TPGMemory,
    TPGReinforce,
    TPGAlternating,
    SBB,
    LinearGP,
    BidGP,
    FeatureDiscovery,
    Sarsa,
    TabularSarsa,
]
ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}


def best_for(env: Environment) -> type[Algorithm]:
    """Return the algorithm to use when none is named.

    >>> import envs_jax
    >>> best_for(envs_jax.make("pendulum")).name
    'tpg-action-programs'
    """
    if not isinstance(env.action_space, Discrete):
        return TPGActionPrograms
    return FeatureDiscovery if env.components.points else TPG
