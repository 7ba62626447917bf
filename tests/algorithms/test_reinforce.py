import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tpgjax
from envs_jax import Box, Discrete, Mixed
from tests.helpers import Guess, assert_rate, guess_policy
from tpgjax import InputError, TPGReinforce
from tpgjax.learning.reinforce import Reinforce, explore, policy_gradient

KEY = jax.random.key(0)


class Console(Guess):
    """At best 2 a step: a dial at 3 + sign, a switch that tells the sign, and the third gear."""

    action_space = Mixed((Box((-7.0,), (13.0,)), Discrete(2), Discrete(3)))

    def step(self, key, state, action):
        (dial,), switch, gear = action
        following, step = super().step(key, state, switch)
        reward = step.reward - (dial - 3 - state[0]) ** 2 + jnp.float32(gear == 2)
        return following, step._replace(reward=reward)


class Diary(Console):
    """Ends at random, and its state keeps each step's sign, actions and reward."""

    def reset(self, key):
        obs, _ = super().reset(key)
        return (obs, jnp.int32(0), jnp.zeros((self.max_steps, 5))), obs

    def step(self, key, state, action):
        obs, time, diary = state
        _, step = Console().step(key, obs, action)
        entry = jnp.array([obs[0], action[0][0], *action[1:], step.reward], jnp.float32)
        return (step.obs, time + 1, diary.at[time].set(entry)), step._replace(
            terminated=obs[1] > 0.6
        )


class Trap(Guess):
    """Action 1 pays more, but now and then breaks the simulator."""

    def step(self, key, state, action):
        following, step = super().step(key, state, action)
        breaks = (action == 1) & (state[1] > 0.5)
        return following, step._replace(
            reward=jnp.where(breaks, jnp.nan, 1 + 99 * jnp.float32(action))
        )


@pytest.fixture
def base(tmp_path):
    """Its bids are 0 and the input named sign."""
    return guess_policy(tmp_path, Guess())


@pytest.mark.parametrize("textbook", [False, True])
def test_the_gradient_is_the_one_derived_by_hand(base, textbook):
    env, lanes, noise, gamma = Diary(), 128, 0.05, 0.9
    rng = np.random.default_rng(0)
    kernel, bias = np.float32(rng.normal(size=(8, 5)) / 4), np.float32(rng.normal(size=5) / 4)
    params = {"params": {"kernel": kernel, "bias": bias}}
    head = tpgjax.NetworkHead(tpgjax.Linear(5), params, noise, tpgjax.BidLayout.of(base.graph))

    @jax.jit
    def run(actor):
        buffer = Reinforce(env, actor, base.root, None, lanes, gamma).buffer()
        played = explore(env, actor, base.root, tpgjax.Starts.draw(env, KEY, lanes), buffer)
        return played.states, policy_gradient(actor, played, gamma, textbook)["params"]

    (_, lengths, diary), gradient = jax.device_get(
        run(head.actor(base.machine, base.graph, env.action_space))
    )
    sign, dial, switch, gear, reward = np.float64(diary).T  # each [time, lane]
    alive = np.arange(10)[:, None] < lengths
    returns = np.array(
        [(reward[t:] * gamma ** np.arange(10 - t)[:, None]).sum(0) for t in range(10)]
    )
    baseline = returns.sum(1, keepdims=True) / alive.sum(1, keepdims=True)
    weight = alive * (returns * gamma ** np.arange(10)[:, None] if textbook else returns - baseline)

    y = sign[..., None] * kernel[1] + bias
    mean, probability = np.tanh(y[..., 0]), 1 / (1 + np.exp(-y[..., 1]))
    softmax = np.exp(y[..., 2:]) / np.exp(y[..., 2:]).sum(-1, keepdims=True)
    slopes = np.dstack(
        [
            ((dial - 3) / 10 - mean) / noise**2 * (1 - mean**2),
            switch - probability,
            np.eye(3)[np.int32(gear)] - softmax,
        ]
    )
    np.testing.assert_allclose(
        gradient["bias"], np.einsum("tl,tlo->o", weight, slopes) / lanes, rtol=2e-3
    )
    np.testing.assert_allclose(
        gradient["kernel"][1], np.einsum("tl,tl,tlo->o", weight, sign, slopes) / lanes, rtol=2e-3
    )
    assert not np.delete(gradient["kernel"], 1, axis=0).any()
    assert_rate(switch[alive], probability[alive].mean())
    assert_rate(gear[alive] == 2, softmax[alive][:, 2].mean())


