"""The feature paper's three domains, against their rules in plain Python."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax import Point
from envs_jax.games.keepaway import KeepawayState
from envs_jax.games.knight_joust import JoustState
from envs_jax.games.mini_soccer import SoccerState
from envs_jax.random import uniforms
from tests.helpers import assert_rate, assert_uniform

COUNT = 4000
KEYS = jax.random.split(jax.random.key(0), COUNT)
norm = np.linalg.norm


def joust(obs, action, draws):
    x, y, other_x, other_y = obs
    shift = [0, -2, 2][action]
    if 0 <= x + shift <= 24:
        x, y = x + shift, y + 1
    if draws[0] < 0.9:
        other_x += np.sign(x - other_x)
    if other_y > y:
        other_y -= 1
    elif other_y < y and draws[1] < 0.8:
        other_y += 1
    reward = 20 * (action == 0) + 20 * (y == 24)
    return [x, y, other_x, other_y], reward, y == 24 or (x, y) == (other_x, other_y)


def keepaway(obs, action, draws):
    keepers, takers = np.split(obs.reshape(5, 2), [3])
    lost = False
    for taker, draw in zip(takers, draws, strict=False):
        gap, line = taker - keepers[0], keepers[action] - keepers[0]
        if action == 0:
            lost |= draw < max(0, min(1 / (norm(gap) + 0.1), 1) - 0.5)
        else:
            off_line = gap - line * (gap @ line) / (line @ line) if line.any() else gap
            lost |= draw < 1 / (norm(off_line) + 4) + 0.1

    def run(taker, heading):
        return np.clip(taker + heading / (norm(heading) + 0.1), 0, 25)

    angles = 2 * np.pi * draws[2:]
    keepers = np.clip(keepers + np.transpose([np.cos(angles), np.sin(angles)]), 0, 25)
    first, second = (run(taker, keepers[0] - taker) for taker in takers)
    if norm(second - first) < 1:
        second = run(second, second - first)
    order = [[0, 1, 2], [1, 0, 2], [2, 0, 1]][action]
    return [*keepers[order].ravel(), *first, *second], 1 - lost, lost


def soccer(obs, action, draws):
    player, opponent, ball = obs[:2], obs[2:4], obs[4]
    dx, dy = (player if ball else (-1, 4.5)) - opponent
    if draws[0] < 0.2:
        reply = 4
    elif abs(dx) > (1.5 if ball else 1) * abs(dy):
        reply = 2 if dx < 0 else 3
    else:
        reply = 1 if dy < 0 else 0

    def move(start, action, goal):
        x, y = end = start + [(0, 1), (0, -1), (-1, 0), (1, 0), (0, 0)][action]
        return end if (0 <= x <= 19 and 0 <= y <= 9) or (x == goal and 3 <= y <= 6) else start

    mine = move(player, action, 20 if ball else None)
    theirs = move(opponent, reply, None if ball else -1)
    if (mine == theirs).all():
        return [*player, *opponent, 1 - ball], 0, False
    reward = int(mine[0] == 20) - int(theirs[0] == -1)
    return [*mine, *theirs, ball], reward, reward != 0


def close_pairs(rng, high):
    """Two players on a grid, often at its edges and often near each other."""
    player = rng.integers(-3, np.add(high, 4), (COUNT, 2)).clip(0, high)
    reach = rng.choice([1, 2, 20], (COUNT, 1))
    opponent = (player + rng.integers(-reach, reach + 1, (COUNT, 2))).clip(0, high)
    return np.float32(np.hstack([player, opponent]))


def points(obs):
    return tuple(map(Point, obs.T[0::2], obs.T[1::2]))


def joust_states(rng, time):
    obs = close_pairs(rng, (24, 23))
    return obs, JoustState(*points(obs), time)


def keepaway_states(rng, time):
    spread = rng.choice([1, 10], (COUNT, 1, 1)) * rng.normal(size=(COUNT, 5, 2))
    obs = np.float32(rng.uniform(0, 25, (COUNT, 1, 2)) + spread).clip(0, 25).reshape(COUNT, 10)
    obs[:200, 2:4] = obs[:200, :2]  # a pass with no direction
    return obs, KeepawayState(points(obs)[:3], points(obs)[3:], time)


def soccer_states(rng, time):
    obs, ball = close_pairs(rng, (19, 9)), np.float32(rng.integers(2, size=COUNT))
    return np.c_[obs, ball], SoccerState(*points(obs), ball, time)


@pytest.mark.parametrize(
    ("name", "rules", "states", "limit", "rewards"),
    [
        ("knight-joust", joust, joust_states, 1000, {0, 20, 40}),
        ("keepaway", keepaway, keepaway_states, 1000, {0, 1}),
        ("mini-soccer", soccer, soccer_states, 400, {-1, 0, 1}),
    ],
)
def test_steps_follow_the_rules(name, rules, states, limit, rewards):
    env, rng = envs_jax.make(name), np.random.default_rng(0)
    time = rng.integers(limit - 3, limit, COUNT, np.int32)
    obs, state = states(rng, time)
    actions = rng.integers(env.action_space.n, size=COUNT, dtype=np.int32)
    play = jax.vmap(lambda key, *rest: (*env.step(key, *rest), uniforms(key, 5)))
    after, step, draws = jax.device_get(jax.jit(play)(KEYS, state, actions))
    expected = map(rules, np.float64(obs), actions, np.float64(draws).T)
    seen, reward, terminated = zip(*expected, strict=True)
    np.testing.assert_allclose(step.obs, seen, atol=2e-4)
    np.testing.assert_array_equal(np.transpose(jax.tree.leaves(after)[:-1]), step.obs)
    np.testing.assert_array_equal(step.reward, reward)
    np.testing.assert_array_equal(step.terminated, terminated)
    np.testing.assert_array_equal(step.truncated, time + 1 == limit)
    assert set(reward) == rewards
    assert (step.obs >= env.observation_space.low).all()
    assert (step.obs <= env.observation_space.high).all()


@functools.cache
def random_play(name):
    """Return the first observation, the return and the length of each of many episodes."""
    env = envs_jax.make(name)

    def episode(key):
        def turn(carry):
            state, total, time, _ = carry
            action = jnp.int32(uniforms(jax.random.fold_in(key, 2 * time), 1)[0] * actions)
            state, step = env.step(jax.random.fold_in(key, 2 * time + 1), state, action)
            total += env.discount ** jnp.float32(time) * step.reward
            return state, total, time + 1, step.terminated | step.truncated

        (state, obs), actions = env.reset(key), env.action_space.n
        _, total, time, _ = jax.lax.while_loop(lambda c: ~c[3], turn, (state, 0.0, 0, False))
        return obs, total, time

    keys = jax.random.split(jax.random.key(1), 20_000)
    return jax.device_get(jax.jit(jax.vmap(episode))(keys))


@pytest.mark.parametrize(
    ("name", "mean_return", "mean_length"),
    [("knight-joust", 116.64, 16.75), ("keepaway", 3.173, 4.173), ("mini-soccer", -0.2895, 26.32)],
)
def test_a_random_policy_does_as_in_the_c_program(name, mean_return, mean_length):
    for values, mean in zip(random_play(name)[1:], (mean_return, mean_length), strict=True):
        assert abs(values.mean() - mean) < 4 * values.std() / np.sqrt(len(values))


def test_starts():
    x, y, other_x, other_y = random_play("knight-joust")[0].T
    assert_uniform(x, range(25))
    assert_uniform(other_x, range(25))
    assert_rate(x == other_x, 1 / 25)
    assert (set(y), set(other_y)) == ({0}, {24})
    assert (random_play("keepaway")[0] == [2, 2, 23, 2, 2, 23, 14.5, 10.5, 10.5, 14.5]).all()
    obs = random_play("mini-soccer")[0]
    assert (obs[:, :4] == [5, 3, 15, 6]).all()
    assert_uniform(obs[:, 4], [0, 1])


@pytest.mark.slow
def test_tpg_trains_on_a_domain():
    algo = tpgjax.TPG(envs_jax.make("knight-joust"), roots=20, episodes=8)

    def run(key):
        return jax.lax.scan(lambda state, _: algo.step(state), algo.init(key), length=10)[1]

    # A random policy scores 117.
    assert jax.jit(run)(jax.random.key(0)).median[-1] > 200


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"points": "ball"}, "tuples of names"),
        ({"points": ("ball",)}, "points need a field"),
        ({"flags": ("a b",)}, "letters, digits"),
        ({"flags": ("a",), "scalars": {"a": (0, 1)}}, "the same name"),
        ({"scalars": {"a": (1, 1)}}, "bounds of a must rise"),
        ({"scalars": {"a": (0, np.inf)}}, "a must be a number"),
        ({"scalars": {"a": 3}}, "a needs two numbers"),
        ({"scalars": ("a",)}, "scalars maps each name"),
        ({"flags": (1,)}, "letters, digits"),
        ({"points": ("ball",), "field": ((0, 0), (1, 1))}, "points need a field"),
    ],
)
def test_bad_components_are_refused(declared, message):
    with pytest.raises(envs_jax.InputError, match=message):
        envs_jax.Components(**declared)
