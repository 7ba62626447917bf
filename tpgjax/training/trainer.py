"""The training loop on the host: batches of runs, growing pools, checkpoints and stopping."""

import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.algorithms.result import Result
from tpgjax.backend.hosts import highest
from tpgjax.backend.loops import in_lock_step
from tpgjax.evaluation.ranges import Ranges
from tpgjax.files.access import error_context
from tpgjax.files.checkpoints import Checkpoints, Entry, Place
from tpgjax.files.migrations import array_name
from tpgjax.files.stages import Stage
from tpgjax.training.batch import Batch, HostBatch, all_devices, batch_size, shape_of
from tpgjax.training.signals import Stopped

_LOG = logging.getLogger("tpgjax")
_MAX_MEMORY = 45  # per cent of a device, which leaves room for the pools to grow


@dataclasses.dataclass(eq=False)
class Run:
    """An algorithm and a seed, on their way through the algorithm's stages."""

    index: int
    stage: Stage
    seed: int
    history: list[Any] = dataclasses.field(default_factory=list)
    before: int = 0  # generations of the earlier stage
    # of training, and of compilation
    seconds: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))
    place: Place | None = None  # from which it goes on
    ranges: Ranges | None = None

    @staticmethod
    def each(algos: Sequence[Algorithm], seeds: Sequence[int]) -> list["Run"]:
        stages = {key: Stage(algo) for key, algo in {id(algo): algo for algo in algos}.items()}
        return [Run(i, stages[id(algo)], seeds[i]) for i, algo in enumerate(algos)]

    @functools.cached_property
    def algo(self) -> Algorithm:
        """The algorithm of this stage, fitted to the inputs."""
        return self.stage.algo.fitted_to(self.ranges) if self.ranges else self.stage.algo

    @property
    def is_due(self) -> bool:
        return len(self.history) < self.before + self.algo.iterations


@dataclasses.dataclass
class Trainer:
    """Trains runs, and tells `report` of each generation: the run's index, its number, its info."""

    report: Callable[[int, int, Any], object]
    checkpoints: Checkpoints | None = None
    signals: Sequence[int] = ()
    keeps_record: bool = False  # for a caller that has no record but the checkpoints

    def train(self, runs: Sequence[Run], size: int | None = None) -> Iterator[tuple[int, Result]]:
        """Yield each run's index and result, as soon as its batch is done."""
        if self.checkpoints:
            self._find_checkpoints(runs, self.checkpoints)
        for run in runs:
            start = time.perf_counter()
            run.ranges = run.stage.ranges(run.place)
            run.seconds[1] += time.perf_counter() - start  # mostly compilation
        for some, batch in self._batches(runs, size):
            with some[0].algo.open():
                results = self._train_batch(some, batch)
            following = []
            for run, result in zip(some, results, strict=True):
                if run.stage.algo is run.stage.whole:
                    yield run.index, result
                else:
                    stage, done = Stage(run.stage.whole.after(result.policy)), run.history
                    following.append(Run(run.index, stage, run.seed, done, len(done), run.seconds))
            if following:
                yield from self.train(following, batch.size)

    def _find_checkpoints(self, runs: Sequence[Run], checkpoints: Checkpoints) -> None:
        for run in runs:
            run.stage, run.place = run.stage.begun(checkpoints, run.seed)
            run.stage.identity  # noqa: B018  # now, before the user's code runs and changes anything
        fresh = [run for run in runs if not run.place and not run.before]
        others = checkpoints.others(run.place for run in runs if run.place)
        if self.keeps_record and fresh and others:
            why = fresh[0].stage.why_not(others, fresh[0].seed)
            _LOG.warning("Starting afresh, since %s holds another run: %s", checkpoints.path, why)

    def _batches(self, runs: Sequence[Run], size: int | None) -> Iterator[tuple[list[Run], Batch]]:
        """Group the runs by their shape and their checkpoint, and cut the groups to size."""
        groups: dict[Any, list[Run]] = {}
        for run in runs:
            key = shape_of(run.algo), run.place and run.place.saved.path
            groups.setdefault(key, []).append(run)
        for group in groups.values():
            if group[0].algo.on_host:
                yield from (([run], HostBatch(run.algo, run.seed)) for run in group)
                continue
            # On a CPU an empty place costs nothing, unlike compiling for another size.
            capacity = size if size and not in_lock_step() else batch_size(len(group))
            while group:
                some = group[:capacity]
                batch = Batch([run.algo for run in some], [run.seed for run in some], capacity)
                share = batch.share_of_memory() if capacity > 1 else 0
                (percent,) = highest(math.ceil(100 * share))
                if percent > _MAX_MEMORY:
                    capacity = capacity * _MAX_MEMORY // percent
                    capacity = capacity if capacity >= len(all_devices()) else 1
                    continue
                yield some, batch
                group = group[capacity:]

    def _train_batch(self, runs: list[Run], batch: Batch) -> list[Result]:
        last, compiled = time.perf_counter() - batch.compile_seconds, 0.0

        def count_time() -> None:
            nonlocal last, compiled
            now, compiling = time.perf_counter(), batch.compile_seconds - compiled
            for run in runs:
                run.seconds += np.array([now - last - compiling, compiling]) / len(runs)
            last, compiled = now, batch.compile_seconds

        batch.start()
        if places := [run.place for run in runs if run.place]:
            self._restore(runs, batch, places)
        while any(due := [run.is_due for run in runs]):
            is_early = any(2 * len(run.history) < run.algo.iterations for run in runs)
            for run, info in zip(runs, batch.step(due, is_early), strict=True):
                if info is not None:
                    self._note(run, run.algo.readable(info))
            if self.checkpoints:
                stop, is_time = highest(max(self.signals, default=0), self.checkpoints.is_due())
                is_last = self.keeps_record and not any(run.is_due for run in runs)
                if stop or is_time or is_last:
                    count_time()
                    self.checkpoints.save(lambda: (list(map(_entry, runs)), batch.arrays()))
                if stop:
                    raise Stopped(stop)

        policies = [
            jax.device_put(policy._replace(env=None))._replace(env=run.algo.env).trimmed()
            for run, policy in zip(runs, batch.champions(), strict=True)
        ]
        states = batch.states()
        count_time()
        histories = [jax.tree.map(lambda *values: np.stack(values), *run.history) for run in runs]
        times = np.transpose([run.seconds for run in runs]).tolist()
        return list(map(Result, policies, states, histories, *times))

    def _note(self, run: Run, info: Any) -> None:
        run.history.append(info)
        self.report(run.index, len(run.history), info)

    def _restore(self, runs: list[Run], batch: Batch, places: list[Place]) -> None:
        saved, rows = places[0].saved, [place.row for place in places]
        arrays = saved.arrays()
        with error_context(saved.path):
            batch.restore({array_name(saved.version, k): a[rows] for k, a in arrays.items()})
        like = batch.blank_info()
        for run, row in zip(runs, rows, strict=True):
            run.seconds = np.array(saved.entries[row].seconds)
            for values in saved.entries[row].history:
                self._note(run, type(like)(*map(_typed, values, like)))


def _typed(value: Any, like: Any) -> Any:
    return np.str_(value) if isinstance(value, str) else like.dtype.type(value)


def _entry(run: Run) -> Entry:
    history = [[value.item() for value in info] for info in run.history[run.before :]]
    identity, ranges = run.stage.identity, run.ranges and np.array(run.ranges).tolist()
    return Entry(identity.name(run.seed), history, run.seconds.tolist(), run.seed, identity, ranges)
