"""Training for a number of environment steps, rather than of generations."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from study import test_key

import tpgjax

# The algorithm is an argument, so those that differ only in rates share compiled code.
init = jax.jit(lambda algo, key: algo.init(key))
step = jax.jit(lambda algo, state: algo.step(state))
champion = jax.jit(lambda algo, state: algo.champion(state))


def generations(algo: tpgjax.Algorithm, seed: int) -> Iterator[tuple[Any, float]]:
    """Yield each generation's state, and the steps taken so far."""
    state, steps = init(algo, jax.random.key(seed)), 0.0
    while True:
        state, info = step(algo, state)
        if state.overflow:
            state = algo.grow(state)
        else:
            steps += float(info.env_steps)
            yield state, steps


def train_within(algo: tpgjax.Algorithm, seed: int, budget: float) -> Any:
    """Return the champion of the last generation that stays within the budget, or of the first."""
    kept = None
    for state, steps in generations(algo, seed):
        if steps > budget:
            break
        kept = state
    return champion(algo, kept or state).trimmed()


def score(policy: Any, episodes: int = 2000) -> float:
    return float(np.mean(tpgjax.evaluate(policy, policy.env, test_key(), episodes)))
