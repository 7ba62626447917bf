"""The training loop on the host."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.chance import seed_key
from tpgjax.features.groups import FeatureSet
from tpgjax.features.notation import notation

# The algorithm is an argument, so runs that differ only in traced settings share compiled code.
_init = jax.jit(lambda algo, key: algo.init(key))
_step = jax.jit(lambda algo, state: algo.step(state), donate_argnums=1)
_grow = jax.jit(lambda algo, state: algo.grow(state))
_champion = jax.jit(lambda algo, state: algo.champion(state))


def _plain(value: Any) -> Any:
    return np.str_(", ".join(notation(value))) if isinstance(value, FeatureSet) else value[()]


class Result(NamedTuple):
    """What `train` returns."""

    policy: Any
    state: Any
    history: Any  # each field as an array over the generations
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
    if generations is not None:
        algo = algo.replace(generations=generations)
    infos: list[Any] = []

    def report(info: Any) -> None:
        infos.append(type(info)(*map(_plain, jax.device_get(info))))
        if callback is not None:
            callback(len(infos), infos[-1])

    compile_seconds = 0.0

    def compiled(function: Any, *arguments: Any) -> Any:
        nonlocal compile_seconds
        start = time.perf_counter()
        executable = function.lower(*arguments).compile()
        compile_seconds += time.perf_counter() - start
        return executable

    def run(algo: Algorithm) -> tuple[Any, Any]:
        if groundwork := algo.groundwork():
            algo = algo.replace(base=run(groundwork)[0])
        state = compiled(_init, algo, key)(algo, key)
        step, last = compiled(_step, algo, state), len(infos) + algo.steps
        while len(infos) < last:
            state, info = step(algo, state)
            if state.overflow:
                state = compiled(_grow, algo, state)(algo, state)
                step = compiled(_step, algo, state)
            else:
                report(info)
        policy = compiled(_champion, algo, state)(algo, state)
        return policy._replace(env=algo.env).trimmed(), state

    key, start = seed_key(seed), time.perf_counter()
    policy, state = run(algo)
    train_seconds = time.perf_counter() - start - compile_seconds
    history = jax.tree.map(lambda *values: np.stack(values), *infos)
    return Result(policy, state, history, train_seconds, compile_seconds)
