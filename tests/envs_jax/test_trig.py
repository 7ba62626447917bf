import jax
import numpy as np
import pytest

from envs_jax.trig import sincos, unsigned_atan2

rng = np.random.default_rng(0)
ARGUMENTS = {
    "any bits": rng.integers(2**32, size=500_000, dtype=np.uint32).view(np.float32),
    "small": np.float32(rng.uniform(-4, 4, 500_000)),
    "reduced": np.float32(rng.uniform(-8192, 8192, 500_000)),
    "quarter turns": np.float32(np.arange(-6000, 6000) * np.pi / 2),
    "special": np.float32([0, np.inf, -np.inf, np.nan, 3.4028235e38, 8192, 8192.001]),
}


@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("function", [sincos, jax.vmap(sincos)], ids=["array", "mapped"])
def test_is_accurate(name, function):
    with np.errstate(invalid="ignore"):
        x = np.float64(ARGUMENTS[name])
        expected = np.sin(x), np.cos(x)
    np.testing.assert_allclose(jax.jit(function)(ARGUMENTS[name]), expected, rtol=0, atol=2.5e-7)


def test_small_sines_keep_their_digits():
    x = np.float32(np.geomspace(1e-30, 1, 1000))
    np.testing.assert_allclose(sincos(x)[0], np.sin(np.float64(x)), rtol=2e-7)


def test_can_be_differentiated():
    slopes = jax.jacrev(sincos)(np.float32(0.7))
    np.testing.assert_allclose(slopes, [np.cos(0.7), -np.sin(0.7)], rtol=1e-6)


def test_the_unsigned_arctangent_is_accurate_and_a_right_angle_at_the_origin():
    y, x = np.float32(rng.normal(size=(2, 100_000)) * 10 ** rng.uniform(-3, 3, (2, 100_000)))
    y[:8], x[:8] = [0, 0, 1, -1, 1, -1, 0, 0], [1, -1, 0, 0, 1, -1, 0, -0.0]
    expected = abs(np.arctan2(np.float64(y), x))
    expected[6:8] = np.pi / 2
    np.testing.assert_allclose(jax.jit(unsigned_atan2)(y, x), expected, rtol=0, atol=5e-7)
