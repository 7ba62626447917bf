import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import assert_same

SOCCER = envs_jax.make("mini-soccer")
GAP = tpgjax.Measure("Gap", ("point", "point"), lambda p, q: abs(p.x - q.x), lambda a, b: (0, 21))


def test_text_survives_a_round_trip():
    texts = [
        "Flag(player-has-ball)",
        "Dist-X(player-leftgoaltop)[0.123456]",
        "Point-XY(opponent)[1e-05, 25]",
        "Gap(opponent-player)[1.0]",
        "Interaction(Flag(player-has-ball) * Point-XY(player)[0.0] * Dist(player-opponent)[0.6])",
    ]
    features = tpgjax.parse_features(texts, SOCCER, [GAP])
    assert tpgjax.notation(features, exact=True) == texts
    assert tpgjax.notation(features)[1] == "Dist-X(player-leftgoaltop)[0.1]"
    assert features.group_sizes() == [2, 10, 625, 10, 2000]
    assert_same(tpgjax.parse_features(" ,\n".join(texts) + ",", SOCCER, [GAP]), features)


def test_tilings_are_evenly_spaced():
    features = tpgjax.parse_features("Point-X(player) x10, Point-Y(player)", SOCCER)
    np.testing.assert_allclose(features.groups.offset[:, 0], [*np.arange(0.05, 1, 0.1), 0.5], 1e-6)


@pytest.mark.parametrize(
    ("name", "groups", "weights"),
    [("knight-joust", 30, 900), ("keepaway", 130, 3900), ("mini-soccer", 71, 3510)],
)
def test_the_hand_coded_sets_have_the_papers_sizes(name, groups, weights):
    algo = tpgjax.Sarsa(envs_jax.make(name))
    sizes = algo.feature_set().group_sizes()
    assert (len(sizes), sum(sizes) * algo.actions) == (groups, weights)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a feature"),
        ([], "number of groups"),
        (3, "features are text"),
        ("Dist(player-opponent", "not a feature"),
        ("Point-X(player) Point-Y(player)", "not a feature"),
        ("Point-X(player)[half]", "not a feature"),
        ("Dst(player-opponent)", "Dist"),
        ("Gap(player-opponent)", "measure 'Gap'"),
        ("Dist(player)", "Dist takes point-point, not 'player'"),
        ("Dist(player-referee)", "points: player, opponent"),
        ("Scalar(player)", "scalars: none"),
        ("Point-X(player)[1.5]", "an offset"),
        ("Point-X(player)[nan]", "an offset"),
        ("Point-X(player)[0.5, 1]", "tiles must be"),
        ("Point-X(player) x0", "number of tilings"),
        ("Point-X(player) x1000, Point-Y(player) x25", "number of groups"),
        ("Point-XY(player)[0.5, 70000]", "more tiles than the limit"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(tpgjax.InputError, match=message):
        tpgjax.parse_features(text, SOCCER)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "My gap"}, "a measure's name"),
        ({"name": "Dist"}, "built-in measure"),
        ({"takes": "point"}, "must be a tuple"),
        ({"takes": ("pint",)}, "kind of component"),
        ({"bounds": (0, 21)}, "function and bounds must be functions"),
        ({"bounds": lambda a, b: (1, 0)}, "bounds must rise"),
        ({"bounds": lambda a, b: (0, np.inf)}, "be finite"),
        ({"function": lambda p, q: p}, "gives 2 numbers, and has bounds for 1"),
    ],
)
def test_bad_measures_are_refused(changes, message):
    def use():
        measure = tpgjax.Measure(**vars(GAP) | changes)
        features = tpgjax.parse_features(f"{measure.name}(player-opponent)", SOCCER, [measure])
        tpgjax.encode(features, np.zeros(5, np.float32))

    with pytest.raises(tpgjax.InputError, match=message):
        use()
