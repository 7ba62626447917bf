"""Training from Python."""

import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path

import jax

from envs_jax import Environment, InputError
from envs_jax.checks import check_own
from envs_jax.own_code.digests import digest
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import Algorithm, InfoT, PolicyT, StateT
from tpgjax.algorithms.result import Result
from tpgjax.backend.random import MAX_SEED
from tpgjax.evaluation.faults import announce, verdict
from tpgjax.evaluation.workers import use_workers
from tpgjax.files.access import claimed
from tpgjax.files.checkpoints import Checkpoints
from tpgjax.training.signals import held_signals
from tpgjax.training.trainer import Run, Trainer

Folder = str | os.PathLike[str]

_CODE: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def train(
    algo: Algorithm[StateT, InfoT, PolicyT],
    generations: int | None = None,
    seed: int = 0,
    *,
    callback: Callable[[int, InfoT], object] | None = None,
    checkpoints: Folder | None = None,
    checkpoint_seconds: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Result[StateT, InfoT, PolicyT]:
    """Run an algorithm from a seed, growing its pools as needed, and return its champion.

    Args:
        generations: How many to run; by default, the algorithm's own setting.
        callback: Called after each generation with its number, from 1, and its diagnostics.
        checkpoints: A folder in which to save the run, and from which the same call resumes it.
        checkpoint_seconds: Between two checkpoints; by default at least 30.
        workers: Processes for a simulator outside JAX; by default one a core, and 0 for none.
        executor: To use in their place, such as a Dask client's `get_executor()`.

    >>> import envs_jax, tpgjax
    >>> train(tpgjax.TPG(envs_jax.make("cartpole")), generations=3).history.best.shape
    (3,)
    """
    if not isinstance(algo, Algorithm):
        raise InputError(f"train takes an algorithm, such as tpgjax.TPG(env), not {algo!r:.100}")
    if generations is not None:
        algo = algo.replace(generations=generations)
    (result,) = train_many(
        [algo],
        [seed],
        callback=None if callback is None else lambda _, *report: callback(*report),
        checkpoints=checkpoints,
        checkpoint_seconds=checkpoint_seconds,
        workers=workers,
        executor=executor,
    )
    return result._replace(state=jax.device_put(result.state))


def train_many(
    algos: Sequence[Algorithm[StateT, InfoT, PolicyT]],
    seeds: Sequence[int],
    *,
    callback: Callable[[int, int, InfoT], object] | None = None,
    checkpoints: Folder | None = None,
    checkpoint_seconds: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> list[Result[StateT, InfoT, PolicyT]]:
    """`train` each algorithm from its seed. Runs of one shape are batched, and compile once.

    The callback gets a run's place in the lists first. The results' states hold NumPy arrays.

    >>> import envs_jax, tpgjax
    >>> algo = tpgjax.TPG(envs_jax.make("cartpole"), generations=3)
    >>> len(train_many([algo, algo.replace(survival=0.5)], seeds=[0, 0]))
    2
    """
    if len(algos) != len(seeds):
        raise InputError(f"{len(algos)} algorithms need as many seeds, not {len(seeds)}")
    seeds = [check_number("seed", seed, int, 0, MAX_SEED) for seed in seeds]
    for env in {jax.tree.structure(algo.env): algo.env for algo in algos}.values():
        _forget_stale_code(env)
        check_own(env)
    runs = Run.each(algos, seeds)
    report = callback or (lambda *_: None)
    with use_workers(workers, executor):
        if checkpoints is None:
            results = dict(Trainer(report).train(runs))
        else:
            path = Path(checkpoints)
            with claimed(path), held_signals() as signals:
                saved = Checkpoints(path, checkpoint_seconds)
                results = dict(Trainer(report, saved, signals, keeps_record=True).train(runs))
    ordered = [results[run.index] for run in runs]
    verdicts = (
        verdict(result.policy, result.history.best, algo.explores)
        for algo, result in zip(algos, ordered, strict=True)
    )
    announce({f"run {i}": each for i, each in enumerate(verdicts) if each}, len(runs))
    return ordered


def _forget_stale_code(env: Environment) -> None:
    """JAX keeps what it compiled for a class, even if a global that the class reads has changed."""
    if _CODE.setdefault(type(env), code := digest(type(env))) != code:
        jax.clear_caches()
        _CODE[type(env)] = code
