"""Exact replacing traces that cost one row for each active tile, however many weights there are.

A tile records its *last visit*: when it was last active, and for which action. That action's trace
has decayed ever since, so all tiles with the same last visit have the same *pending update* to that
weight. `LazyTraces` sums that update for each time, and a tile applies it when it is next active.

Time passes in blocks, and a step changes the entries of its own block only. The older traces decay
in step with the block's first one, so their pending updates follow from that entry.
"""

from collections.abc import Callable

import jax.numpy as jnp
from flax.struct import PyTreeNode, field
from jax import Array, lax

from envs_jax.fusion import stored
from tpgjax.backend.loops import batch_max, in_lock_step
from tpgjax.backend.tables import gather_flat, put, take

BLOCK = 16
MIN_PERIOD = 2048  # steps between two flushes, in which all tiles apply their pending updates
_NEGLIGIBLE = 2.0**-26  # a trace that float32 cannot tell from none
_REACH = 256  # steps of history that an accelerator brings up to date at once


def start_time(max_steps: int) -> int:
    """Return the time at which the clock starts, with a whole episode of history before it."""
    return (max_steps + _REACH) // BLOCK * BLOCK + 2 * BLOCK


class LazyTraces(PyTreeNode):
    """The pending update and the trace for each time and lane. All lanes share one clock.

    An *entry* is a flat index of one time and lane. Entry 0 never has a pending update.
    """

    # Both in one array, since XLA would copy one of two that change in step.
    history: Array  # float32[times, 2, lanes]: the pending update, and the trace
    time: Array
    start: int = field(pytree_node=False)  # the time after a flush

    @staticmethod
    def empty(max_steps: int, lanes: int, period: int = MIN_PERIOD) -> "LazyTraces":
        """Return traces that need a flush after `period` steps, which are whole blocks."""
        start = start_time(max_steps)
        history = jnp.zeros((start + period + 1, 2, lanes), jnp.float32)
        return LazyTraces(history, jnp.uint32(start), start)

    @property
    def lanes(self) -> int:
        return self.history.shape[2]

    @property
    def is_full(self) -> Array:
        return self.time + 1 >= len(self.history)

    def entry(self, time: Array) -> Array:
        """Return the first lane's entry for a time. The other lanes' follow it."""
        return time * 2 * self.lanes

    def reader(self, spread: Callable[[Array], Array]) -> Callable[[Array], tuple[Array, Array]]:
        """Return a function from an entry of each lane to its pending update and its trace."""
        flat, block_start = self.history.ravel(), self.time // BLOCK * BLOCK
        first_pending, first_trace = map(spread, take(self.history, block_start))

        def look_up(entry: Array) -> tuple[Array, Array]:
            pending, trace = gather_flat(flat, entry), gather_flat(flat, entry + self.lanes)
            is_old = entry < self.entry(block_start)
            pending += jnp.where(is_old, trace * first_pending, 0)
            return pending, jnp.where(is_old, trace * first_trace, trace)

        return look_up

    def step(self, change: Array, decay: Array) -> "LazyTraces":
        """Add `change` × trace to the pending updates, decay the traces, and start one at 1."""
        history = _accumulate(self.history, self.time // BLOCK * BLOCK, BLOCK, change, decay)
        history = put(history, self.time + 1, jnp.float32([[0], [1]]).repeat(self.lanes, 1))
        return self.replace(history=history, time=self.time + 1)

    def close_block(self) -> "LazyTraces":
        """Bring the older entries up to date, as far back as any lane still has a trace."""
        block_start, rows = self.time - BLOCK, _REACH if in_lock_step() else BLOCK
        change, decay = take(self.history, block_start)
        history, _ = lax.while_loop(
            lambda c: batch_max(take(c[0], c[1] - 1, 1).any()),
            lambda c: (_accumulate(c[0], c[1] - rows, rows, change, decay), c[1] - rows),
            (self.history, block_start),
        )
        return self.replace(history=history)

    def flushed(self) -> "LazyTraces":
        """Clear the pending updates, which each tile has applied, and set the clock back."""
        traces = lax.dynamic_slice_in_dim(self.history, self.time - self.start, self.start + 1)
        history = jnp.pad(traces[:, 1:], ((0, len(self.history) - len(traces)), (1, 0), (0, 0)))
        return self.replace(history=history, time=jnp.uint32(self.start))


def _accumulate(history: Array, time: Array, rows: int, change: Array, decay: Array) -> Array:
    """In some rows, add `change` × trace to the pending update, and decay the trace."""
    change, decay = (each[None, None] for each in stored((change, decay)))
    first = time, jnp.uint32(1), jnp.uint32(0)
    traces = lax.dynamic_slice(history, first, (rows, *decay.shape[1:]))
    block = lax.dynamic_slice_in_dim(history, time, rows)
    is_trace = lax.broadcasted_iota(jnp.int32, block.shape, 1) == 1
    decayed = jnp.where(traces < _NEGLIGIBLE, 0, traces * decay)
    block = jnp.where(is_trace, decayed, block + traces * change)
    return lax.dynamic_update_slice_in_dim(history, block, time, 0)
