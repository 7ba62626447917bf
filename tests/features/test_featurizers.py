import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import assert_rate, assert_uniform
from tpgjax.features.featurizers import read_featurizers
from tpgjax.features.notation import assemble, leaves, parse

SOCCER = envs_jax.make("mini-soccer")
PAPER = read_featurizers("paper", SOCCER.components)
RATES = {"Angle": 16, "Dist": 12, "Dist-X": 9, "Dist-Y": 9, "Point-XY": 7, "Point-X": 5}
RATES |= {"Point-Y": 5, "Flag": 10, "Retile": 12, "Interaction": 15}
KEYS = jax.random.split(jax.random.key(0), 4000)
FLAG = "Flag(player-has-ball)"


@jax.jit
def mutate(features, weights, most_tiles):
    odds = [(tpgjax.FEATURIZERS[name], weight) for name, weight in zip(RATES, weights, strict=True)]
    return jax.lax.map(lambda key: tpgjax.mutate_features(key, features, odds, most_tiles), KEYS)[0]


def added(texts, rates=RATES, most_tiles=10**6):
    """Return the leaves of the new group in each of many children."""
    measures = [each for each, _ in PAPER if isinstance(each, tpgjax.Measure)]
    groups = parse(texts or [FLAG], SOCCER.components, ())
    parent = assemble(groups, SOCCER.components, SOCCER.input_names, measures, (5, 4))
    parent = parent if texts else jax.tree.map(np.zeros_like, parent)
    weights = np.float32([rates.get(name, 0) for name in RATES])
    children, count = jax.device_get(mutate(parent, weights, most_tiles)), len(texts)
    for old, new in zip(parent.groups, children.groups, strict=True):
        assert (new[:, :count] == old[:count]).all()
    assert set(children.count) <= {count, count + 1}
    last = jax.tree.map(lambda array: array[:, count], children.groups)
    return leaves(tpgjax.FeatureSet(parent.vocabulary, last, len(KEYS)))


def texts_of(groups):
    return np.array([" * ".join(leaf.text(exact=False) for leaf in group) for group in groups])


def test_the_papers_odds():
    def odds(name):
        given = dict(read_featurizers("paper", envs_jax.make(name).components))
        return [given.get(tpgjax.FEATURIZERS[each], 0) for each in [*RATES, "Scalar"]]

    assert odds("mini-soccer") == [*RATES.values(), 0]
    assert odds("knight-joust") == odds("keepaway") == [16, 13, 11, 11, 8, 5, 5, 0, 16, 15, 0]
    assert odds("cartpole") == [0] * 8 + [16, 15, 30]


def test_a_first_group_comes_from_the_measures_alone():
    names = np.array([leaf.measure.name for (leaf,) in added([])])
    for name in list(RATES)[:8]:
        assert_rate(names == name, RATES[name] / 73)


def test_later_groups_come_from_whatever_has_an_offer():
    # No new measure starts at a landmark, so a retiled one shows.
    groups = added([FLAG, "Dist(center-player)"])
    kinds = np.array(
        [
            "Interaction" if rest else "Retile" if leaf.parts[0] == "center" else leaf.measure.name
            for leaf, *rest in groups
        ]
    )
    rates = RATES | {"Flag": 0, "Retile": 12 / 2, "Interaction": 15 / 2}
    for name, rate in rates.items():
        assert_rate(kinds == name, rate / sum(rates.values()))


def test_points_are_distinct_and_moving_ones_are_favoured():
    new = [leaf for (leaf,) in added([], {"Angle": 1})]
    first, second, third = np.transpose([leaf.parts for leaf in new])
    assert ((first != second) & (first != third) & (second != third)).all()
    assert_uniform(first, ["player", "opponent"])
    moving, landmarks = np.isin(second, SOCCER.components.points), [*SOCCER.components.landmarks]
    assert_rate(moving, 4 / 15)
    assert_uniform(second[~moving], landmarks)
    assert_uniform(third[moving], landmarks)
    assert_rate(np.isin(third[~moving], SOCCER.components.points), 4 / 14)
    assert_uniform(np.floor([10 * leaf.offset for leaf in new]), range(10))


def test_retile_gives_one_new_offset_to_all_but_flags():
    crossed = f"Interaction(Point-X(player)[0.1] * {FLAG} * Dist(player-center)[0.9])"
    groups = added([FLAG, "Point-XY(opponent)", crossed], {"Retile": 1})
    assert_uniform(np.array([len(group) for group in groups]), [1, 3])
    assert_uniform(np.floor([10 * group[0].offset for group in groups]), range(10))
    for group in groups:
        offset = group[0].offset
        assert [(leaf.measure.name, leaf.parts, leaf.offset) for leaf in group] in (
            [("Point-XY", ("opponent",), offset)],
            [
                ("Point-X", ("player",), offset),
                ("Flag", ("player-has-ball",), 0.5),
                ("Dist", ("player", "center"), offset),
            ],
        )


X, Y, XY = "Point-X(player)[0.1]", "Point-Y(player)[0.2]", "Point-XY(opponent)[0.3]"


@pytest.mark.parametrize(
    ("groups", "pairs"),
    [
        ([X, "Point-X(player)[0.12]", Y], [(X, Y)]),  # the same label
        ([XY, "Point-XY(player)[0.3]", X], [(XY, X), ("Point-XY(player)[0.3]", X)]),  # 10,000 tiles
        ([f"{FLAG} * {X}", f"{FLAG} * {Y}", XY], [(f"{FLAG} * {X}", XY), (f"{FLAG} * {Y}", XY)]),
    ],
    ids=["labels", "tiles", "leaves"],
)
def test_interactions_are_uniform_over_the_pairs_allowed(groups, pairs):
    products = [" * ".join(order) for pair in pairs for order in (pair, pair[::-1])]
    assert_uniform(texts_of(added(groups, {"Interaction": 1})), products)


def test_a_set_at_its_limit_stays_as_it_is():
    assert {len(group) for group in added([X], {"Dist": 1}, most_tiles=20)} == {1}
    assert {len(group) for group in added([X], {"Dist": 1}, most_tiles=19)} == {0}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Dist", "like 'Dist: 2, Retile: 1'"),
        (3, "like 'Dist: 2, Retile: 1'"),
        ("Dst: 1", "featurizer 'Dst'"),
        ("Dist: -1", "a featurizer's weight"),
        ("Dist: 0, Retile: 1", "needs a measure"),
        ("Scalar: 1", "too few components for Scalar"),
    ],
)
def test_bad_lists_are_refused(given, message):
    with pytest.raises(tpgjax.InputError, match=message):
        tpgjax.FeatureDiscovery(SOCCER, featurizers=given)
