"""Pendulum, acrobot and the mountain cars against Gymnasium."""

import itertools
from types import SimpleNamespace

import chex
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
from tpgjax.backend.kernel import fits_kernel

KEY = jax.random.key(0)
IDS = {
    "pendulum": "Pendulum-v1",
    "acrobot": "Acrobot-v1",
    "mountain-car": "MountainCar-v0",
    "mountain-car-continuous": "MountainCarContinuous-v0",
}
STATES = {"pendulum": envs_jax.PendulumState.at, "acrobot": envs_jax.AcrobotState.at}
FIELDS = {"pendulum": ["angle", "spin"], "acrobot": ["angle1", "angle2", "spin1", "spin2"]}
BATCH = 1000  # One size, so that each environment compiles once.
each = pytest.mark.parametrize("name", IDS)
cars = pytest.mark.parametrize("name", ["mountain-car", "mountain-car-continuous"])


def coordinates(name, state):
    """Return our states as Gymnasium's."""
    return np.stack([getattr(state, f) for f in FIELDS.get(name, ["position", "velocity"])], 1)


@jax.jit
def step_all(env, states, actions, times):
    states = jax.vmap(STATES.get(env.name, envs_jax.MountainCarState))(*states.T, times)
    return jax.vmap(env.step, (None, 0, 0))(KEY, states, actions)


def random_actions(name, rng, count):
    """Half of the real actions are out of bounds."""
    space = envs_jax.make(name).action_space
    if isinstance(space, envs_jax.Discrete):
        return rng.integers(space.n, size=count, dtype=np.int32)
    return np.float32(rng.uniform(-2, 2, (count, 1)) * space.high)


def compare(name, states, actions=None, *, settings=None, physics=None, tolerance=None):
    """Step both from each state, assert that they agree, and return what happened."""
    states, gym = np.float32(states), gymnasium.make(IDS[name]).unwrapped
    vars(gym).update(physics or {})
    count = len(states)
    actions = random_actions(name, np.random.default_rng(0), count) if actions is None else actions
    rows = []
    for state, action in zip(states, actions, strict=True):
        gym.state = np.float64(state)
        rows.append((*gym.step(action)[:3], np.array(gym.state)))
    obs, reward, terminated, after = map(np.array, zip(*rows, strict=True))
    padded = [np.resize(x, (BATCH, *x.shape[1:])) for x in (states, actions, np.int32([0]))]
    ours = step_all(envs_jax.make(name, **settings or {}), *padded)
    following, step = jax.tree.map(lambda x: np.asarray(x)[:count], ours)
    tolerance = tolerance or {"pendulum": 2e-6, "acrobot": 2e-5}.get(name, 2e-8)
    np.testing.assert_allclose(step.obs, obs, rtol=2e-6, atol=tolerance)
    np.testing.assert_allclose(step.reward, reward, rtol=2e-6, atol=1e-7)
    np.testing.assert_array_equal(step.terminated, terminated)
    wrapped = after.copy()
    if name == "pendulum":  # Gymnasium's angle counts whole turns, which nothing observes.
        wrapped[:, 0] = np.angle(np.exp(1j * after[:, 0]))
    np.testing.assert_allclose(coordinates(name, following), wrapped, rtol=2e-6, atol=tolerance)
    return SimpleNamespace(before=states, after=after, reward=reward, ends=terminated)


def grid(*axes):
    return list(itertools.product(*axes))


def random_path(name):
    """Return the states and actions of Gymnasium's episodes, each action held for some steps."""
    gym, states = gymnasium.make(IDS[name]), []
    actions = random_actions(name, np.random.default_rng(1), 60).repeat(10, axis=0)
    gym.reset(seed=0)
    for action in actions:
        states.append(np.array(gym.unwrapped.state))
        if any(gym.step(action)[2:4]):
            gym.reset()
    return states, actions


@each
def test_random_paths_match(name):
    compare(name, *random_path(name))


