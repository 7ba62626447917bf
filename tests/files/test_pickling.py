"""Policies, results and algorithms go through pickle and joblib, and print briefly."""

import pickle

import jax
import joblib
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import CLASSES, STORED, assert_same


def copied(value):
    assert len(repr(value)) < 300
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("runs-1/*/seed-0/policy.json")), ids=lambda path: path.parts[-3]
)
def test_policies(path, tmp_path):
    policy = tpgjax.load_policy(path)
    policy.env.inputs_of(np.zeros(len(policy.env.input_names)))
    joblib.dump(policy, tmp_path / "p")
    for copy in copied(policy), joblib.load(tmp_path / "p"):
        assert jax.tree.structure(copy) == jax.tree.structure(policy)
        np.testing.assert_equal(*jax.device_get([jax.tree.leaves(copy), jax.tree.leaves(policy)]))


@pytest.mark.parametrize("kind", tpgjax.ALGORITHMS.values())
def test_algorithms(kind, cartpole):
    algo = kind(CLASSES if kind is tpgjax.BidGP else cartpole, generations=7)
    assert (repr(copied(algo)), copied(algo).given) == (repr(algo), {"generations"})
    assert jax.tree.structure(copied(algo)) == jax.tree.structure(algo)


def test_a_result(cartpole):
    result = tpgjax.train(tpgjax.TPG(cartpole), 2)
    assert repr(result).startswith("Result(Policy(CartPole(), AtomicHead, teams=")
    assert_same(copied(result)[1:3], result[1:3])


def test_gymnax(gymnax):
    algo = tpgjax.TPG(envs_jax.make("gymnax:Breakout-MinAtar"))
    assert copied(algo).env.values() == algo.env.values()
