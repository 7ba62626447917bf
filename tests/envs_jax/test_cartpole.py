import chex
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax

KEY = jax.random.key(0)
step = jax.jit(lambda env, state, action: env.step(KEY, state, action))


def step_both(env, gym, action, time):
    """Take one step in both from the state of Gymnasium's. Returns whether the episode is over."""
    gym.unwrapped.state = np.float64(np.float32(gym.unwrapped.state))
    state = envs_jax.CartPoleState(*np.float32(gym.unwrapped.state), np.int32(time))
    state, ours = step(env, state, action)
    obs, reward, terminated, truncated, _ = gym.step(action)
    np.testing.assert_allclose(ours.obs, obs, rtol=2e-6, atol=2e-7)
    np.testing.assert_array_equal(state[:4], ours.obs)
    assert (ours.reward, ours.terminated, ours.truncated) == (reward, terminated, truncated)
    assert state.time == time + 1
    return terminated or truncated


@pytest.mark.parametrize("seed", range(10))
def test_random_episodes_match_gymnasium(cartpole, seed):
    gym, rng, time = gymnasium.make("CartPole-v1"), np.random.default_rng(seed), 0
    gym.reset(seed=seed)
    while not step_both(cartpole, gym, int(rng.integers(2)), time):
        time += 1
    assert 5 < time < 499


def test_a_balanced_pole_is_truncated_on_the_500th_step(cartpole):
    gym, time = gymnasium.make("CartPole-v1"), 0
    gym.reset(seed=0)
    while not step_both(cartpole, gym, int(gym.unwrapped.state @ [0.1, 0.3, 2, 1] > 0), time):
        time += 1
    assert time == 499


@pytest.mark.parametrize(("index", "limit"), [(0, 2.4), (2, np.radians(12))])
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("excess", [-1e-6, 1e-6])
def test_limits_match_gymnasium(cartpole, index, limit, side, excess):
    gym = gymnasium.make("CartPole-v1")
    gym.reset(seed=0)
    gym.unwrapped.state = np.eye(4)[index] * side * (limit + excess)
    assert step_both(cartpole, gym, 1, 0) == (excess > 0)


def test_other_physics_match_gymnasium_at_any_angle():
    env = envs_jax.make(
        "cartpole", gravity=3.7, cart_mass=2, pole_mass=0.5, half_length=0.8, force=4, dt=0.01
    )
    for angle in np.linspace(-7, 7, 15):
        gym = gymnasium.make("CartPole-v1", disable_env_checker=True)
        gym.reset(seed=0)
        physics = {"gravity": 3.7, "masspole": 0.5, "total_mass": 2.5, "length": 0.8, "tau": 0.01}
        vars(gym.unwrapped).update(physics, polemass_length=0.4, force_mag=4)
        gym.unwrapped.state = np.array([1, -2, angle, 3])
        step_both(env, gym, 0, 0)


def test_starts_and_spaces_match_gymnasium(cartpole):
    states, obs = jax.vmap(cartpole.reset)(jax.random.split(KEY, 5000))
    np.testing.assert_array_equal(np.transpose(states[:4]), obs)
    np.testing.assert_allclose(
        np.quantile(obs, [0, 0.25, 1], axis=0).T, [[-0.05, -0.025, 0.05]] * 4, atol=2e-3
    )
    assert abs(np.corrcoef(obs.T) - np.eye(4)).max() < 0.06
    gym = gymnasium.make("CartPole-v1")
    np.testing.assert_allclose(cartpole.observation_space.high, gym.observation_space.high)
    np.testing.assert_allclose(cartpole.observation_space.low, gym.observation_space.low)
    assert cartpole.action_space.n == gym.action_space.n


def test_physics_can_be_mapped(cartpole):
    state, obs = cartpole.reset(KEY)
    envs = jax.vmap(lambda force: cartpole.replace(force=force))(jnp.array([5.0, 10.0]))
    _, steps = jax.vmap(step, (0, None, None))(envs, state, 1)
    following, expected = step(cartpole, state, 1)
    np.testing.assert_allclose(steps.obs[1], expected.obs, rtol=1e-5)
    assert steps.obs[0, 1] < steps.obs[1, 1]
    chex.assert_trees_all_equal_shapes_and_dtypes((state, obs), (following, expected.obs))


@pytest.mark.parametrize(("action", "force"), [(0.3, 15), (-0.1, -5), (0, 0), (7, 50), (-7, -50)])
def test_the_continuous_form_pushes_with_50_newtons_times_the_clipped_action(action, force):
    gym = gymnasium.make("CartPole-v1")
    start, _ = gym.reset(seed=0)
    gym.unwrapped.force_mag = force
    env = envs_jax.make("cartpole-continuous")
    _, ours = step(env, envs_jax.CartPoleState(*start, np.int32(0)), np.float32([action]))
    np.testing.assert_allclose(ours.obs, gym.step(1)[0], rtol=2e-6, atol=2e-7)
    assert env.replace(gravity=3).discrete() == envs_jax.make("cartpole", gravity=3)


def test_a_step_stays_float32_under_float64_physics():
    state, _ = (env := envs_jax.make("cartpole")).reset(key := jax.random.key(0))
    with jax.enable_x64():
        _, step = jax.eval_shape(type(env).step, jax.tree.map(np.float64, env), key, state, 1)
    assert step.obs.dtype == np.float32
