"""Running jobs on copies of a simulator: in workers, in any executor, or in this process."""

import concurrent.futures as futures
import contextlib
import contextvars
import functools
import os
import pickle
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import cloudpickle
import jax

from envs_jax import Environment, InputError
from envs_jax.own_code import Failure
from envs_jax.settings import check_number

if TYPE_CHECKING:
    from envs_jax.adapters.copies import Copies

Job = TypeVar("Job")
T = TypeVar("T")

_MAX_WORKERS = 4096
# A worker has one core, and leaves any GPU to the trainer.
_VARIABLES = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "OMP_NUM_THREADS": "1"}
_CACHE_SETTINGS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"


class WorkerDied(InputError):
    """The same job has killed its worker again."""


class _Pool:
    """Where jobs go. Its own processes start when they are first needed, and again if one dies."""

    def __init__(self, count: int, executor: futures.Executor | None) -> None:
        self.count, self.given = count, executor
        self._own: Any = None

    def executor(self) -> Any:
        if self.given is None and self._own is None:
            import loky  # Importing tpgjax need not wait for it.

            cache = {name: jax.config.values[name] for name in _CACHE_SETTINGS}
            self._own = loky.ProcessPoolExecutor(
                self.count, initializer=_start_worker, initargs=(os.getpid(), cache), env=_VARIABLES
            )
        return self.given or self._own

    def close(self, at_once: bool) -> None:
        if self._own is not None:
            self._own.shutdown(kill_workers=at_once)
            self._own = None


_pool = contextvars.ContextVar[_Pool | None]("pool", default=None)
_session = contextvars.ContextVar[tuple[Environment, "_Session"] | None]("session", default=None)
_kept = threading.local()  # in a worker: the copies of the latest session


@contextlib.contextmanager
def use_workers(workers: int | None = None, executor: Any = None) -> Iterator[None]:
    """Within this context, simulators outside JAX play in a pool of workers.

    Without arguments it keeps the pool of an enclosing context, if there is one.

    Args:
        workers: How many processes; by default one a core, and 0 plays in this process. With an
            `executor`, how many jobs that runs at once.
        executor: A `concurrent.futures.Executor` to use instead, which is left running.

    >>> import envs_jax, tpgjax
    >>> env = envs_jax.make("gymnasium:CartPole-v1")
    >>> with tpgjax.use_workers(0):
    ...     result = tpgjax.train(tpgjax.TPG(env, roots=10, finalists=1), generations=1)
    """
    if workers is None and executor is None and _pool.get():
        yield
        return
    if not isinstance(executor, futures.Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {executor!r:.100}; "
            "of a Dask client, pass client.get_executor()"
        )
    count = _size_of(executor) if workers is None else workers
    pool = _Pool(check_number("workers", count, int, bool(executor), _MAX_WORKERS), executor)
    token = _pool.set(pool)
    try:
        yield
        pool.close(at_once=False)
    finally:
        pool.close(at_once=True)
        _pool.reset(token)


def _size_of(executor: Any) -> int:
    """Executors have no public size. It affects only speed."""
    import loky

    if client := getattr(executor, "_client", None):  # Dask's
        return sum(client.nthreads().values()) or loky.cpu_count()
    return getattr(executor, "_max_workers", None) or loky.cpu_count()


def worker_count() -> int:
    """Return how many jobs run at once."""
    pool = _pool.get()
    return max(pool.count, 1) if pool else 1


class _Session:
    """The time for which each worker keeps its copies of one simulator."""

    def __init__(self, env: Environment) -> None:
        self.env, self.name = env, uuid.uuid4().hex

    @functools.cached_property
    def copies(self) -> "Copies":
        """This process's own."""
        from envs_jax.adapters.copies import Copies  # Gymnasium is optional.

        return Copies(self.env)

    @functools.cached_property
    def pickled(self) -> bytes:
        return _pickled(self.env, self.env.name)


