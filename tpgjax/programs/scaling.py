"""A machine's `scaling`, which centres each input and makes its size about 1.

Gains are powers of two. Then gain × input + bias is exactly gain × (input − centre).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_WIDEST_BOUNDS = 1e9  # Some simulators write a huge number for "no bound".
_POWERS_OF_TEN = np.float32(10.0 ** np.arange(39))
_NARROWEST = 2.0**-100
_ROUNDING = 2.0**-22  # A range that is this share of its values is only their rounding.


def scaled(inputs: Array, scaling: Array | None) -> Array:
    """Return raw [inputs, lanes] as programs see them, but for the clamp."""
    inputs = inputs.astype(jnp.float32)
    return inputs if scaling is None else scaling[:, :1] * inputs + scaling[:, 1:]


def unit_scaling(low: Array, high: Array, widest: float = _WIDEST_BOUNDS) -> Array:
    """Return the scaling for these bounds, which leaves unbounded inputs alone.

    >>> unit_scaling(jnp.array([-0.07, 0, -jnp.inf]), jnp.array([0.07, 8, 1])).tolist()
    [[16.0, 0.0], [0.25, -1.0], [1.0, 0.0]]
    """
    low, high = jnp.float32(low), jnp.float32(high)
    bounded = (high - low < widest) & (high - low > 1 / widest)
    gain = _gain(jnp.where(bounded, (high - low) / 2, 1))
    return jnp.stack([gain, jnp.where(bounded, 0 - gain * (low + high) / 2, 0)], axis=1)


@jax.jit
def measured_scaling(usual: Array, declared: tuple[Array, Array]) -> Array:
    """Return the scaling for the inputs' usual ranges, float32[2, inputs].

    Each centre is a short decimal. An input that never changed is scaled by its declared bounds,
    or else by its own size.

    >>> usual, unbounded = jnp.array([[291.2, -3e-9], [309.1, 3.2e-9]]), jnp.full(2, jnp.inf)
    >>> measured_scaling(usual, (-unbounded, unbounded)).tolist()
    [[0.25, -75.0], [536870912.0, 0.0]]
    """
    centre, half = usual[0] / 2 + usual[1] / 2, usual[1] / 2 - usual[0] / 2
    varies = (half > _ROUNDING * abs(centre)) & (half > _NARROWEST)
    half = jnp.where(varies, half, jnp.where(abs(centre) > _NARROWEST, abs(centre), 1))
    gain = _gain(half / 2)  # About one deviation becomes 1.
    measured = jnp.stack([gain, 0 - gain * _rounded(centre, half)], axis=1)
    low, high = map(jnp.float32, declared)
    is_bounded = (low <= centre) & (centre <= high) & (high - low < _WIDEST_BOUNDS)
    is_bounded &= high - low > 256 * _ROUNDING * abs(centre)
    return jnp.where((varies | ~is_bounded)[:, None], measured, unit_scaling(low, high))


def _gain(half: Array) -> Array:
    _, exponent = jnp.frexp(half * 2**-0.5)
    return jnp.ldexp(jnp.ones_like(half), -exponent)


def _rounded(centre: Array, half: Array) -> Array:
    """Drop the digits that the measurement cannot vouch for. Most symmetric inputs get 0."""
    exponent = jnp.int32(jnp.floor(jnp.log10(half / 8)))
    power = jnp.asarray(_POWERS_OF_TEN)[abs(exponent)]
    short = jnp.where(
        exponent < 0, jnp.round(centre * power) / power, jnp.round(centre / power) * power
    )
    return jnp.where(abs(centre) < half / 6, 0, short)
