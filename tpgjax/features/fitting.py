"""Components that fit the values which the inputs really take."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from envs_jax import Box, Components, Environment, InputError
from envs_jax.components import Pair

_WIDEST, _NARROWEST = 8, 1 / 2  # times the range of the values
_UNBOUNDED = 1e30  # Some spaces give float32's largest number for no bound.


def lacks_components(env: Environment) -> bool:
    """Tell whether its scalars and flags are inferred. In JAX, points alone are a whole state."""
    declared = env.components
    return not (declared.scalars or declared.flags or (declared.points and not env.on_host))


def inferred(
    declared: Components, env: Environment, whole: np.ndarray, is_binary: np.ndarray
) -> Components:
    """Add each input to the declared points, as a flag or as a scalar with its range.

    Args:
        whole: float[2, inputs]: the range of the values.
        is_binary: bool[inputs]: those that were only ever 0 or 1.
    """
    flags, scalars = [], {}
    columns = env.input_names, whole.T.tolist(), _declared_ranges(env).T.tolist(), is_binary
    for name, (lowest, highest), (low, high), binary in zip(*columns, strict=True):
        if binary and (lowest < highest or (low, high) == (0, 1)):
            flags.append(name)
        elif lowest < highest:
            scalars[name] = _rounded(lowest, highest)
        elif 0 < high - low < _UNBOUNDED:  # It may yet change, under a better policy.
            scalars[name] = low, high
        else:
            scalars[name] = lowest - max(1, abs(lowest)), lowest + max(1, abs(lowest))
    return dataclasses.replace(declared, flags=flags, scalars=scalars)


def of_declared_ranges(env: Environment) -> Components:
    """Add each input to the declared points, as a scalar with the bounds of its space."""
    bounds = _declared_ranges(env)
    for name, width in zip(env.input_names, bounds[1] - bounds[0], strict=True):
        if not width < _UNBOUNDED:
            raise InputError(
                f"{env.name} declares neither components nor bounds for its input {name}, "
                "so set ranges = 'measured'"
            )
    return inferred(env.components, env, bounds, np.zeros(len(env.input_names), bool))


def _declared_ranges(env: Environment) -> np.ndarray:
    with jax.core.eval_context():  # A caller's `jit` gets constants.
        return np.array(env.ranges(), float)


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
    return declared if is_fit or lowest == highest else _rounded(lowest, highest)


def _rounded(lowest: float, highest: float) -> Pair:
    digits = 1 - int(np.floor(np.log10(highest - lowest)))
    return round(lowest, digits), round(highest, digits)