@contextlib.contextmanager
def session(env: Environment) -> Iterator[_Session]:
    """Within this context, workers keep their copies of a simulator from job to job."""
    if (enclosing := _session.get()) and enclosing[0] == env:
        yield enclosing[1]
        return
    token = _session.set((env, opened := _Session(env)))
    try:
        if (pool := _pool.get()) and pool.count:  # They start up while the trainer compiles.
            with contextlib.suppress(futures.BrokenExecutor):
                pool.executor().submit(int)
        yield opened
    finally:
        _session.reset(token)
        if "copies" in vars(opened):
            opened.copies.close()


def run_jobs(
    env: Environment,
    function: Callable[["Copies", Job], T],
    jobs: Sequence[Job],
    split: Callable[[Job], Sequence[Job]] = lambda job: [job],
    describe: Callable[[Job], str] = lambda job: "the same job",
) -> list[T]:
    """Return `function(copies, job)` for each job, in order. A job is a pytree, and may rerun.

    Args:
        split: Cuts up a job whose worker keeps dying, to find the part that kills it. The results
            of its parts then take the place of its own.
        describe: Names a job that cannot be cut, for the error.
    """
    pool = _pool.get()
    with session(env) as opened:
        if pool is None or not pool.count:
            return [function(opened.copies, job) for job in jobs]
        results: dict[int, list[T]] = {}
        for _ in range(2):
            left = {i: job for i, job in enumerate(jobs) if i not in results}
            results |= _attempt(pool, opened, function, left)
        for i in sorted(set(range(len(jobs))) - results.keys()):
            # A death loses the other jobs in the pool too, so a job counts as guilty only alone.
            if len(parts := split(jobs[i])) == len(jobs) == 1:
                raise WorkerDied(
                    f"a worker died twice in {env.name}, in {describe(jobs[i])}; "
                    "with workers = 0 the crash happens in this process"
                )
            results[i] = run_jobs(env, function, parts, split, describe)
    return [result for i in range(len(jobs)) for result in results[i]]


def _attempt(pool: _Pool, opened: _Session, function: Any, jobs: dict[int, Any]) -> dict[int, Any]:
    """Return a list with the result of each job whose worker lived."""
    submitted, results = {}, {}
    try:
        for i, job in jobs.items():
            leaves, structure = jax.tree.flatten(job)
            code = _pickled((function, structure), "the policy")
            task = opened.name, opened.pickled, code, cloudpickle.dumps(leaves)
            submitted[pool.executor().submit(_work, *task)] = i
        for future in futures.as_completed(submitted):
            error = future.exception()
            if isinstance(error, futures.BrokenExecutor) or type(error).__name__ == "KilledWorker":
                continue
            if isinstance(result := future.result(), Failure):
                result.throw()
            results[submitted[future]] = [pickle.loads(result)]
    except futures.BrokenExecutor as error:
        if pool.given:
            raise WorkerDied("a worker died, and this executor cannot replace it") from error
    finally:
        if len(results) < len(jobs):
            for future in submitted:
                future.cancel()
            pool.close(at_once=True)
    return results


def _pickled(value: Any, name: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:  # An object's own methods take part.
        raise InputError(
            f"{name} cannot be sent to a worker ({error!s:.200}); set workers = 0"
        ) from error


# A function that is unpickled anew is another one to JAX, which would compile for each job.
_unpickled = functools.lru_cache(maxsize=16)(pickle.loads)


def _work(name: str, env: bytes, code: bytes, leaves: bytes) -> bytes | Failure:
    try:
        if getattr(_kept, "name", None) != name:
            _kept.copies = None  # Some simulators allow only one copy at a time.
            _kept.copies, _kept.name = _Session(pickle.loads(env)).copies, name
        function, structure = _unpickled(code)
        return cloudpickle.dumps(function(_kept.copies, structure.unflatten(pickle.loads(leaves))))
    except Exception as error:
        return Failure(error)


def _start_worker(trainer: int, settings: dict[str, Any]) -> None:
    # Ctrl-C and schedulers signal the workers too, which must last until the trainer has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    for name, value in settings.items():
        jax.config.update(name, value)

    def exit_with_trainer() -> None:
        while os.getppid() == trainer:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=exit_with_trainer, daemon=True).start()
