"""How many digits formulas need, so that evaluated in float64 they decide as the policy does."""

import functools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from envs_jax import Classification, Environment
from envs_jax.settings import LARGEST
from tpgjax.export.formulas import centre_digits, written
from tpgjax.export.numerals import EXACT, FLOAT32, MAX_SHORT, rounded
from tpgjax.programs.expressions import Call, Formulas, Sum, Variable
from tpgjax.programs.instructions import BUILT_IN, Instruction
from tpgjax.programs.program import Machine

PROBES = 4096
_ORDINARY = 16  # Within this bound, an unscaled input is of the size of a scaled one.
_FARTHEST = 4  # of a scaled input that is moved to a round number
_TOLERANCE = 2e-4  # of a real action on the scale of ±1, which is 0.01% of its range
_FEW = PROBES // 1000  # near-ties, which float32 decides by its rounding, and no digits would mend


class Probes(dict[Variable, np.ndarray]):
    """Made-up values on which to try formulas, since a policy holds no samples.

    Each variable gets float64[PROBES] around its centre, drawn when first asked for.
    Half are whole numbers where those are in range, since such inputs make bids tie exactly.
    """

    def __init__(self, machine: Machine, env: Environment) -> None:
        unit = [[1, 0]] * machine.inputs
        self._gains, biases = np.array(
            unit if machine.scaling is None else machine.scaling, float
        ).T
        # A classifier's ranges come from its samples, and it must print the same without them.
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


def fewest_digits(
    programs: Sequence[Formulas],
    decide: Callable[[np.ndarray], np.ndarray],
    probes: Probes,
    least: int,
) -> int:
    """Return the digits for programs that make one decision together, such as a team's bids.

    They are fewer than a float32's only if the probes stand for every input that is read, and
    are then decided as well. They are more only if exact ties need that.

    Args:
        decide: From all the programs' outputs[outputs, probes] to decisions[..., probes].
        least: The fewest digits to try.
    """
    if all(written(each, digits=least) == written(each, digits=EXACT) for each in programs):
        return least
    read: set[Variable] = set()

    def decisions(digits: int, dtype: type) -> np.ndarray:
        with np.errstate(all="ignore"):
            outputs = [y for each in programs for y in _evaluate(each, digits, dtype, probes, read)]
        return decide(np.array(outputs, float))

    expected = decisions(EXACT, np.float32)

    @functools.cache
    def errors(digits: int) -> int:
        differs = abs(decisions(digits, np.float64) - expected) > _TOLERANCE
        return int(differs.reshape(-1, PROBES).any(0).sum())

    def suffice(digits: int) -> bool:
        return not errors(digits) or errors(digits) <= min(errors(FLOAT32), errors(EXACT) + _FEW)

    shorter = range(least, MAX_SHORT + 1) if all(map(probes.cover, read)) else []
    return next(filter(suffice, [*shorter, FLOAT32]), EXACT)


def _evaluate(
    program: Formulas, digits: int, dtype: type, probes: Probes, read: set[Variable]
) -> list[np.ndarray]:
    """Return the outputs from the numbers as printed, and add the free variables to `read`."""
    parts: dict[Variable, np.ndarray] = {}

    def term_value(term: Any) -> np.ndarray:
        if isinstance(term, Call):
            a, b, k = map(value, term.arguments)
            return _clamped(_call(term.instruction, a, b, k[0]).astype(dtype))
        if term in parts:
            return parts[term]
        read.add(term)
        centre = np.float64(rounded(term.centre, centre_digits(digits)))
        return (probes[term].astype(dtype) - centre).astype(dtype)

    def value(total: Sum) -> np.ndarray:
        result: np.ndarray = np.full(PROBES, rounded(total.constant, digits), dtype)
        for factor, term in total.terms:
            result += dtype(rounded(factor, digits)) * term_value(term)
        return _clamped(result)

    for name, total in program.statements:
        if name:
            parts[Variable(name)] = value(total)
    return [*map(value, program.outputs)]


def _clamped(values: np.ndarray) -> np.ndarray:
    """`clamp`, with the subnormals that XLA flushes."""
    return np.where(abs(values) >= np.finfo(np.float32).tiny, values.clip(-LARGEST, LARGEST), 0)


def _call(instruction: Instruction, *arguments: Any) -> np.ndarray:
    """Apply an instruction in float64 or, since a user's may take nothing else, in float32."""
    is_wide = instruction.name in BUILT_IN
    with jax.enable_x64(is_wide):
        given = (each.astype(np.float64 if is_wide else np.float32) for each in arguments)
        return np.asarray(_compiled(instruction, *given))


_compiled = jax.jit(lambda instruction, a, b, k: instruction.function(a, b, k), static_argnums=0)
