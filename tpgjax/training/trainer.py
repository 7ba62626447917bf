"""The training loop on the host: batches of runs, growing pools, checkpoints and stopping."""

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from envs_jax import InputError
from tpgjax.algorithms.result import Result
from tpgjax.backend.hosts import highest, is_first_host
from tpgjax.backend.loops import in_lock_step
from tpgjax.evaluation.scoring import score_in_training
from tpgjax.files.access import error_context
from tpgjax.files.checkpoints import Checkpoints, Validation
from tpgjax.files.folder import BY_REQUEST
from tpgjax.files.migrations import array_name, new_arrays
from tpgjax.files.policy_file import save_policy
from tpgjax.training.batch import Batch, HostBatch, all_devices, batch_size, by_name, shape_of
from tpgjax.training.run import Run
from tpgjax.training.signals import Stopped

_LOG = logging.getLogger("tpgjax")
_MAX_MEMORY = 45  # per cent of a device, which leaves room for the pools to grow


@dataclasses.dataclass
class Trainer:
    """Trains runs."""

    # Gets each generation's run and info, and a function for the champion. True ends the run.
    report: Callable[[Run, Any, Callable[[], Any]], object]
    checkpoints: Checkpoints | None = None
    signals: Sequence[int] = ()
    keeps_record: bool = False  # for a caller that has no record but the checkpoints
    keep: Callable[[Run, Any], object] = lambda *_: None  # gets a stopped run's best policy
    swept: Sequence[str] = ()  # the limits in which the runs differ
    is_watched: bool = False  # Champions are then validated even in a run without limits.

    def train(self, runs: Sequence[Run], size: int | None = None) -> Iterator[tuple[int, Result]]:
        """Yield each run's index and result, as soon as its batch is done."""
        if self.checkpoints:
            self._find_checkpoints(runs, self.checkpoints)
        # A run that is to end before it has begun has nothing to give.
        runs = [run for run in runs if run.place or run.before or not run.stop]
        for run in (run for run in runs if run.state is None):
            start = time.perf_counter()
            run.ranges = run.stage.ranges(run.place)
            run.first_steps += run.stage.algo.measuring_steps
            run.seconds[1] += time.perf_counter() - start  # mostly compilation
        for some, batch in self._batches(runs, size):
            with some[0].algo.open():
                results = self._train_batch(some, batch)
            following = []
            for run, result in zip(some, results, strict=True):
                if run.stage.algo is run.stage.whole:
                    yield run.index, result
                else:
                    following.append(run.following(result.policy, result.env_steps))
            if following:
                yield from self.train(following, batch.size)

    def _find_checkpoints(self, runs: Sequence[Run], checkpoints: Checkpoints) -> None:
        for run in runs:
            run.stage, run.place = run.stage.begun(checkpoints, run.seed, self.swept)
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
        count_time = _clock(runs, batch)
        leaders = functools.cache(batch.leaders)  # until the next generation

        def leader(run: Run) -> Any:
            return _finished(leaders()[runs.index(run)], run)

        def note(run: Run, info: Any) -> bool:
            run.note(info)
            wish = self.report(run, info, functools.partial(leader, run))
            return isinstance(wish, bool | np.bool_) and bool(wish)

        def save() -> None:
            count_time()
            if self.checkpoints:
                self.checkpoints.save(lambda: ([run.entry() for run in runs], batch.arrays()))

        def rescue() -> None:
            """Save all that can be saved without playing."""
            if self.checkpoints and all(run.generations for run in runs):
                save()
                for run in runs:
                    self.keep(run, leader(run))

        @contextlib.contextmanager
        def playing() -> Iterator[None]:
            try:
                yield
            except Exception:
                if runs[0].algo.on_host:  # A failed call in JAX has taken the state with it.
                    rescue()
                raise

        batch.start()
        self._restore(runs, batch, note)
        is_saved = True
        while True:
            with playing():
                is_saved &= not self._validate(runs, batch, leader)
            if not any(due := [not run.ended_by for run in runs]):
                break
            is_early = any(2 * run.progress < 1 for run in runs)
            _allow(runs, batch, is_final=False)
            with playing():
                infos = batch.step(due, is_early)
            leaders.cache_clear()
            count_time()
            wishes = [
                info is not None and note(run, run.algo.readable(info))
                for run, info in zip(runs, infos, strict=True)
            ]
            _stop_where_due(runs, wishes)
            is_saved = False
            if self.checkpoints:
                stop, is_time = highest(max(self.signals, default=0), self.checkpoints.is_due())
                if stop:
                    rescue()
                    raise Stopped(stop)
                if is_saved := bool(is_time):
                    save()
        # A later stage needs this one's end, and the clock would not end a run alike again.
        stage = runs[0].stage
        if not is_saved and (
            self.keeps_record or stage.algo is not stage.whole or any(run.stop for run in runs)
        ):
            save()

        _allow(runs, batch, is_final=True)
        with playing():
            reached = [run.ended_by == "target" for run in runs]
            finals = [] if all(reached) else batch.champions()
        results = []
        for i, (run, state) in enumerate(zip(runs, batch.states(), strict=True)):
            policy, steps = (leaders()[i], 0) if reached[i] else finals[i]
            results.append((run, _finished(policy, run), state, int(steps)))
        count_time()
        return [_result(*each) for each in results]

    def _validate(self, runs: list[Run], batch: Batch, leader: Callable[[Run], Any]) -> bool:
        """Validate the champions whose turn it is, and tell whether there were any."""
        any_due = False
        for run in runs:
            if (self.is_watched or run.stage.algo.limits) and (count := run.validation_episodes()):
                policy, any_due = leader(run), True
                with batch.counting_compilation():
                    mean, steps = score_in_training(policy, run.seed, len(run.history), count)
                run.validations.append(Validation(run.generations, mean, steps))
        return any_due

    def _restore(self, runs: list[Run], batch: Batch, note: Callable[[Run, Any], bool]) -> None:
        if runs[0].state is not None:
            with error_context("the result to start from"):
                batch.restore({k: np.asarray(a)[None] for k, a in by_name(runs[0].state).items()})
        if not (places := [run.place for run in runs if run.place]):
            return
        saved, rows = places[0].saved, [place.row for place in places]
        arrays = {array_name(saved.version, k): a[rows] for k, a in saved.arrays().items()}
        zeros = np.zeros(len(rows), np.int32)
        with error_context(saved.path):
            batch.restore(dict.fromkeys(new_arrays(saved.version, runs[0].algo), zeros) | arrays)
        like, wishes = batch.blank_info(), [False] * len(runs)
        for i, (run, place) in enumerate(zip(runs, places, strict=True)):
            entry = place.entry
            run.seconds, run.validations = np.array(entry.seconds), list(entry.validations or ())
            run.first_steps = entry.first_steps or run.first_steps
            for values in entry.history:
                wishes[i] = note(run, type(like)(*map(_typed, values, like)))
        _stop_where_due(runs, wishes)


