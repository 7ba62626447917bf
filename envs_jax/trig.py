"""Trigonometry that vectorises on a CPU, where XLA calls the C library for each element."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

# π in three parts, the first two so short that their multiples are exact (Cody and Waite).
_PI = (3.140625, 9.67502593994140625e-4, 1.509957990978376432e-7)
_EXACT_UP_TO = 8192.0
# Least-squares fits in x² on [−π/2, π/2].
_SINE = (-0.166666602, 0.00833308143, -0.000198106319, 2.60787949e-06)
_COSINE = (-0.499999995, 0.0416666398, -0.00138883925, 2.47613407e-05, -2.60676895e-07)
# In x² on [0, 1], from Abramowitz and Stegun 4.4.49.
ARCTANGENT = (
    -0.3333314528,
    0.1999355085,
    -0.1420889944,
    0.1065626393,
    -0.0752896400,
    0.0429096138,
    -0.0161657367,
    0.0028662257,
)


def _series(coefficients: tuple[float, ...], z: Array) -> Array:
    first, *rest = coefficients
    return z * (first + _series(tuple(rest), z) if rest else first)


def _polynomials(x: Array) -> tuple[Array, Array]:
    half_turns = jnp.round(x * (1 / math.pi))
    for part in _PI:
        x = x - half_turns * part
    odd = 2 * jnp.floor(half_turns / 2) != half_turns
    sine, cosine = x + x * _series(_SINE, x * x), 1 + _series(_COSINE, x * x)
    return jnp.where(odd, -sine, sine), jnp.where(odd, -cosine, cosine)


@jax.custom_batching.custom_vmap
def _sincos(x: Array) -> tuple[Array, Array]:
    large = abs(x) > _EXACT_UP_TO
    # A large argument waits in its result's place, which saves storing all arguments.
    sine, cosine = (jnp.where(large, x, value) for value in _polynomials(x))

    def mend() -> tuple[Array, Array]:
        return jnp.where(large, jnp.sin(sine), sine), jnp.where(large, jnp.cos(cosine), cosine)

    return lax.cond(large.any(), mend, lambda: (sine, cosine))


# A mapped `cond` would run both branches, so the whole batch takes one.
_sincos.def_vmap(lambda size, batched, x: (_sincos(x), (True, True)))


@jax.custom_jvp
def sincos(x: Array) -> tuple[Array, Array]:
    """Return the sine and the cosine, each within 2.5e-7 of the truth for every float32.

    >>> [float(value) for value in sincos(jnp.float32(0))]
    [0.0, 1.0]
    """
    if jnp.result_type(x) != jnp.float32 or jax.default_backend() != "cpu":
        return jnp.sin(x), jnp.cos(x)
    return _sincos(x)


@sincos.defjvp
def _sincos_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Any:
    sine, cosine = sincos(*primals)
    return (sine, cosine), (cosine * tangents[0], -sine * tangents[0])


def unsigned_atan2(y: Array, x: Array) -> Array:
    """Return |atan2(y, x)| to within 5e-7, and π/2 at the origin."""
    rise, run = abs(y), abs(x)
    steep = rise >= run
    ratio = jnp.where(steep, run, rise) / jnp.where(steep, rise + 1e-37, run)
    angle = ratio + ratio * _series(ARCTANGENT, ratio * ratio)
    angle = jnp.where(steep, math.pi / 2 - angle, angle)
    return jnp.where(x < 0, math.pi - angle, angle)
