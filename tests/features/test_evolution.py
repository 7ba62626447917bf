import jax
import numpy as np
import pytest

import envs_jax
from tests.helpers import stack
from tpgjax.features import evolution
from tpgjax.features.agents import Agents
from tpgjax.features.evolution import Credit, components_in
from tpgjax.features.notation import assemble, notation, parse

ENV = envs_jax.make("cartpole")
A, B = "Scalar(angle)[0.31]", "Scalar(spin)"


def sets(*texts):
    groups = [parse(text, ENV.components, ()) for text in texts]
    return stack(
        [assemble(each, ENV.components, ENV.input_names, capacity=(2, 2)) for each in groups]
    )


def test_survivors_skip_those_who_print_like_a_better_one():
    features = sets([A, B], ["Scalar(angle)[0.34]", B], [B, A], ["Scalar(angle)[0.36]", B], [A])
    for wanted, expected in (3, [4, 1, 3]), (5, [4, 1, 3, 2]):
        best, count = jax.jit(evolution.distinct_best)(np.int32([4, 1, 0, 3, 2]), features, wanted)
        assert best.tolist()[: int(count)] == expected


@pytest.mark.parametrize(
    ("fitness", "weights"),
    [
        ([30, 25, 10, 99], np.exp([2, 1.5, 0])),
        ([-1, -2, -5, -99], np.exp([2, 1.5, 0])),
        ([7, 7, 7, 0], [1, 1, 1]),
        ([3, 1, -np.inf, 0], [np.exp(2), 1, 0]),
        ([-np.inf] * 4, [1, 0, 0]),
    ],
)
def test_parents_are_drawn_by_the_soft_max_among_survivors(fitness, weights):
    draws = np.arange(10_000, dtype=np.float32) / 10_000
    parents = jax.jit(evolution.draw_parents)(draws, np.float32(fitness), 3, 2.0)
    shares = np.bincount(parents, minlength=3) / len(draws)
    np.testing.assert_allclose(shares, weights / np.sum(weights), atol=2e-4)


@pytest.mark.parametrize("eta", [1.0, 0.5])
@pytest.mark.parametrize("sign", [1, -1])
def test_cost_lowers_a_score_of_either_sign(sign, eta):
    features, scores = sets([A], [f"{A} * {B}"], [A, B]), sign * np.float32([[2, 6]] * 3)
    lowered = jax.jit(evolution.discount_cost)(scores, features, 2, eta)
    costs = np.array([[1 + 2], [2 + 2], [2 + 4]])
    np.testing.assert_allclose(lowered, scores * eta ** (sign * costs / 3), rtol=1e-6)


def test_online_evolution_allocates_more_episodes_to_better_agents():
    means = np.random.default_rng(0).permutation(100).astype(np.float32)
    quotas = np.asarray(evolution.allocate_episodes(means, 100))[means.argsort()]
    assert (np.diff(quotas) >= 0).all()
    assert quotas[0] < 20 < 300 < quotas[-1] <= 100 * evolution.MAX_QUOTA
    assert abs(quotas.sum() - 100 * 100) < 20


def test_credit_goes_to_what_survivors_use():
    features = sets([A], [A, B], [B], ["Scalar(position)"])
    uses = components_in(features)
    assert np.asarray(uses, int).tolist() == [
        [0, 0, 1, 0],
        [0, 0, 1, 1],
        [0, 0, 0, 1],
        [1, 0, 0, 0],
    ]
    credit = Credit.zeros(4).updated(uses, np.array([True, True, False, False]))
    np.testing.assert_allclose(credit.factors(1.0), [2 / 2.5, 1, 4 / 3, 1], rtol=1e-6)


def test_a_dropped_group_takes_its_weights_and_leaves_their_mean_to_the_new_one():
    old, weights = sets([A], [A, B]), np.arange(60, dtype=np.float32).reshape(30, 2)
    parent = jax.tree.map(lambda array: jax.numpy.asarray(array[1]), old)
    rest, first, size = evolution.drop_group(parent, 0.2)
    assert (notation(rest), first, size) == (["Scalar(spin)[0.5]"], 0, 10)
    one, zero = np.ones(1, np.int32), np.zeros(1, np.float32)
    inheritance = evolution.Inheritance(one, zero + 1, zero, first * one, size * one)
    child = jax.jit(evolution.inherit)(Agents(old, weights), sets([B, A]), inheritance)
    np.testing.assert_array_equal(child.weights[:10], weights[20:])
    np.testing.assert_allclose(child.weights[10:20], weights[10:20].mean(), atol=0.5)
    assert not child.weights[20:].any()