def save_best_so_far(policy: Any, path: Path) -> bool:
    """Write a stopped run's policy, if possible. A failure must not hide why the run stopped."""
    try:
        if is_first_host():
            save_policy(policy, path)
    except InputError as error:
        _LOG.warning("The best policy so far was not saved: %s", error)
        return False
    return is_first_host()


def _clock(runs: list[Run], batch: Batch) -> Callable[[], None]:
    """Return a function that shares among the runs the time since it was last called."""
    last, compiled = time.perf_counter() - batch.compile_seconds, 0.0

    def count_time() -> None:
        nonlocal last, compiled
        now, compiling = time.perf_counter(), batch.compile_seconds - compiled
        for run in runs:
            run.seconds += np.array([now - last - compiling, compiling]) / len(runs)
        last, compiled = now, batch.compile_seconds

    return count_time


def _stop_where_due(runs: list[Run], wishes: list[bool]) -> None:
    """End the runs that a callback or the clock ends, on any host."""
    reasons = "", "seconds", BY_REQUEST
    own = [2 if wish else int(run.is_out_of_time) for run, wish in zip(runs, wishes, strict=True)]
    for run, reason in zip(runs, highest(*own), strict=True):
        run.stop = run.stop or reasons[reason]


def _allow(runs: list[Run], batch: Batch, is_final: bool) -> None:
    if runs[0].algo.allowance is not None:
        batch.allow([run.allowance(is_final) for run in runs])


def _finished(policy: Any, run: Run) -> Any:
    return jax.device_put(policy._replace(env=None))._replace(env=run.algo.env).trimmed()


def _result(run: Run, policy: Any, state: Any, final_steps: int) -> Result:
    history = jax.tree.map(lambda *values: np.stack(values), *run.history)
    result: Result = Result(policy, state, history, *run.seconds.tolist())
    result.env_steps, result.ended_by = run.steps + final_steps, run.ended_by
    result.algo, result.ranges = run.stage.algo, run.ranges
    if result.ended_by == "steps" and result.env_steps < 0.75 * (budget := run.stage.algo.steps):
        _LOG.warning(
            "Seed %d took only %s of its %s steps, since another generation might not have fitted. "
            "Smaller generations, or a lower env.max_steps, would use more.",
            *(run.seed, f"{result.env_steps:,}", f"{budget:,}"),
        )
    return result


def _typed(value: Any, like: Any) -> Any:
    return np.str_(value) if isinstance(value, str) else like.dtype.type(value)
