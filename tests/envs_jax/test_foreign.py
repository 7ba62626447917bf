"""Gymnasium's spaces and gymnax's environments, against those libraries themselves."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import envs_jax
from envs_jax import Box, Discrete, InputError, Mixed
from envs_jax.adapters.foreign_spaces import Spaces
from tpgjax.heads.actions import decode

NESTED = spaces.Dict(
    gear=spaces.Discrete(3, start=-1),
    rest=spaces.Tuple(
        [
            spaces.Box(np.array([[0.1, -5]]), np.array([[0.3, 7]]), dtype=float),
            spaces.MultiDiscrete([2, 4], start=[5, 0]),
            spaces.MultiBinary(2),
        ]
    ),
)


def test_observations_are_flattened_as_gymnasium_does_it():
    both, batched = Spaces(NESTED, NESTED), gymnasium.vector.utils.batch_space(NESTED, 9)
    batched.seed(0)
    batch = batched.sample()
    singles = list(gymnasium.vector.utils.iterate(batched, batch))
    expected = np.float32([spaces.flatten(NESTED, each) for each in singles])
    np.testing.assert_array_equal(both.inputs(batch), expected)
    np.testing.assert_array_equal(both.inputs(singles[3]), expected[3])
    assert both.input_names[:4] == ("gear_is_-1", "gear_is_0", "gear_is_1", "rest_0_0_0")
    assert both.observation_space.high == tuple(spaces.flatten_space(NESTED).high)
    assert len(set(both.input_names)) == expected.shape[1]


def test_the_extreme_actions_are_those_of_the_space():
    both = Spaces(NESTED, NESTED)
    choices = Discrete(2), Discrete(4), Discrete(2), Discrete(2)
    assert both.action_space == Mixed((Discrete(3), Box((0.1, -5), (0.3, 7)), *choices))
    lowest = both.action((np.int32(0), np.float32([0.1, -5]), *np.int32([0, 0, 0, 0])))
    highest = both.action((np.int32(2), np.float32([0.3, 7]), *np.int32([1, 3, 1, 1])))
    assert lowest in NESTED
    assert highest in NESTED
    assert (lowest["gear"], highest["gear"], *highest["rest"][1]) == (-1, 1, 6, 3)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
@pytest.mark.parametrize("xp", [np, jax.numpy])
def test_whole_actions_reach_each_member_of_their_space_and_no_other(dtype, xp):
    few, many = (
        Spaces(NESTED, spaces.Box(np.array([0, 120]), np.array([high, 127]), dtype=dtype))
        for high in (7, 8)
    )
    assert (few.action_space, many.action_space) == (Discrete(64), Box((0, 120), (8, 127)))
    outputs = np.float32([*np.linspace(-1, 1, 40), -9, 9, np.nan])
    with jax.numpy_rank_promotion("allow"):
        rounded = many.action(np.asarray(decode(many.action_space, [outputs] * 2)).T, xp)
    chosen = few.action(np.arange(64), xp)
    assert all(np.issubdtype(x.dtype, dtype if xp is np else np.integer) for x in (rounded, chosen))
    assert [set(column.tolist()) for column in rounded.T] == [{*range(9)}, {*range(120, 128)}]
    assert chosen.tolist() == [[a, b] for a in range(8) for b in range(120, 128)]


def test_small_types_and_large_starts():
    small = spaces.MultiDiscrete([100, 3], dtype=np.int8, start=[28, -128])
    both = Spaces(small, spaces.Tuple([small, spaces.Discrete(2, start=2**40)]))
    flags = np.flatnonzero(both.inputs(both.fit(np.int8([127, -128]))))
    assert [both.input_names[i] for i in flags] == ["x0_is_127", "x1_is_-128"]
    assert both.action_space == Mixed((Discrete(100), Discrete(3), Discrete(2)))
    highest, far = both.action(tuple(np.int32([99, 2, 1])))
    assert (highest.tolist(), highest.dtype, far) == ([127, -126], np.int8, 2**40 + 1)


def test_only_names_that_collide_are_changed():
    one = spaces.Box(0, 1, ())
    space = spaces.Dict(a=spaces.Dict(b=one), a_b=one, a_b__2=one, c=one)
    assert Spaces(space, NESTED).input_names == ("a_b", "a_b__3", "a_b__2", "c")


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Text(5), spaces.Discrete(2), "observation of the space Text"),
        (
            spaces.Discrete(2),
            spaces.Tuple([spaces.Sequence(NESTED)]),
            "action of the space Sequence",
        ),
        (spaces.Discrete(2), spaces.Box(0, np.inf), "finite, real bounds, unlike Box"),
        (spaces.Discrete(2), spaces.Box(0, np.inf, dtype=int), "finite, real bounds"),
        (spaces.Discrete(2), spaces.Box(0, 2**30, dtype=int), "whole actions must lie within"),
        (spaces.Discrete(2), spaces.Tuple([]), "no action"),
        (spaces.Discrete(10**12), spaces.Discrete(2), "number of inputs"),
    ],
)
def test_other_spaces_are_refused_by_name(observations, actions, message):
    with pytest.raises(InputError, match=message):
        Spaces(observations, actions)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gymnasium:CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("gymnasium:Pendulum-v1", {"gg": 3}, "did you mean 'g'"),
        ("gymnasium:Pendulum-v1", {"g": "moon"}, "TypeError"),
        ("gymnasium:FrozenLake-v1", {"map_name": "5x5"}, "KeyError: '5x5'"),
        ("gymnax:Pendulum-v1", {"max_torque": -1}, "gymnax:Pendulum-v1: "),
        ("gymnasium:Blackjack-v1", {}, "no time limit"),
        ("gymnax:Breakout", {}, "did you mean 'Breakout-MinAtar'"),
        ("gymnax:CartPole-v1", {"gravty": 3}, "did you mean 'gravity'"),
        ("gymnax:CartPole-v1", {"gravity": "moon"}, "gravity must be a number"),
        ("tests.helpers:Gues", {}, "cannot import .* no attribute 'Gues'"),
        ("tests.helpers:STORED", {}, "must be an envs_jax.Environment or a gymnasium.Env"),
    ],
)
def test_mistakes_in_a_name_or_a_setting(name, settings, message, request):
    if "gymnax" in name:
        request.getfixturevalue("gymnax")
    with pytest.raises(InputError, match=message):
        envs_jax.make(name, **settings)


@jax.numpy_dtype_promotion("standard")
@jax.numpy_rank_promotion("allow")
def test_minatar_plays_as_in_gymnax_but_does_not_reset(gymnax):
    env, (theirs, params) = (
        envs_jax.make("gymnax:Breakout-MinAtar"),
        gymnax.make("Breakout-MinAtar"),
    )
    key, advance = jax.random.key(0), jax.jit(env.step)
    state, obs = jax.jit(env.reset)(key)
    assert np.asarray(obs)[env.input_names.index("x9_4_0")] == 1  # the paddle
    for action in np.random.default_rng(0).integers(3, size=200, dtype=np.int32):
        _, _, reward, terminated, _, info = theirs.step(key, state, action, params)
        state, step = advance(key, state, action)
        np.testing.assert_array_equal(step.obs, env.inputs_of(info["final_observation"]))
        assert (step.reward, step.terminated) == (reward, terminated)
        if terminated:
            break
    assert terminated


@pytest.mark.usefixtures("gymnax")
def test_gymnax_parameters_are_traced_and_its_sizes_are_not():
    env = envs_jax.make("gymnax:Pendulum-v1", g=3, max_steps=7)
    envs_jax.check(env, episodes=0)
    assert (env.params.g, env.params.max_steps_in_episode, env.max_steps) == (3, 7, 7)
    assert jax.vmap(lambda g: env.replace(g=g).params.g)(np.float32([1, 2])).tolist() == [1, 2]
    assert jax.tree.structure(env) == jax.tree.structure(envs_jax.make(env.name, **env.values()))
    assert len(envs_jax.make("gymnax:Catch-bsuite", rows=4).input_names) == 20


def test_a_gymnax_observation_must_fit_its_space(gymnax, monkeypatch):
    env = envs_jax.make("gymnax:CartPole-v1")
    for shape, message in ((3,), r"has the shape \(3,\)"), ((2, 4), "has 8 values, not 4"):
        monkeypatch.setattr(env.functions.env, "get_obs", lambda *_, s=shape, **__: np.zeros(s))
        with pytest.raises(InputError, match=f"gymnax:CartPole-v1: observation {message}"):
            jax.eval_shape(lambda key: env.reset(key), jax.random.key(0))
