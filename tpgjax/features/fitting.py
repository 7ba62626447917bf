"""Components whose bounds fit the values that the inputs really take."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from envs_jax import Box, Components, InputError
from envs_jax.components import Pair

_WIDEST, _NARROWEST = 8, 1 / 2  # times the range of the values


def fitted(
    components: Components, input_names: Sequence[str], usual: np.ndarray, whole: np.ndarray
) -> Components:
    """Replace the bounds that would leave nearly all values in one or two tiles.

    The others stay, since a good policy may go where random play does not.

    Args:
        usual: float[2, inputs]: the range of most values.
        whole: The same for all values, but for far outliers.
    """
    columns = components.columns(input_names)
    for name in components.flags:
        low, high = whole[:, columns[name][0]]
        if low < high and not low < 0.5 <= high:
            raise InputError(
                f"the flag {name} is {low:g} to {high:g}, not 0 or 1; declare it as a scalar"
            )
    scalars = {
        name: _bounds(declared, usual[:, columns[name]], whole[:, columns[name]])
        for name, declared in components.scalars.items()
    }
    if (field := components.field) and components.points:
        axes = np.array([columns[name] for name in components.points]).T
        landmarks = np.reshape([*components.landmarks.values()], (-1, 2)).T
        sides = [
            _bounds((low, high), usual[:, own], np.append(whole[:, own], fixed))
            for low, high, own, fixed in zip(field.low, field.high, axes, landmarks, strict=True)
        ]
        field = Box(*zip(*sides, strict=True))
    return dataclasses.replace(components, scalars=scalars, field=field)


def _bounds(declared: Pair, usual: np.ndarray, whole: np.ndarray) -> Pair:
    (low, high), (lowest, highest) = declared, (float(whole.min()), float(whole.max()))
    covered = min(high, float(usual.max())) - max(low, float(usual.min()))
    is_fit = high - low <= _WIDEST * (highest - lowest) and covered >= _NARROWEST * np.ptp(usual)
    if is_fit or lowest == highest:
        return declared
    digits = 1 - int(np.floor(np.log10(highest - lowest)))
    return round(lowest, digits), round(highest, digits)
