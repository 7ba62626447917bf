"""Exact replacing traces that cost one row for each active tile, however many weights there are.

A tile keeps a *stamp*: when it was last active, and for which action. That action's trace has
decayed ever since, so all tiles with one stamp are owed the same change of weight. The *ledger*
holds that sum for each time, and a tile collects it when it is next active.

Time passes in blocks, and a step changes the entries of its own block only. The older traces decay
in step with the block's first one, so what they are owed follows from that entry.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from envs_jax.fusion import stored
from tpgjax.backend.loops import batch_max, in_lock_step
from tpgjax.backend.tables import gather_flat, put, take

BLOCK = 16
PERIOD = 2048  # the fewest steps after which all tiles collect their dues
_FAINT = 2.0**-26  # a trace that float32 cannot tell from none
_REACH = 256  # steps of history that an accelerator brings up to date at once


def history(max_steps: int) -> int:
    """Return the time at which a ledger starts, with room for a whole episode before it."""
    return (max_steps + _REACH) // BLOCK * BLOCK + 2 * BLOCK


class LazyTraces(NamedTuple):
    """What the tiles of each lane are owed. All lanes share one clock.

    An *entry* is a flat index of one time and lane. Entry 0 is never owed anything.
    """

    # Two books in one array, since XLA would copy one of two that change in step.
    books: Array  # float32[times, 2, lanes]: what is owed, and the trace
    time: Array

    @staticmethod
    def empty(start: int, period: int, lanes: int) -> "LazyTraces":
        """Make room for `period` steps from the time `start` on. Both are whole blocks."""
        return LazyTraces(jnp.zeros((start + period + 1, 2, lanes), jnp.float32), jnp.uint32(start))

    @property
    def lanes(self) -> int:
        return self.books.shape[2]

    @property
    def is_full(self) -> Array:
        return self.time + 1 >= len(self.books)

    def entry(self, time: Array) -> Array:
        """Return the first lane's entry for a time. The other lanes' follow it."""
        return time * 2 * self.lanes

    def reader(self, spread: Callable[[Array], Array]) -> Callable[[Array], tuple[Array, Array]]:
        """Return a function from an entry of each lane to what it is owed by now, and its trace."""
        flat, start = self.books.ravel(), self.time // BLOCK * BLOCK
        first_owed, first_trace = map(spread, take(self.books, start))

        def look_up(entry: Array) -> tuple[Array, Array]:
            owed, trace = gather_flat(flat, entry), gather_flat(flat, entry + self.lanes)
            is_old = entry < self.entry(start)
            owed += jnp.where(is_old, trace * first_owed, 0)
            return owed, jnp.where(is_old, trace * first_trace, trace)

        return look_up

    def step(self, change: Array, decay: Array) -> "LazyTraces":
        """Owe each trace `change` times itself, let all decay, and start the next time's at 1."""
        books = _credit(self.books, self.time // BLOCK * BLOCK, BLOCK, change, decay)
        return LazyTraces(
            put(books, self.time + 1, jnp.float32([[0], [1]]).repeat(self.lanes, 1)), self.time + 1
        )

    def close_block(self) -> "LazyTraces":
        """Bring the older entries up to date, as far back as any lane still has a trace."""
        start, rows = self.time - BLOCK, _REACH if in_lock_step() else BLOCK
        change, decay = take(self.books, start)
        books, _ = lax.while_loop(
            lambda at: batch_max(take(at.books, at.time - 1, 1).any()),
            lambda at: LazyTraces(
                _credit(at.books, at.time - rows, rows, change, decay), at.time - rows
            ),
            LazyTraces(self.books, start),
        )
        return LazyTraces(books, self.time)

    def paid(self, start: int) -> "LazyTraces":
        """Set the clock back to `start`, once each tile has collected its due."""
        traces = lax.dynamic_slice_in_dim(self.books, self.time - start, start + 1)[:, 1:]
        books = jnp.pad(traces, ((0, len(self.books) - start - 1), (1, 0), (0, 0)))
        return LazyTraces(books, jnp.uint32(start))


def _credit(books: Array, time: Array, rows: int, change: Array, decay: Array) -> Array:
    """Owe `change` for each unit of trace in some rows, and let their traces decay."""
    change, decay = (each[None, None] for each in stored((change, decay)))
    traces = lax.dynamic_slice(
        books, (time, jnp.uint32(1), jnp.uint32(0)), (rows, *decay.shape[1:])
    )
    block = lax.dynamic_slice_in_dim(books, time, rows)
    is_trace = lax.broadcasted_iota(jnp.int32, block.shape, 1) == 1
    decayed = jnp.where(traces < _FAINT, 0, traces * decay)
    block = jnp.where(is_trace, decayed, block + traces * change)
    return lax.dynamic_update_slice_in_dim(books, block, time, 0)
