"""Training from Python."""

import inspect
import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import jax

from envs_jax import Environment, InputError
from envs_jax.checks import check_own
from envs_jax.own_code.digests import digest
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import Algorithm, InfoT, PolicyT, StateT
from tpgjax.algorithms.budget import check_budget
from tpgjax.algorithms.result import Result
from tpgjax.backend.random import MAX_SEED
from tpgjax.evaluation.faults import announce, verdict
from tpgjax.evaluation.workers import use_workers
from tpgjax.files.access import claimed
from tpgjax.files.checkpoints import Checkpoints
from tpgjax.files.identity import LENGTHS
from tpgjax.files.stages import Stage, swept_limits
from tpgjax.policies.policy import check_fit
from tpgjax.training.run import Run
from tpgjax.training.signals import held_signals
from tpgjax.training.trainer import Trainer, save_best_so_far

Folder = str | os.PathLike[str]

_CODE: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def train(
    algo: Algorithm[StateT, InfoT, PolicyT],
    generations: int | None = None,
    seed: int = 0,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    target: float | None = None,
    start: PolicyT | Result[StateT, InfoT, PolicyT] | None = None,
    callback: Callable[..., object] | None = None,
    checkpoints: Folder | None = None,
    checkpoint_seconds: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Result[StateT, InfoT, PolicyT]:
    """Run an algorithm from a seed, growing its pools as needed, and return its champion.

    Args:
        generations: How many to run; by default, the algorithm's own setting.
        steps: A budget of all steps that are simulated, which is passed by 5% at most.
        seconds: A limit on the time of training, without compilation.
        target: Stop once a champion validates at this mean. Like `steps` and `seconds`, it lifts
            the default number of generations.
        start: A policy to seed the population from, or a result to go on from. The limits then
            count only the further work.
        callback: Called after each generation with its number, from 1, and its diagnostics. If it
            returns True, the run ends. If it has a parameter `champion`, that gets a function
            which returns the best policy so far.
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
    algo = _with_limits(algo, generations=generations, steps=steps, seconds=seconds, target=target)
    if isinstance(start, Result):
        if checkpoints is not None:
            raise InputError("checkpoints go on by themselves, so leave out start=result")
        run = _going_on(algo, seed, start)
    else:
        (run,) = Run.each([algo if start is None else algo.replace(start=start)], [seed])
    with use_workers(workers, executor):
        report = _reporter(callback, indexed=False)
        (result,) = _train([run], report, checkpoints, checkpoint_seconds)
    if isinstance(start, Result):
        result.env_steps += start.env_steps
        result = result._replace(
            train_seconds=start.train_seconds + result.train_seconds,
            compile_seconds=start.compile_seconds + result.compile_seconds,
        )
    return result._replace(state=jax.device_put(result.state))


def train_many(
    algos: Sequence[Algorithm[StateT, InfoT, PolicyT]],
    seeds: Sequence[int],
    *,
    steps: int | None = None,
    seconds: float | None = None,
    target: float | None = None,
    callback: Callable[..., object] | None = None,
    checkpoints: Folder | None = None,
    checkpoint_seconds: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> list[Result[StateT, InfoT, PolicyT]]:
    """`train` each algorithm from its seed. Runs of one shape are batched, and compile once.

    The limits hold for each run. The callback gets a run's place in the lists first. The results'
    states hold NumPy arrays.

    >>> import envs_jax, tpgjax
    >>> algo = tpgjax.TPG(envs_jax.make("cartpole"), generations=3)
    >>> len(train_many([algo, algo.replace(survival=0.5)], seeds=[0, 0]))
    2
    """
    if len(algos) != len(seeds):
        raise InputError(f"{len(algos)} algorithms need as many seeds, not {len(seeds)}")
    limits = {"steps": steps, "seconds": seconds, "target": target}
    limited = {key: _with_limits(a, **limits) for key, a in {id(a): a for a in algos}.items()}
    runs = Run.each([limited[id(algo)] for algo in algos], seeds)
    with use_workers(workers, executor):
        return _train(runs, _reporter(callback, indexed=True), checkpoints, checkpoint_seconds)


def _with_limits(algo: Algorithm, **limits: float | None) -> Algorithm:
    given = {name: value for name, value in limits.items() if value is not None}
    return algo.replace(**given) if given else algo


def _going_on(algo: Algorithm, seed: int, result: Result) -> Run:
    """Return a run that goes on from a result's state. Only rates and physics may differ."""
    if type(old := result.algo) is not type(algo) or old is None:
        raise InputError(f"this result is not from {algo.name}; try start=result.policy")
    before = {name: value for name, value in old.values().items() if name not in LENGTHS}
    for name in algo.given & before.keys():
        if algo.settings()[name].static and before[name] != getattr(algo, name):
            raise InputError(f"{name} differs from the result's; try start=result.policy")
    check_fit(old.env, algo.env)
    # Another budget would have given other defaults.
    algo = algo.replace(start=old.start, **{k: before[k] for k in before.keys() - algo.given})
    algo = algo.after(vars(old)["base"]) if algo.earlier_stage() else algo
    history = [type(result.history)(*row) for row in zip(*result.history, strict=True)]
    return Run(
        0, Stage(algo), seed, history, len(history), state=result.state, ranges=result.ranges
    )


def _reporter(callback: Callable[..., object] | None, indexed: bool) -> Callable[..., object]:
    if callback is None:
        return lambda *_: None
    try:
        wants_champion = "champion" in inspect.signature(callback).parameters
    except ValueError:  # Some built-in functions have no signature.
        wants_champion = False

    def report(run: Run, info: Any, champion: Callable[[], Any]) -> object:
        named = {"champion": champion} if wants_champion else {}
        return callback(*[run.index] * indexed, len(run.history), info, **named)

    return report


def _train(
    runs: list[Run],
    report: Callable[..., object],
    checkpoints: Folder | None,
    checkpoint_seconds: float | None,
) -> list[Result]:
    algos = [run.stage.whole for run in runs]
    for run in runs:
        run.seed = check_number("seed", run.seed, int, 0, MAX_SEED)
        check_budget(run.stage.whole)
    for env in {jax.tree.structure(algo.env): algo.env for algo in algos}.values():
        _forget_stale_code(env)
        check_own(env)
    if checkpoints is None:
        results = dict(Trainer(report).train(runs))
    else:
        path = Path(checkpoints)

        def keep(run: Run, policy: Any) -> None:
            save_best_so_far(policy, path / f"best-so-far-{run.index}.json")

        with claimed(path), held_signals() as signals:
            saved = Checkpoints(path, checkpoint_seconds)
            trainer = Trainer(report, saved, signals, True, keep, swept_limits(algos))
            results = dict(trainer.train(runs))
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
