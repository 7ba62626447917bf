"""Check what an instruction declares against its function, since lowering trusts it."""

import functools

import jax
import numpy as np

from envs_jax.settings import InputError
from tpgjax.programs.instructions import BUILT_IN, Instruction, clamp

# Both signs and many sizes, so that a function that saturates or has a kink shows it.
_SIZES = 1e-9, 0.003, 0.37, 1, 2, 7.3, 411, 5e4, 3e9, 1e15
_TOLERANCE = 1e-5  # of the terms of a linear form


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

    for place, name in enumerate("abk"):
        if name not in instruction.reads.replace("m", "b"):
            unread = run(np.where(np.arange(3)[:, None] == place, 0, arguments))
            refuse(unread != results, f"reads={instruction.reads!r}, without {name}", unread)
    if instruction.keeps_zero:
        refuse((a == 0) & (results != 0), "keeps_zero=True", np.zeros_like(a))
    if instruction.linear is not None:
        terms = np.array(instruction.linear)[:, None] * [a, b, k, k * b]
        wrong = abs(results - terms.sum(0)) > _TOLERANCE * abs(terms).sum(0)
        weights = ", ".join(f"{weight:g}" for weight in instruction.linear)
        refuse(wrong, f"linear=({weights}), the weights of a, b, k and k·b", terms.sum(0))
