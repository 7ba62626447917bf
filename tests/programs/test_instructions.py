import ctypes
import dataclasses
import itertools
import shutil
import subprocess

import jax
import numpy as np
import pytest

from tests import oracle
from tpgjax import CANONICAL, READ, STABLE, InputError, Instruction, Machine

INSTRUCTIONS = list(dict.fromkeys(CANONICAL + STABLE))
A, B = np.float32(list(itertools.product([-2.5, -1, 0, 0.3, 1, 7], repeat=2))).T


def expected(instruction, a=A, b=B):
    with np.errstate(all="ignore"):
        return oracle.OPERATIONS[instruction.name](a, b)


@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=lambda each: each.name)
def test_what_is_declared_is_true(instruction):
    np.testing.assert_allclose(
        jax.jit(instruction.function)(A, B, 0), expected(instruction), rtol=1e-6
    )
    assert ("a" in instruction.reads) == (
        expected(instruction, a=A + 1) != expected(instruction)
    ).any()
    assert instruction.keeps_zero == (expected(instruction, a=0 * A) == 0).all()
    if instruction.linear:
        a, b, *_ = instruction.linear
        np.testing.assert_allclose(a * A + b * B, expected(instruction))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_forms(tmp_path):
    functions = [
        f"float f_{each.name}(float a, float b) {{ return {each.c}; }}" for each in INSTRUCTIONS
    ]
    (tmp_path / "f.c").write_text(
        "\n".join(["#include <float.h>", "#include <math.h>", *functions])
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "f.so", "f.c", "-lm"], cwd=tmp_path, check=True)
    for each in INSTRUCTIONS:
        function = getattr(ctypes.CDLL(tmp_path / "f.so"), f"f_{each.name}")
        function.argtypes, function.restype = [ctypes.c_float] * 2, ctypes.c_float
        np.testing.assert_allclose(list(map(function, A, B)), expected(each), rtol=1e-6)


@pytest.mark.parametrize(
    ("instructions", "message"),
    [
        ((), "number of instructions"),
        (STABLE * 2, "same name"),
        (("add",), "tuple of Instruction"),
        ((READ,), "needs a memory"),
        ((dataclasses.replace(STABLE[0], function=max),), "give yours another name"),
    ],
)
def test_bad_sets_are_refused(instructions, message):
    with pytest.raises(InputError, match=message):
        Machine(instructions, 4, 4)


def test_an_argument_that_is_used_must_be_declared():
    with pytest.raises(InputError, match="scale uses k, so its `reads` must"):
        Instruction("scale", lambda a, b, k: k * b, "{k}*{b}", "k * b")
