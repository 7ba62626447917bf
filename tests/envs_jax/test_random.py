import jax
import numpy as np
import pytest

from envs_jax.random import uniforms

COUNT = 2**17
rising, zeros = np.arange(COUNT, dtype=np.uint32), np.zeros(COUNT, np.uint32)
KEYS = {
    "random": np.random.default_rng(0).integers(2**32, size=(2, COUNT), dtype=np.uint32),
    "seeds": (zeros, rising),
    "steps": (zeros + 12345, 2 * rising),
    "high word": (rising, zeros),
    "both": (rising, rising),
    "grid": (rising // 256, rising % 256),
}


@jax.jit
@jax.vmap
def five(bits):
    return uniforms(jax.random.wrap_key_data(bits), 5)


def assert_even(first, second):
    """Pairs fill a 32 × 32 grid neither less nor more evenly than chance does."""
    counts, *_ = np.histogram2d(first, second, 32, [[0, 1], [0, 1]])
    chi_square = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_square - 1023) < 4.5 * np.sqrt(2 * 1023)


@pytest.mark.parametrize("name", KEYS)
def test_draws_are_uniform_and_independent_within_and_between_keys(name):
    draws = np.float64(five(np.stack(KEYS[name], 1)))
    assert 0 <= draws.min() < draws.max() < 1
    for i, draw in enumerate(draws):
        assert_even(draw, draws[i - 1])
        assert_even(draw, draws[i - 2])
        assert_even(draw[1:], draw[:-1])
        assert_even(draw[1:], draws[i - 1, :-1])
        assert_even(draw[256:], draw[:-256])
        assert_even(draw, draw * 2**19 % 1)
