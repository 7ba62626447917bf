import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_jax.random import derive
from tests.helpers import assert_rate
from tpgjax import MEMORIES
from tpgjax.programs.memory import Memory

LANES = 4000
BITS = derive(jnp.zeros(LANES, jnp.uint32), jnp.arange(LANES, dtype=jnp.uint32))


def written_cells(probabilities, writes):
    """Return bool[writes, rows, 8, lanes]: the cells that successive writes reach."""
    memory, hits = Memory.empty(len(probabilities), 8, LANES).seeded(BITS), []
    write = jax.jit(lambda memory, mark: memory.write(probabilities, [jnp.full(LANES, mark)] * 8))
    for mark in np.arange(1, writes + 1, dtype=np.float32):
        memory = write(memory, mark)
        hits.append(np.asarray(memory.cells).reshape(-1, 8, LANES) == mark)
    return np.array(hits)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wright", dict(enumerate([0.7, 0.66, 0.54, 0.34, 0.06]))),
        ("smith-heywood", {0: 0.0099, 29: 0.21, 49: 0.25, 50: 0.25, 60: 0.24, 99: 0.0099}),
    ],
)
def test_write_rates(name, expected):
    hits = written_cells(MEMORIES[name], 3)
    assert hits.shape[1] == max(expected) + 1
    for row, probability in expected.items():
        assert_rate(hits[:, row], probability)


def test_writes_are_independent_across_cells_writes_and_lanes():
    hits = written_cells((0.5,) * 5, 4).reshape(-1, LANES)
    correlations = np.corrcoef(np.concatenate([hits, np.roll(hits[:40], 1, axis=1)]))
    assert abs(correlations - np.eye(200)).max() < 5 / np.sqrt(LANES)
    patterns = (hits.reshape(4, 5, -1) * 2 ** np.arange(5)[:, None]).sum(1)
    for pattern in range(32):
        assert_rate(patterns == pattern, 1 / 32)
