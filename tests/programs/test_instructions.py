import ctypes
import dataclasses
import itertools
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpgjax
from tests import oracle
from tests.helpers import Guess
from tpgjax import CANONICAL, READ, STABLE, InputError, Instruction, Machine
from tpgjax.programs.instructions import check_declarations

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


@pytest.mark.parametrize(
    ("function", "declared", "message"),
    [
        (lambda a, b, k: a - b, {"linear": (1, 1)}, "a = 1, b = 1, k = 1 .* gives 0, not 2"),
        (lambda a, b, k: a + b + 1, {"linear": (1, 1)}, "linear="),
        (lambda a, b, k: b / 3, {"linear": (0, 0.333)}, "linear="),
        (lambda a, b, k: jnp.clip(a + b, -1e6, 1e6), {"linear": (1, 1)}, "linear="),
        (lambda a, b, k: jnp.maximum(a, b), {"keeps_zero": True}, "keeps_zero=True"),
        (lambda a, b, k: a + k * b, {}, "reads='ab', without k"),
        (lambda a, b, k: jnp.where(a < 0, b, 0), {"reads": "b"}, "without a"),
    ],
)
def test_false_declarations_are_refused(function, declared, message):
    with pytest.raises(InputError, match=f"instruction own declares .*{message}"):
        check_declarations(Instruction("own", function, "own({b})", **declared))


def test_true_declarations_pass():
    blend = Instruction("blend", lambda a, b, k: (a - b) / 3 + k * b, "", reads="abk")
    check_declarations(dataclasses.replace(blend, linear=(1 / 3, -1 / 3, 0, 1)))
    for each in (*tpgjax.CONSTANTS, tpgjax.CANONICAL[2], READ):
        check_declarations(dataclasses.replace(each, name="own"))


@pytest.mark.parametrize("linear", [True, (1, np.nan), (1, 1, 1, 1, 1), ("a", "b")])
def test_linear_is_up_to_four_numbers(linear):
    with pytest.raises(InputError, match="`linear` is the finite weights"):
        Instruction("own", lambda a, b, k: a, "{a}", linear=linear)


def test_training_checks_declarations_and_defining_runs_nothing():
    calls = []
    wrong = Instruction("own", lambda a, b, k: calls.append(1) or a * b, "{a}*{b}", linear=(1, 1))
    algo = tpgjax.TPG(Guess(), instructions=(wrong,))
    assert not calls
    with pytest.raises(InputError, match="own declares linear"):
        jax.eval_shape(lambda key: algo.step(algo.init(key)), jax.random.key(0))
