"""How many digits formulas need, so that worked out in float64 they decide as the policy does."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from envs_jax.settings import LARGEST
from tpgjax.export.expressions import Call, Sum, Variable, centre_digits
from tpgjax.export.formulas import Formulas
from tpgjax.export.numerals import EXACT, FLOAT32, MAX_SHORT, rounded
from tpgjax.export.probes import PROBES, Probes
from tpgjax.programs.instructions import BUILT_IN, Instruction

_TOLERANCE = 2e-4  # of a real action on the scale of ±1, which is 0.01% of its range
_FEW = PROBES // 1000  # near-ties, which float32 decides by its rounding, and no digits would mend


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
    if all(each.lines(digits=least) == each.lines(digits=EXACT) for each in programs):
        return least
    read: set[Variable] = set()

    def decisions(digits: int, dtype: type) -> np.ndarray:
        with np.errstate(all="ignore"):
            outputs = [y for each in programs for y in _work_out(each, digits, dtype, probes, read)]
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


def _work_out(
    program: Formulas, digits: int, dtype: type, probes: Probes, read: set[Variable]
) -> list[np.ndarray]:
    """Return the outputs from the numbers as printed, and add the free variables to `read`."""
    parts: dict[Variable, np.ndarray] = {}

    def term_value(term: Variable | Call) -> np.ndarray:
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
