"""Runs of one shape that advance together, shared among the devices."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_jax import InputError
from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.backend.collectives import abandon_work, wait_for_each_device
from tpgjax.backend.devices import chosen_devices, use_devices
from tpgjax.backend.hosts import connect, on_this_host
from tpgjax.backend.kernel import SINGLE_THREADED, known_options, may_call_python
from tpgjax.backend.loops import in_lock_step
from tpgjax.backend.tables import length
from tpgjax.training.signals import interruptibly

# Of each device. A CPU gains only by evening out the runs' costs, and a GPU by being full.
_MAX_ON_A_CORE, _MAX_IN_LOCK_STEP = 8, 256
_OPTIONS = SINGLE_THREADED if jax.__version_info__ >= (0, 12) else {}
_SMALL = 2**25  # bytes of state
_BYTES_OF_A_CORE = 2**31  # taken to be its share of the host's memory


def _init(algo: Algorithm, seed: Array) -> tuple[Any, None]:
    return algo.init(jax.random.key(seed)), None


def _step(algo: Algorithm, state: Any, is_due: Array) -> tuple[Any, Any]:
    step = jax.jit(algo.step)  # Traced once, though it is needed twice.
    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state)[1])
    state, info = lax.cond(is_due, step, lambda state: (state, nothing), state)
    return state, (info, state.overflow)


def _grow(algo: Algorithm, state: Any) -> tuple[Any, None]:
    return algo.grow(state), None


def _champion(algo: Algorithm, state: Any) -> tuple[None, Any]:
    policy, steps = algo.final_policy(state)
    return None, (policy, jnp.float32(steps))


def _leader(algo: Algorithm, state: Any) -> tuple[None, Any]:
    return None, algo.leader(state)


@functools.partial(jax.jit, inline=True)
def _first_row(table: Any) -> Any:
    return jax.tree.map(lambda array: array[0], table)


@functools.partial(jax.jit, inline=True)
def _as_table(row: Any) -> Any:
    return jax.tree.map(lambda array: array[None], row)


def _each(function: Callable[..., Any], mesh: Mesh, *tables: Any) -> Any:
    """Apply a function to each run. One result stays sharded; all hosts get the other."""

    def apply(*tables: Any) -> Any:
        if length(tables) == 1:
            return _as_table(function(*_first_row(tables)))
        if in_lock_step():
            return jax.vmap(function)(*tables)
        return lax.map(lambda row: function(*row), tables)

    # A lone run shares out its own work.
    sharded = PartitionSpec("cores") if length(tables) > 1 else PartitionSpec()
    if mesh.size > 1 and length(tables) > 1:
        apply = jax.shard_map(
            apply, mesh=mesh, in_specs=sharded, out_specs=sharded, check_vma=False
        )
    # One process can read each device's part, so its devices need not wait for each other.
    shared = PartitionSpec() if mesh.is_multi_process else sharded
    places = NamedSharding(mesh, sharded), NamedSharding(mesh, shared)
    return tuple(map(lax.with_sharding_constraint, apply(*tables), places))


# The algorithms are arguments, so runs that differ only in traced settings share compiled code.
_each_jitted = jax.jit(_each, static_argnums=(0, 1))
_each_donating_states = jax.jit(_each, static_argnums=(0, 1), donate_argnums=3)


def all_devices() -> Sequence[Any]:
    """Return the devices that training uses: those chosen, or else those of all hosts."""
    return chosen_devices() or jax.devices()


def batch_size(runs: int) -> int:
    """Return how many of so many runs of one shape are best trained at once."""
    devices = len(all_devices())
    if 4 * runs <= devices or runs == 1 or (devices == 1 and not in_lock_step()):
        return 1
    most = devices * (_MAX_IN_LOCK_STEP if in_lock_step() else _MAX_ON_A_CORE)
    batches = math.ceil(runs / most)
    return math.ceil(runs / batches)


def shape_of(algo: Algorithm) -> Any:
    """Return what is equal for algorithms that can share a batch."""
    leaves, structure = jax.tree.flatten(algo)
    return structure, tuple(np.shape(leaf) for leaf in leaves)


class Batch:
    """The states of some runs, on the devices. It holds `size` runs or a few more."""

    def __init__(self, algos: Sequence[Algorithm], seeds: Sequence[int], size: int) -> None:
        self._mesh = Mesh(all_devices(), "cores")
        connect(self._mesh)
        cores = self._mesh.size if size > 1 else 1
        rounds = -(-size // cores)
        # Devices take runs in turn, and the last one fills the places that are left.
        turns = np.arange(rounds * cores).reshape(rounds, cores).T.ravel()
        self._runs, self._rows = np.minimum(turns, len(algos) - 1), turns.argsort()[: len(algos)]
        self._algos = jax.tree.map(self._stack, *algos)
        self._seeds = np.array(seeds, np.uint32)[self._runs]
        self._everyone = np.ones(len(self._runs), bool)
        self._compiled: dict[Any, Any] = {}
        self._with_callbacks: set[Any] = set()
        self.size, self.compile_seconds = size, 0.0

    def share_of_memory(self) -> float:
        """Return the share of a device's memory that a step needs."""
        limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _BYTES_OF_A_CORE)
        state, _ = self._compile(_init, self._seeds).out_info
        need = self._compile(_step, state, self._everyone).memory_analysis()
        return (need.argument_size_in_bytes + need.temp_size_in_bytes) / limit

    def start(self) -> None:
        self._state, _ = self._call(_init, self._seeds)

    def step(self, due: Sequence[bool], is_early: bool = False) -> list[Any]:
        """Advance the due runs. Returns the diagnostics of each, or None if it did not advance."""
        is_due = np.zeros(len(self._runs), bool)
        is_due[self._rows] = due
        self._state, results = self._call(_step, self._state, is_due)
        infos, overflows = zip(*self._split(results), strict=True)
        if any(overflows):
            # Each capacity costs a compilation, and a pool that fills early will fill again.
            size = sum(array.nbytes for array in jax.tree.leaves(self._state))
            for _ in range(2 if is_early and size < _SMALL else 1):
                self._grow()
        advanced = np.logical_and(due, np.logical_not(overflows))
        return [info if did else None for info, did in zip(infos, advanced, strict=True)]

    def blank_info(self) -> Any:
        """Return the types of a generation's diagnostics."""
        return self._compile(_step, self._state, self._everyone).out_info[1][0]

    def champions(self) -> list[Any]:
        """Return each run's final policy, and the steps that it took to choose."""
        return self._split(self._call(_champion, self._state)[1])

    def leaders(self) -> list[Any]:
        """Return each run's best policy that is known without playing."""
        return self._split(self._call(_leader, self._state)[1])

    def allow(self, episodes: Sequence[int]) -> None:
        """Set the most episodes that each run may play in a call."""
        self._algos = self._algos._with(allowance=np.array(episodes, np.int32)[self._runs])

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the states as plain arrays by name, with a row for each run."""
        return {name: on_this_host(a)[self._rows] for name, a in by_name(self._state).items()}

    def states(self) -> list[Any]:
        """Return each run's state, with NumPy arrays."""
        arrays = self.arrays()

        def state(run: int) -> Any:
            return self._filled(lambda name, _: arrays[name][run])

        return list(map(state, range(len(self._rows))))

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take on states from `arrays`, growing to their capacity."""
        before, wanted = None, {name: (a.shape, a.dtype) for name, a in arrays.items()}
        while (mine := {name: (a.shape, a.dtype) for name, a in self.arrays().items()}) != wanted:
            too_large = mine.keys() != wanted.keys() or any(mine[n][0] > wanted[n][0] for n in mine)
            if too_large or mine == before:
                raise InputError("its arrays do not fit this algorithm")
            before = mine
            self._grow()
        self._state = self._filled(
            lambda name, like: jax.device_put(arrays[name][self._runs], like.sharding)
        )

    @contextlib.contextmanager
    def counting_compilation(self) -> Iterator[None]:
        spans: list[tuple[float, float]] = []

        def note(event: str, start_time: float, end_time: float, **_: Any) -> None:
            if event.startswith("/jax/core/compile"):  # An inner one ends first.
                spans[:] = [span for span in spans if span[0] < start_time]
                spans.append((start_time, end_time))

        jax.monitoring.register_event_time_span_listener(note)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_time_span_listener(note)
            self.compile_seconds += sum(end - start for start, end in spans)

    def _filled(self, fetch: Callable[[str, Array], Any]) -> Any:
        def fill(path: Any, like: Array) -> Array:
            array = fetch(_name(path), like)
            is_key = _is_key(like)
            return (
                jax.random.wrap_key_data(array, impl=jax.random.key_impl(like)) if is_key else array
            )

        return jax.tree.map_with_path(fill, self._state)

    def _grow(self) -> None:
        self._state, _ = self._call(_grow, self._state)
        self._compiled.clear()

    def _stack(self, *leaves: Any) -> np.ndarray:
        array = np.stack(leaves)[self._runs]
        # Python's numbers would yield to float32, but in an array they would not.
        is_wide = array.dtype.itemsize == 8 and type(leaves[0]) in (int, float)
        return (
            array.astype(f"{array.dtype.kind}4")
            if is_wide
            else array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        )

    def _split(self, tables: Any) -> list[Any]:
        try:
            leaves, structure = jax.tree.flatten(jax.device_get(tables))
        except KeyboardInterrupt:
            abandon_work()
            raise
        return [jax.tree.unflatten(structure, [leaf[row] for leaf in leaves]) for row in self._rows]

    def _call(self, function: Callable[..., Any], *tables: Any) -> Any:
        call = functools.partial(self._compile(function, *tables), self._algos, *tables)
        if function not in self._with_callbacks:
            return call()  # It returns at once, and cannot fail on one device alone.
        results = interruptibly(call)
        wait_for_each_device(next(a for a in jax.tree.leaves(results) if not _is_key(a)))
        return results

    def _compile(self, function: Callable[..., Any], *tables: Any) -> Any:
        if function not in self._compiled:
            start = time.perf_counter()
            jitted = _each_donating_states if function is _step else _each_jitted
            with use_devices(self._mesh.devices.tolist()):
                traced = jitted.trace(function, self._mesh, self._algos, *tables)
                lowered = traced.lower()
            if may_call_python(traced):
                self._with_callbacks.add(function)
            options = known_options(_OPTIONS) or None
            self._compiled[function] = interruptibly(lambda: lowered.compile(options))
            self.compile_seconds += time.perf_counter() - start
        return self._compiled[function]


_name = functools.partial(jax.tree_util.keystr, simple=True, separator="-")


def by_name(state: Any) -> dict[str, Any]:
    """Return a state's arrays, with keys as plain numbers."""
    leaves, _ = jax.tree.flatten_with_path(state)
    return {_name(path): jax.random.key_data(a) if _is_key(a) else a for path, a in leaves}


def _is_key(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


class HostBatch(Batch):
    """One run that plays outside JAX. Its algorithm compiles the pure phases of a step itself."""

    def __init__(self, algo: Algorithm, seed: int) -> None:
        super().__init__([algo], [seed], 1)
        self._algo = algo

    def allow(self, episodes: Sequence[int]) -> None:
        self._algo = self._algo._with(allowance=np.int32(episodes[0]))

    def blank_info(self) -> Any:
        return self._call(_step, self._state, ~self._everyone)[1][0]

    def _call(self, function: Callable[..., Any], *tables: Any) -> Any:
        if function in (_init, _grow):
            return super()._call(function, *tables)
        with use_devices(self._mesh.devices.tolist()), self.counting_compilation():
            state, *is_due = _first_row(tables)
            if function is not _step:
                return _as_table(function(self._algo, state))
            if not all(is_due):  # Nothing plays in a state that has overflowed.
                flag = state.overflow  # It may lie in the state of a stage.
                state = jax.tree.map(lambda leaf: ~leaf if leaf is flag else leaf, state)
            state, info = self._algo.step(state)
            return _as_table((state, (info, state.overflow)))