CAR = {"max_speed": 0.01, "goal_position": -0.5, "goal_velocity": 0.005}
OTHER_PHYSICS = {
    "pendulum": {
        "gravity": ("g", 3.7),
        "mass": ("m", 2.0),
        "length": ("l", 0.7),
        "dt": ("dt", 0.02),
        "max_spin": ("max_speed", 3.0),
    },
    "acrobot": {
        "mass1": ("LINK_MASS_1", 1.3),
        "mass2": ("LINK_MASS_2", 0.8),
        "length1": ("LINK_LENGTH_1", 1.2),
        "center1": ("LINK_COM_POS_1", 0.7),
        "center2": ("LINK_COM_POS_2", 0.4),
        "inertia": ("LINK_MOI", 0.9),
        "dt": ("dt", 0.1),
        "max_spin1": ("MAX_VEL_1", 0.5),
        "max_spin2": ("MAX_VEL_2", 1.0),
    },
    "mountain-car": {"force": ("force", 0.002), "gravity": ("gravity", 0.003)},
    "mountain-car-continuous": {"force": ("power", 0.002)} | {k: (k, v) for k, v in CAR.items()},
}


@each
def test_other_physics_match(name):
    settings = {ours: value for ours, (_, value) in OTHER_PHYSICS[name].items()}
    physics = dict(OTHER_PHYSICS[name].values())
    compare(name, *random_path(name), settings=settings, physics=physics)


def test_the_pendulum_matches_at_its_speed_limit_and_across_the_bottom():
    seen = compare("pendulum", grid([-9, -3.14, -1.5, 0, 1.5, 3.14, 9], [-8, -7.9, -1, 1, 7.9, 8]))
    assert {-8, 8} <= set(seen.after[:, 1])
    angles = seen.after[abs(seen.before[:, 0]) < np.pi, 0]
    assert angles.min() < -np.pi < np.pi < angles.max()


def test_the_acrobot_matches_across_the_wraps():
    seen = compare("acrobot", grid([-3.1, 0, 3.1], [-3.1, 0, 3.1], [-2, 2], [-3, 3]))
    jumps = (seen.after - seen.before)[:, :2]
    assert (jumps.min(0) < -5).all()
    assert (jumps.max(0) > 5).all()


def test_the_acrobot_matches_at_its_speed_limits():
    limits = np.pi * np.array([4, 9])
    states = grid([-2, 0.5], [-2, -0.3, 1, 3], *np.outer(limits, [-1, 0, 1]))
    # Spins reach hundreds within such a step, and so does the gain on float32's rounding.
    seen = compare("acrobot", states, tolerance=5e-3)
    np.testing.assert_array_equal(seen.after[:, 2:].max(0), limits)
    np.testing.assert_array_equal(seen.after[:, 2:].min(0), -limits)


def test_the_acrobot_matches_on_both_sides_of_its_goal():
    seen = compare("acrobot", grid(np.linspace(1.9, 2.6, 100), [-0.5, 0.5], [0], [0]))
    heights = -np.cos(seen.after[:, 0]) - np.cos(seen.after[:, :2].sum(1))
    assert 0.995 < heights[~seen.ends].max() < 1 < heights[seen.ends].min() < 1.005
    assert set(seen.reward[seen.ends]) == {0}


@cars
def test_the_cars_match_at_the_walls_and_the_speed_limit(name):
    seen = compare(name, grid([-1.2, -1.19, -0.9, 0, 0.59, 0.6], np.linspace(-0.07, 0.07, 15)))
    position, velocity = np.float32(seen.after).T
    assert set(velocity[position == np.float32(-1.2)]) == {0}
    assert velocity[position == np.float32(0.6)].min() > 0
    assert set(np.float32([-0.07, 0.07])) <= set(velocity)


