"""The numbers of a formula, to more or fewer digits."""

import functools
from typing import Any

import numpy as np

SHORT, MAX_SHORT = 4, 6  # With more digits, those of the float32 are hardly longer.
FLOAT32 = 9  # stands for the fewest digits that give back the float32, which are at most these
EXACT = 17  # Twice the shortest decimal of a float32 need not be that of twice the float32.
_NORMAL = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_SMALL_MULTIPLE = 1000


def numeral(number: Any, digits: int = FLOAT32) -> str:
    """Write a number. Gains and their small multiples stay exact, so that ties stay ties.

    >>> [numeral(0.6315321326255798, digits) for digits in (SHORT, FLOAT32)]
    ['0.6315', '0.63153213']
    >>> [numeral(each, SHORT) for each in (16384, 1.7e9, 2**-7, 2**-30, -3 * 2**66)]
    ['16384', '1.7e+09', '0.0078125', '2**-30', '-3*2**66']
    """
    value = rounded(float(number), digits)
    plain, scientific = repr(value).removesuffix(".0"), np.format_float_scientific(value, trim="-")
    if not _fits(value, SHORT + 3) and (binary := _binary(value)):
        return binary
    return plain if len(plain) <= len(scientific) + 2 else scientific


def interval(low: float, high: float) -> str:
    return f"[{numeral(low)}, {numeral(high)}]"


@functools.lru_cache(maxsize=4096)
def rounded(number: float, digits: int) -> float:
    """Return the value of the `numeral`. A number that three more digits give stays as it is."""
    short = float(f"{number:.{digits}g}")
    if digits == FLOAT32 and _NORMAL[0] <= abs(number) <= _NORMAL[1]:
        short = float(str(np.float32(number)))
        if _fits(short, MAX_SHORT) and not _binary(number):  # No float32 is exactly 3e+10.
            return short
    return number if _fits(number, digits + 3) or _binary(number) else short


def _fits(number: float, digits: int) -> bool:
    return float(f"{number:.{digits}g}") == number


def _binary(number: float) -> str | None:
    """Write a small multiple of a power of two as such."""
    if not number or not np.isfinite(number):
        return None
    numerator, denominator = abs(number).as_integer_ratio()
    twos = (numerator & -numerator).bit_length() - 1
    if (odd := numerator >> twos) >= _SMALL_MULTIPLE:
        return None
    power = f"2**{twos + 1 - denominator.bit_length()}"
    return "-" * (number < 0) + f"{odd}*" * (odd > 1) + power
