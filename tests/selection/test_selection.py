import jax
import numpy as np
import pytest

import tpgjax
from tests.helpers import assert_rate

KEYS = jax.random.split(jax.random.key(0), 400)


def orders(select, scores, is_root):
    scores, is_root = jax.device_put((scores, is_root))
    return np.asarray(
        jax.jit(lambda: jax.lax.map(lambda key: select(key, scores, is_root), KEYS))()
    )


@pytest.mark.parametrize("select", [tpgjax.tournament, tpgjax.lexicase])
def test_roots_come_first_led_by_the_fittest_whatever_the_padding(select):
    rng = np.random.default_rng(0)
    scores, is_root = (
        np.float32(rng.normal(size=(30, 5))),
        (np.arange(30) < 20) & (rng.random(30) < 0.7),
    )
    scores[3], roots = -np.inf, np.flatnonzero(is_root)
    padded, plain = orders(select, scores, is_root), orders(select, scores[:20], is_root[:20])
    assert (np.sort(padded) == np.arange(30)).all()
    assert (np.sort(padded[:, : len(roots)]) == roots).all()
    assert (padded[:, 0] == roots[scores[roots].mean(1).argmax()]).all()
    np.testing.assert_array_equal(padded[:, : len(roots)], plain[:, : len(roots)])


def test_a_root_wins_its_tournament_if_it_meets_three_worse_ones():
    winners = orders(tpgjax.tournament, -np.arange(8, dtype="f")[:, None], np.ones(8, bool))[:, :2]
    for root, share in enumerate([35, 20, 10, 4, 1, 0, 0, 0]):
        assert_rate((winners == root).any(1), share / 35)


def test_lexicase_spares_a_specialist_as_often_as_its_episode_comes_first():
    scores = np.float32([[1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0]])
    second = orders(tpgjax.lexicase, scores, np.ones(4, bool))[:, 1]
    assert set(second) == {1, 2}
    assert_rate(second == 2, 1 / 4)