@cars
def test_the_cars_match_on_both_sides_of_the_goal(name):
    goal = envs_jax.make(name).goal_position
    seen = compare(name, grid(goal + np.linspace(-0.02, 0.02, 400), [-0.01, 0.01]))
    position, velocity = seen.after.T
    assert goal - 1e-3 < position[~seen.ends & (velocity > 0)].max() < goal
    assert goal <= position[seen.ends].min() < goal + 1e-3
    assert position[~seen.ends].max() > goal  # rolling backward


@pytest.mark.parametrize(
    ("name", "cost"), [("pendulum", 0.001 * 2**2), ("mountain-car-continuous", 0.1 * 5**2)]
)
def test_only_the_pendulum_clips_an_action_before_charging_for_it(name, cost):
    seen = compare(name, [[0, 0], [0, 0]], np.float32([[-5], [5]]))
    np.testing.assert_allclose(seen.reward, -cost, rtol=1e-6)


@each
def test_time_limits_and_spaces_match(name):
    env, gym = envs_jax.make(name), gymnasium.make(IDS[name])
    states = np.zeros((BATCH, len(FIELDS.get(name, "xv"))), np.float32)
    times = np.arange(BATCH, dtype=np.int32)
    after, step = step_all(
        env, states, random_actions(name, np.random.default_rng(0), BATCH), times
    )
    np.testing.assert_array_equal(after.time, times + 1)
    np.testing.assert_array_equal(step.truncated, times + 1 >= gym.spec.max_episode_steps)
    bounds = np.float32([gym.observation_space.low, gym.observation_space.high])
    traced = jax.jit(lambda env: [env.observation_space.low, env.observation_space.high])(env)
    np.testing.assert_array_equal(traced, bounds)
    scalars = [env.components.scalars[input_name] for input_name in env.input_names]
    np.testing.assert_array_equal(np.float32(scalars).T, bounds)
    if isinstance(theirs := gym.action_space, gymnasium.spaces.Discrete):
        assert env.action_space == envs_jax.Discrete(theirs.n)
    else:
        assert env.action_space == envs_jax.Box(tuple(theirs.low), tuple(theirs.high))


@each
def test_starts_match(name):
    env, gym = envs_jax.make(name), gymnasium.make(IDS[name]).unwrapped
    draw = jax.jit(lambda: jax.vmap(env.reset)(jax.random.split(KEY, 3000)))
    states, obs = draw()
    gym.reset(seed=0)
    theirs = np.array([[*gym.reset()[0], *gym.state] for _ in range(3000)])
    ours, spread = np.hstack([obs, coordinates(name, states)]), np.ptp(theirs, axis=0)
    gaps = abs(np.sort(ours, axis=0) - np.sort(theirs, axis=0))
    assert (gaps <= 0.07 * spread).all()
    assert (gaps[[0, -1]] <= 0.005 * spread).all()
    varied = [np.corrcoef(each[:, spread > 0].T) for each in (ours, theirs)]
    np.testing.assert_allclose(*varied, atol=0.1)
    assert not np.any(states.time)


@each
def test_steps_fit_a_kernel_and_stay_float32_under_x64(name):
    def play(env, action):
        state, obs = env.reset(KEY)
        return (state, obs), *env.step(KEY, state, action)

    action = random_actions(name, np.random.default_rng(0), 1)[0]
    assert fits_kernel(play, envs_jax.make(name), action)
    with jax.enable_x64():
        first, state, step = jax.eval_shape(
            play, jax.tree.map(np.float64, envs_jax.make(name)), action
        )
    chex.assert_trees_all_equal_shapes_and_dtypes(first, (state, step.obs))
    assert {leaf.dtype.name for leaf in state} == {"float32", "int32"}
    assert step.obs.dtype == step.reward.dtype == jnp.float32


def test_the_continuous_car_has_a_discrete_form_with_its_settings():
    discrete = envs_jax.make("mountain-car-continuous", gravity=0.002).discrete()
    settings = {"gravity": 0.002, "force": 0.0015, "goal_position": 0.45, "max_steps": 999}
    assert discrete == envs_jax.make("mountain-car", **settings)
