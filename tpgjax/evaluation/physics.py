"""Simulators in JAX whose step is costly, both to run and to compile.

The shapes here depend on the environment alone, so all that plays shares one compiled `reset` and
one compiled `step`. Nor does a lane's arithmetic depend on the number of devices.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_jax import ENVIRONMENTS, Classification, Environment
from tpgjax.backend.devices import chosen_devices, use_devices
from tpgjax.backend.kernel import SINGLE_THREADED, count_operations, known_options
from tpgjax.backend.loops import use_schedule
from tpgjax.backend.tables import gather, length
from tpgjax.evaluation.lock_step import Lanes
from tpgjax.heads import actions
from tpgjax.learning.rollout import Starts, transition

# Operations in a step. Those of gymnax have at most 2,200, and MJX's simplest task has 3,000.
_COSTLY = 2500
# Lanes that are stepped at once. On a CPU, MJX's cheetah is slower with fewer or with more.
_CPU_BATCH, _GPU_BATCH = 32, 2048
_BATCHES = 16  # that a device has lanes for


def is_costly(env: Environment) -> bool:
    """Tell whether an environment in JAX has a large step. It is traced, and never timed."""
    if env.on_host or type(env) in (*ENVIRONMENTS.values(), Classification):
        return False
    leaves, structure = jax.tree.flatten(env)
    try:
        return _operations(structure, tuple(map(jax.typeof, leaves))) > _COSTLY
    except Exception:  # `check` names the mistake.
        return False


@functools.lru_cache(maxsize=64)
def _operations(structure: Any, types: tuple[Any, ...]) -> int:
    env = structure.unflatten(types)
    starts = jax.eval_shape(lambda env: Starts.draw(env, jax.random.key(0), 1), env)
    return count_operations(jax.jit(lambda *both: _any_step(*both)).trace(env, starts))


def _any_step(env: Environment, starts: Starts) -> Any:
    action = actions.placeholder(env.action_space, length(starts))
    return transition(env, starts.keys, jnp.int32(0), starts.states, action)


class Physics:
    """A simulator on this host's devices. Lanes come in tables of the shape [devices, lanes]."""

    def __init__(self, env: Environment) -> None:
        local = jax.local_devices()
        devices = [each for each in chosen_devices() if each in local] or local
        self._mesh, self.devices = Mesh(devices, "cores"), len(devices)
        self._env = self.shared(env)
        self.batch = _CPU_BATCH if devices[0].platform == "cpu" else _GPU_BATCH
        self.lanes = _BATCHES * self.batch

    def shared(self, tree: Any) -> Any:
        """Copy arrays to each device."""
        return jax.device_put(tree, NamedSharding(self._mesh, PartitionSpec()))

    def each(self, function: Callable[..., Any], shared: Any, own: Any, *static: Any) -> Any:
        """Return `function(shared, row, *static)` for each device's row. `own` is donated."""
        return _compiled_each()(function, self._mesh, static, shared, own)

    def starts(self, key: Array, episodes: int) -> Starts:
        """`Starts.draw`, a few episodes at a time, since a reset may take many steps."""
        bits = jax.device_get(jax.random.key_data(key))  # It may lie on other hosts' devices too.
        key = self.shared(jax.random.wrap_key_data(bits, impl=jax.random.key_impl(key)))
        few = self.batch // 2
        with use_devices(()), use_schedule("auto"):  # JAX would compile for each context.
            parts = [_draw(self._env, key, few, first) for first in range(0, episodes, few)]
        return _joined(parts, episodes)

    def step(self, at: Lanes, action: Any, every: bool = False) -> tuple[Lanes, Any, Array]:
        """Step live lanes in full batches, or `every` one.

        Returns the action too, and the lanes that must wait.
        """
        with use_devices(()), use_schedule("auto"):
            return self.each(_step, (self._env, every), (at, action), self.batch)


@functools.cache
def _compiled_each() -> Any:
    # Each core has lanes of its own, so XLA's threads would only get in each other's way.
    options = known_options(SINGLE_THREADED) if jax.default_backend() == "cpu" else None
    return jax.jit(_each, static_argnums=(0, 1, 2), donate_argnames="own", compiler_options=options)


def _each(function: Any, mesh: Mesh, static: tuple[Any, ...], shared: Any, own: Any) -> Any:
    def apply(shared: Any, own: Any) -> Any:
        row = function(shared, jax.tree.map(lambda array: array[0], own), *static)
        return jax.tree.map(lambda array: array[None], row)

    rows = PartitionSpec("cores")
    specs = PartitionSpec(), rows
    return jax.shard_map(apply, mesh=mesh, in_specs=specs, out_specs=rows, check_vma=False)(
        shared, own
    )


@functools.partial(jax.jit, static_argnames="episodes")
def _draw(env: Environment, key: Array, episodes: int, first: int) -> Starts:
    starts = Starts.draw(env, key, episodes, first)
    if not any(jax.typeof(leaf).weak_type for leaf in jax.tree.leaves(starts.states)):
        return starts
    # A Python number in the first state takes the type that a step gives it.
    after = jax.eval_shape(_any_step, env, starts)[0]
    states = jax.tree.map(lambda old, new: jnp.asarray(old, new.dtype), starts.states, after)
    return starts._replace(states=states)


@functools.partial(jax.jit, static_argnames="rows")
def _joined(parts: list[Starts], rows: int) -> Starts:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays)[:rows], *parts)


def _step(shared: Any, own: tuple[Lanes, Any], batch: int) -> tuple[Lanes, Any, Array]:
    (env, every), (at, action) = shared, own
    lanes, live = len(at.alive), at.alive.sum(dtype=jnp.int32)
    count = jnp.where(every | (live < batch), live, live - live % batch)
    # Those that are farthest behind go first, so that batches stay full until the end.
    order = jnp.argsort(jnp.where(at.alive, at.time, env.max_steps))
    moving = jnp.where(jnp.arange(lanes) < count, order, lanes)

    def step_batch(i: Array, at: Lanes) -> Lanes:
        rows = lax.dynamic_slice_in_dim(moving, i * batch, batch)
        # An empty place repeats a live lane, since a dead one could keep a solver iterating.
        read = jnp.where(rows < lanes, rows, rows[0])
        moved = gather(at, read).stepped(env, jax.tree.map(lambda part: part[..., read], action))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), at, moved)

    after = lax.fori_loop(0, -(-count // batch), step_batch, at)
    return after, action, at.alive & (after.time == at.time)
