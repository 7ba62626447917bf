import jax
import numpy as np

import envs_jax
import tpgjax
from tpgjax.features.fixed_sets import tabular

encode_all = jax.jit(jax.vmap(tpgjax.encode, (None, 0)))


def distance(p, q):
    return abs(q - p)


def angle(p, q, r):
    return np.where((q == p) | (r == p), np.pi / 2, abs(np.angle((q - p) * np.conj(r - p))))


def test_tiles_follow_the_formula():
    env, rng = envs_jax.make("mini-soccer"), np.random.default_rng(0)
    obs = np.float32(rng.uniform((-3, -2, -3, -2, 0), (22, 11, 22, 11, 1), (2000, 5)))
    obs[:, 4], obs[:50, :2] = obs[:, 4].round(), obs[:50, 2:4]
    p, o = np.float64(obs[:, :4]).view(complex).T
    diagonal, turn = (0, np.hypot(21, 9)), (0, np.pi)

    def axis(value, bounds, offset, tiles=10):
        return tiles * (value - bounds[0]) / (bounds[1] - bounds[0]) + 2 * offset - 1, tiles

    flag = obs[:, 4] + 0.5, 2
    groups = {
        "Flag(player-has-ball)": [flag],
        "Dist(player-opponent)[0.1]": [axis(distance(p, o), diagonal, 0.1)],
        "Dist(player-opponent)[0.9, 7]": [axis(distance(p, o), diagonal, 0.9, 7)],
        "Dist(opponent-leftgoalcenter)[0.6]": [axis(distance(o, -1 + 4.5j), diagonal, 0.6)],
        "Dist-X(player-opponent)[0.3]": [axis((o - p).real, (-21, 21), 0.3)],
        "Dist-Y(opponent-center)[0.7]": [axis(5 - o.imag, (-9, 9), 0.7)],
        "Angle(player-opponent-rightgoaltop)[0.2]": [axis(angle(p, o, 19 + 6j), turn, 0.2)],
        "Point-X(opponent)[0]": [axis(o.real, (-1, 20), 0)],
        "Point-Y(player)": [axis(p.imag, (0, 9), 0.5)],
        "Min-Dist(player-lowerright-upperleft)": [
            axis(np.minimum(distance(p, 19), distance(p, 9j)), diagonal, 0.5)
        ],
        "Min-Angle(player-center-lowerleft-upperright)": [
            axis(np.minimum(angle(p, 10 + 5j, 0), angle(p, 10 + 5j, 19 + 9j)), turn, 0.5)
        ],
        "Interaction(Point-XY(player)[0.8] * Flag(player-has-ball) * Point-Y(opponent)[0.4])": [
            axis(p.real, (-1, 20), 0.8),
            axis(p.imag, (0, 9), 0.8),
            flag,
            axis(o.imag, (0, 9), 0.4),
        ],
    }
    tiles, first = np.asarray(encode_all(tpgjax.parse_features(list(groups), env), obs)), 0
    for ours, (name, axes) in zip(tiles.T, groups.items(), strict=True):
        places, shape = zip(*axes, strict=True)
        expected = np.ravel_multi_index(np.int32(np.floor(places)), shape, mode="clip")
        off_edge = (abs(places - np.round(places)) > 1e-4).all(0)
        assert off_edge.mean() > 0.99
        np.testing.assert_array_equal(ours[off_edge], first + expected[off_edge], name)
        first += np.prod(shape)


def test_the_table_has_a_tile_for_each_state():
    env = envs_jax.make("knight-joust")
    features = tabular(env.components, env.input_names)
    states = np.float32(np.indices((25,) * 4).reshape(4, -1).T)
    np.testing.assert_array_equal(encode_all(features, states)[:, 0], np.arange(25**4))


def test_components_in_another_order_do_not_share_compiled_code():
    def tile(*names):
        components = envs_jax.Components(scalars=dict.fromkeys(names, (0, 10)))
        env = type("Env", (), {"components": components, "input_names": ("a", "b")})
        return tpgjax.encode(tpgjax.parse_features("Scalar(a)", env), np.float32([2.5, 7.5]))

    assert tile("a", "b") == tile("b", "a") == 2
