"""The training loop on the host."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import MOST_GENERATIONS, Algorithm
from tpgjax.chance import seed_key
from tpgjax.heads.policy import Policy

# The algorithm is an argument, so runs that differ only in traced settings share compiled code.
_init = jax.jit(lambda algo, key: algo.init(key))
_step = jax.jit(lambda algo, state: algo.step(state), donate_argnums=1)
_grow = jax.jit(lambda algo, state: algo.grow(state))
_champion = jax.jit(lambda algo, state: algo.champion(state))


class Result(NamedTuple):
    """What `train` returns."""

    policy: Policy
    state: Any
    history: Any  # the algorithm's diagnostics, each as an array over the generations
    train_seconds: float  # all but compilation
    compile_seconds: float


def train(
    algo: Algorithm,
    generations: int | None = None,
    seed: int = 0,
    *,
    callback: Callable[[int, Any], object] | None = None,
) -> Result:
    """Run an algorithm from a seed, growing its pools as needed, and return its champion.

    Args:
        generations: How many to run; by default, the algorithm's own setting.
        callback: Called after each generation with its number, from 1, and its diagnostics.
    """
    generations = algo.generations if generations is None else generations
    generations = check_number("generations", generations, int, 1, MOST_GENERATIONS)
    key = seed_key(seed)
    compile_seconds = 0.0

    def compiled(function: Any, argument: Any) -> Any:
        nonlocal compile_seconds
        start = time.perf_counter()
        executable = function.lower(algo, argument).compile()
        compile_seconds += time.perf_counter() - start
        return executable

    start = time.perf_counter()
    state = compiled(_init, key)(algo, key)
    step = compiled(_step, state)
    infos: list[Any] = []
    while len(infos) < generations:
        state, info = step(algo, state)
        if state.overflow:
            state = compiled(_grow, state)(algo, state)
            step = compiled(_step, state)
            continue
        infos.append(jax.tree.map(lambda value: np.asarray(value)[()], info))
        if callback is not None:
            callback(len(infos), infos[-1])
    policy = compiled(_champion, state)(algo, state)
    policy = policy._replace(env=algo.env, graph=policy.graph.trimmed())
    train_seconds = time.perf_counter() - start - compile_seconds
    history = jax.tree.map(lambda *values: np.stack(values), *infos)
    return Result(policy, state, history, train_seconds, compile_seconds)