def test_a_memory_head_is_trained_only_at_the_end_of_a_phase():
    class Lever(Guess):
        def step(self, key, state, action):
            state, step = super().step(key, state, action)
            return state, step._replace(reward=jnp.float32(action))

    # No graph can overrule this head, which always takes the action that pays nothing.
    wrong = {"params": {"kernel": np.zeros((20, 1), "f"), "bias": np.float32([-0.1])}}
    algo = tpgjax.TPGAlternating(
        Lever(), wrong, roots=20, episodes=2, finalists=1, phase=3, batch=8
    )
    result = tpgjax.train(algo, 4)
    assert result.history.best.tolist() == [0, 0, 0, 10]
    assert result.history.env_steps[2] > 30 * 8 * 10 > result.history.env_steps[1]
    assert result.policy.head.params["params"]["bias"] > 0


def test_finds_the_optimum_of_a_mixed_task(base):
    algo = TPGReinforce(
        Console(), base, restarts=2, rounds=30, noise=0.02, learning_rate=0.05, spread=5
    )
    policy = tpgjax.train(algo).policy
    kernel, bias = (np.asarray(policy.head.params["params"][name]) for name in ("kernel", "bias"))
    np.testing.assert_allclose([kernel[1, 0], bias[0]], [0.1, 0], atol=0.02)
    assert tpgjax.evaluate(policy, Console(), KEY, 64).mean() > 19


@pytest.mark.slow
def test_another_module_and_optimizer(base, tmp_path):
    module = nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(1)])
    algo = TPGReinforce(
        Guess(), base, network=module, optimizer=optax.rmsprop(0.02), restarts=2, rounds=10
    )
    policy = tpgjax.train(algo).policy
    tpgjax.save_policy(policy, tmp_path / "mlp.json")
    with pytest.raises(InputError, match="'Sequential': pass one to load_policy"):
        tpgjax.load_policy(tmp_path / "mlp.json", Guess())
    with pytest.raises(InputError, match="must be finite numbers of shapes"):
        tpgjax.load_policy(tmp_path / "mlp.json", Guess(), module=nn.Sequential([nn.Dense(1)]))
    loaded = tpgjax.load_policy(tmp_path / "mlp.json", Guess(), module=module)
    assert tpgjax.evaluate(loaded, Guess(), KEY, 64).mean() > 9.5


@pytest.mark.slow
def test_an_environment_that_turns_nan_cannot_win(base):
    evolved = tpgjax.train(tpgjax.TPG(Trap(), roots=50, finalists=1, skip=0), 10)
    assert evolved.history.worst[0] == -np.inf
    assert np.isfinite(evolved.history.best[-1])

    algo = TPGReinforce(Trap(), base, restarts=2, updates=3)
    state, info = jax.jit(algo.step)(algo.init(KEY))
    assert info.best == -np.inf
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.params))
    assert (state.params["params"]["bias"] < 0).all()  # away from the action that breaks it
    greedy_and_careful = {"kernel": jnp.zeros((2, 8, 1)), "bias": jnp.array([[9.0], [-9.0]])}
    champion = jax.jit(algo.champion)(state._replace(params={"params": greedy_and_careful}))
    assert champion.head.params["params"]["bias"] == -9


def test_mistakes_are_named(base, cartpole):
    for make, message in [
        (lambda: TPGReinforce(Console()), "no discrete form to evolve on, so give a base"),
        (lambda: TPGReinforce(Guess()).init(KEY), "needs base=policy"),
        (lambda: TPGReinforce(cartpole, base), "takes the inputs"),
        (lambda: TPGReinforce(Guess(), "policy.json"), "expected a policy"),
        (lambda: TPGReinforce(Guess(), base).replace(env=cartpole), "takes the inputs"),
        (lambda: TPGReinforce(cartpole.replace(max_steps=10**6)), "max_steps × batch × features"),
        (lambda: TPGReinforce(Guess(), base, batch=1), "set textbook = true"),
        (
            lambda: TPGReinforce(Guess(), base, network=nn.Dense(3)).init(KEY),
            r"shape \(1,\), not \(3,\)",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            make()
