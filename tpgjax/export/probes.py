"""Made-up inputs on which to try formulas, since a policy holds no samples."""

import math
import zlib

import numpy as np

from envs_jax import Classification, Environment
from tpgjax.export.expressions import Variable
from tpgjax.programs.program import Machine

PROBES = 4096
_ORDINARY = 16  # Within this bound, an unscaled input is of the size of a scaled one.
_FARTHEST = 4  # of a scaled input that is moved to a round number


class Probes(dict[Variable, np.ndarray]):
    """float64[PROBES] for each variable, around its centre. They are drawn when first asked for.

    Half are whole numbers where those are in range, since such inputs make bids tie exactly.
    """

    def __init__(self, machine: Machine, env: Environment) -> None:
        unit = [[1, 0]] * machine.inputs
        self._gains, biases = np.array(
            unit if machine.scaling is None else machine.scaling, float
        ).T
        # A classifier's ranges come from its samples, and it must print alike without them.
        bounds = np.inf if isinstance(env, Classification) else abs(np.array(env.ranges())).max(0)
        tiled = env.components.scalars
        bounds = np.minimum(
            bounds, [max(map(abs, tiled.get(n, [np.inf]))) for n in env.input_names]
        )
        self._is_known = (self._gains != 1) | (biases != 0) | (bounds <= _ORDINARY)
        self._widths = 2 ** np.random.default_rng(0).uniform(-3, 1, PROBES)

    def cover(self, variable: Variable) -> bool:
        """Tell whether they stand for the real values. An unscaled input may lie anywhere."""
        return variable.input is not None and self._is_known[variable.input]

    def __missing__(self, variable: Variable) -> np.ndarray:
        rng = np.random.default_rng(zlib.crc32(ascii(variable.name).encode()))
        unit = 1 if variable.input is None else 1 / abs(self._gains[variable.input])
        draws = unit * rng.normal(size=PROBES)
        values = (variable.centre + self._widths * draws).astype(np.float32)
        # In turn: two as they are, one whole, and one round or 0, as prices and pixels are.
        kind, coarse = np.arange(PROBES) % 4, 10.0 ** max(math.floor(math.log10(unit)), 0)
        step = np.where(kind == 3, coarse, 1)
        whole = step * np.round((variable.centre + 1.5 * draws) / step)
        whole[(kind == 3) & (rng.random(PROBES) < 0.25)] = 0
        moves = (kind >= 2) & (abs(whole - variable.centre) <= _FARTHEST * unit)
        self[variable] = np.where(moves, whole, values)
        return self[variable]
