"""What each instruction computes. Nothing else in the library names an op-code."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import trig
from envs_jax.settings import LARGEST, InputError
from tpgjax.programs.named import Named

# Both signs and many sizes, so that a function that saturates or has a kink shows it.
_SIZES = 1e-9, 0.003, 0.37, 1, 2, 7.3, 411, 5e4, 3e9, 1e15
_TOLERANCE = 1e-5  # of the terms of a linear form


@dataclasses.dataclass(frozen=True)
class Instruction(Named):
    """An operation `target ← function(a, b, k)`.

    `a` is the target register, `b` the operand (a register or an input), and `k` the constant that
    every line of a program carries.

    >>> import jax.numpy as jnp, tpgjax
    >>> tpgjax.Instruction("sin", lambda a, b, k: jnp.sin(b), "sin({b})", "sinf(b)", reads="b")
    Instruction('sin')
    """

    name: str
    function: Callable[[Array, Array, Array], Array]  # elementwise, on float32
    formula: str  # the printed form, with {a}, {b} and {k}
    c: str = ""  # a C99 expression in a, b and k, if policies are to be exported
    reads: str = "ab"  # of a, b and k; or m, which makes b the cell of memory that the line names
    linear: tuple[float, ...] | None = None  # if it is linear: the weights of a, b, k and k·b
    keeps_zero: bool = False  # a = 0 gives 0, whatever b is
    volatile: bool = False  # its result often reaches the limits of float32
    writes_memory: bool = False  # all registers go to the memory, and the target does not change
    legend: str = ""  # explains the printed form, where it is not plain mathematics

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise InputError(f"an instruction's name must be one word, not {self.name!r}")
        if self.linear is not None:
            vars(self)["linear"] = _weights(self.name, self.linear)
        given = self.reads.replace("m", "b") + "a" * self.writes_memory
        for name in "abk":
            if f"{{{name}}}" in self.formula and name not in given:
                raise InputError(f"{self.name} uses {name}, so its `reads` must have that letter")

    def __repr__(self) -> str:
        return f"Instruction({self.name!r})"

    def __call__(self, a: Array, b: Array, k: Array) -> Array:
        return jnp.float32(self.function(a, b, k))


def _weights(name: str, linear: Any) -> tuple[float, ...]:
    """Return all four weights of a linear instruction."""
    try:
        weights = tuple(each if isinstance(each, int) else float(each) for each in linear)
        if not any(weights[4:]) and all(abs(weight) <= LARGEST for weight in weights):
            return (*weights, 0, 0, 0, 0)[:4]
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name}: `linear` is the finite weights of a, b, k and k·b, not {linear!r:.100}"
    )


def clamp(value: Array) -> Array:
    """Turn NaN into 0 and infinities into the largest finite float32, as after each assignment."""
    # These forms become single vector instructions; `jnp.clip` and `jnp.nan_to_num` do not.
    capped = jnp.where(value < LARGEST, value, LARGEST)
    return jnp.where(value == value, jnp.where(capped > -LARGEST, capped, -LARGEST), 0)


ADD = Instruction("add", lambda a, b, k: a + b, "{a} + {b}", "a + b", linear=(1, 1, 0))
SUBTRACT = Instruction("subtract", lambda a, b, k: a - b, "{a} - {b}", "a - b", linear=(1, -1, 0))
DOUBLE = Instruction("double", lambda a, b, k: b * 2, "2*{b}", "b * 2", "b", linear=(0, 2, 0))
HALVE = Instruction("halve", lambda a, b, k: b / 2, "{b}/2", "b / 2", "b", linear=(0, 0.5, 0))
COSINE = Instruction("cos", lambda a, b, k: trig.sincos(b)[1], "cos({b})", "cosf(b)", "b")
EXPONENTIAL = Instruction(
    "exp", lambda a, b, k: jnp.exp(b), "exp({b})", "expf(b)", "b", volatile=True
)
MULTIPLY = Instruction(
    "multiply", lambda a, b, k: a * b, "{a}*{b}", "a * b", keeps_zero=True, volatile=True
)
CONDITIONAL = Instruction(
    "flip",
    lambda a, b, k: jnp.where(a < b, -a, a),
    "flip({a}, {b})",
    "a < b ? -a : a",
    keeps_zero=True,
    legend="flip(a, b) is -a if a < b, and a otherwise",
)
DIVIDE = Instruction(
    "divide",
    lambda a, b, k: jnp.where(b == 0, LARGEST, a / b),
    "{a}/{b}",
    "b == 0 ? FLT_MAX : a / b",
    volatile=True,
    legend="a/0 is 3.403e+38, the largest float32",
)
LOGARITHM = Instruction(
    "log",
    lambda a, b, k: jnp.where(b < 0, -LARGEST, jnp.log(b)),
    "log({b})",
    "b < 0 ? -FLT_MAX : logf(b)",
    "b",
    volatile=True,
    legend="log(b) is -3.403e+38 if b <= 0",
)

OFFSET = Instruction("offset", lambda a, b, k: b + k, "{b} + {k}", "b + k", "bk", (0, 1, 1))
SCALE = Instruction("scale", lambda a, b, k: k * b, "{k}*{b}", "k * b", "bk", (0, 0, 0, 1))

READ = Instruction("read", lambda a, b, k: b, "{b}", "b", reads="m")
WRITE = Instruction(
    "write",
    lambda a, b, k: a,
    "write({a})",
    "a",
    reads="",
    writes_memory=True,
    legend="write(...) copies its k-th value to column k of each row of the memory m, by chance",
)

# Table 2.1 of the thesis.
STABLE = ADD, SUBTRACT, DOUBLE, HALVE, COSINE, CONDITIONAL

# Table 4.1.
CANONICAL = ADD, SUBTRACT, MULTIPLY, DIVIDE, COSINE, LOGARITHM, EXPONENTIAL, CONDITIONAL

# What the option of evolved constants adds to a set.
CONSTANTS = OFFSET, SCALE

INSTRUCTION_SETS = {"stable": STABLE, "canonical": CANONICAL}
BUILT_IN = {each.name: each for each in (*STABLE, *CANONICAL, *CONSTANTS, READ, WRITE)}
Instruction.built_in = BUILT_IN


@functools.lru_cache(maxsize=1024)
def check_declarations(instruction: Instruction) -> None:
    """Refuse a user's instruction whose `reads`, `keeps_zero` or `linear` is not true of it.

    This runs the function, which starts JAX's back end, so it waits until programs are analysed.
    """
    if instruction.name in BUILT_IN or instruction.writes_memory:
        return
    # The simplest arguments come first, for the message.
    values = np.array([1, 2, 0, *_SIZES, *np.negative(_SIZES)], np.float32)
    arguments = np.stack(np.meshgrid(values, values, values)).reshape(3, -1)
    a, b, k = arguments.astype(np.float64)
    compiled = jax.jit(jax.vmap(lambda a, b, k: clamp(instruction(a, b, k))))

    def run(arguments: np.ndarray) -> np.ndarray:
        with jax.ensure_compile_time_eval():  # The caller is being traced.
            return np.asarray(compiled(*arguments), np.float64)

    results = run(arguments)

    def refuse(wrong: np.ndarray, claim: str, expected: np.ndarray) -> None:
        for i in np.flatnonzero(wrong)[:1]:
            raise InputError(
                f"the instruction {instruction.name} declares {claim}, but for a = {a[i]:g}, "
                f"b = {b[i]:g}, k = {k[i]:g} its function gives {results[i]:.7g}, "
                f"not {expected[i]:.7g}"
            )

    for row, name in enumerate("abk"):
        if name not in instruction.reads.replace("m", "b"):
            unread = run(np.where(np.arange(3)[:, None] == row, 0, arguments))
            refuse(unread != results, f"reads={instruction.reads!r}, without {name}", unread)
    if instruction.keeps_zero:
        refuse((a == 0) & (results != 0), "keeps_zero=True", np.zeros_like(a))
    if instruction.linear is not None:
        terms = np.array(instruction.linear)[:, None] * [a, b, k, k * b]
        wrong = abs(results - terms.sum(0)) > _TOLERANCE * abs(terms).sum(0)
        weights = ", ".join(f"{weight:g}" for weight in instruction.linear)
        refuse(wrong, f"linear=({weights}), the weights of a, b, k and k·b", terms.sum(0))
