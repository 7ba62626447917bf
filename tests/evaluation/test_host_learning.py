"""Sarsa and REINFORCE in Gymnasium, against plain readings of what the simulator saw."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import envs_jax
import tpgjax
from tests.helpers import assert_same, load_content, policy_content

KEY = jax.random.key(0)
EPISODES = []  # each a list of (observation, action, reward, next observation, terminated)


class Signs(gymnasium.Env):
    """Pays 1 for telling the sign of its first input. Its second is a flag. It ends at random."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, ending=0.1, trap=False):
        self.ending, self.trap = ending, trap

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = []
        EPISODES.append(self.steps)
        return self.observe(), {}

    def observe(self):
        self.obs = np.float32([self.np_random.uniform(-1, 1), self.np_random.integers(2)])
        return self.obs

    def step(self, action):
        before, reward = self.obs, float((self.obs[0] > 0) == action)
        reward = np.nan if self.trap and action and before[1] else reward
        ends = self.np_random.random() < self.ending
        self.steps.append((before, int(action), reward, self.observe(), ends))
        return self.obs, reward, ends, False, {}


gymnasium.register("Signs-v0", Signs, max_episode_steps=10)


def signs(**settings):
    return envs_jax.make("gymnasium:Signs-v0", **settings)


def first_step(algo):
    """Return the first state, the second and its diagnostics, with only that step in EPISODES."""
    state = jax.jit(algo.init)(KEY)
    EPISODES.clear()
    return state, *algo.step(state)


@pytest.mark.slow
def test_sarsa_learns_as_dense_sarsa_does_whatever_the_copies():
    """With one copy, the agents play one after another, so the log tells whose an episode is."""
    features = "Scalar(x0), Interaction(Scalar(x0) * Flag(x1))"
    env = signs(copies=1, max_steps=1000)
    algo = tpgjax.Sarsa(env, agents=3, episodes=250, features=features, trace_decay=0.8)
    _, state, info = first_step(algo)
    assert info.env_steps == sum(map(len, EPISODES)) > 3 * 2048  # So the traces are flushed.

    def tiles(obs):
        place = min(int(5 * obs[0] + 5), 9)
        return [place, 10 + 2 * place + int(obs[1])]

    means = []
    for agent, learned in enumerate(np.split(np.asarray(state.agents.weights), 3)):
        weights, own = np.zeros((30, 2)), EPISODES[250 * agent :][:250]
        for steps in own:
            traces = np.zeros_like(weights)
            for t, (obs, action, reward, after, ends) in enumerate(steps):
                ahead = 0 if ends else weights[tiles(after), steps[t + 1][1]].sum()
                error = reward + ahead - weights[tiles(obs), action].sum()
                traces *= 0.8
                traces[tiles(obs)] = np.arange(2) == action
                weights += 0.1 / 2 * error * traces
        np.testing.assert_allclose(learned, weights, atol=2e-4)
        means.append(np.mean([sum(step[2] for step in steps) for steps in own]))
    np.testing.assert_allclose(state.totals, means, rtol=1e-6)
    assert len(set(means)) == 3
    assert_same(first_step(algo.replace(env=env.replace(copies=2)))[1:], (state, info))


def test_sarsa_learns_to_avoid_a_step_that_is_not_finite():
    features = "Interaction(Scalar(x0)[0.5, 2] * Flag(x1))"
    algo = tpgjax.Sarsa(signs(trap=True), agents=1, episodes=100, features=features)
    _, state, info = first_step(algo)
    assert info.best == -np.inf
    assert not any(np.isnan(step[2]) for steps in EPISODES for step in steps[:-1])
    assert tpgjax.predict(algo.champion(state), [[1, 1], [-1, 1]]).tolist() == [0, 0]


def test_reinforce_follows_the_gradient_derived_by_hand_whatever_the_copies(tmp_path):
    env = signs()
    learners = [{"action": 0, "program": []}, {"action": 1, "program": ["add r0 $x0"]}]
    content = policy_content(learners=learners)
    content["environment"] = {"name": env.name, "inputs": ["x0", "x1"], "actions": 2}
    base = load_content(tmp_path, content, env=env)
    rules = {"optimizer": "sgd", "learning_rate": 0.5, "spread": 4, "gamma": 0.9}
    algo = tpgjax.TPGReinforce(env, base, restarts=2, updates=1, batch=16, **rules)
    before, after, info = first_step(algo)
    assert info.env_steps == sum(map(len, EPISODES))
    for restart, rate in enumerate([0.5, 0.125]):
        table = np.zeros((10, 16, 4))
        for lane, steps in enumerate(EPISODES[16 * restart :][:16]):
            table[: len(steps), lane] = [(obs[0], *rest[:2], 1) for obs, *rest in steps]
        sign, action, reward, alive = np.moveaxis(table, 2, 0)
        returns = np.array([0.9 ** np.arange(10 - t) @ reward[t:] for t in range(10)])
        baseline = returns.sum(1, keepdims=True) / alive.sum(1, keepdims=True).clip(1)
        old, new = (jax.tree.map(np.asarray, s.params["params"]) for s in (before, after))
        chance = 1 / (1 + np.exp(-sign * old["kernel"][restart, 1] - old["bias"][restart]))
        terms = rate / 16 * alive * (returns - baseline) * (action - chance)
        changes = (new["bias"] - old["bias"])[restart], (new["kernel"] - old["kernel"])[restart, 1]
        np.testing.assert_allclose(np.ravel(changes), [terms.sum(), (terms * sign).sum()], 1e-3)
    assert_same(first_step(algo.replace(env=env.replace(copies=3)))[1:], (after, info))


SMALL = {
    "sarsa-tabular": {"agents": 16, "episodes": 40, "trace_decay": 0, "epsilon": 0.5},
    "feature-discovery": {"agents": 17, "episodes": 30, "online": True, "programs": 2},
    "tpg-reinforce": {"roots": 60, "generations": 6, "change_action": 0.5},
    "tpg-alternating": {"roots": 20, "phase": 2, "updates": 3, "batch": 16},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_each_learns_counts_its_steps_and_resumes(name, tmp_path):
    algo = tpgjax.ALGORITHMS[name](signs(ending=0.0), **SMALL[name])
    length, counts = "rounds" if name == "tpg-reinforce" else "generations", []

    def count(generation, info):
        counts.append(sum(map(len, EPISODES)) - info.env_steps)
        EPISODES.clear()

    whole = tpgjax.train(algo.replace(**{length: 4}), callback=count)
    assert counts[-3:] == [0, 0, 0]
    assert tpgjax.evaluate(whole.policy, algo.env, KEY, 50).mean() > 8
    tpgjax.train(algo.replace(**{length: 2}), checkpoints=tmp_path)
    counts.clear()
    EPISODES.clear()
    parts = tpgjax.train(algo.replace(**{length: 4}), checkpoints=tmp_path, callback=count)
    assert counts[-3] == -parts.history.env_steps[-3]  # Nothing played for the restored ones.
    assert_same(parts.state, whole.state)
    assert tpgjax.listing(parts.policy) == tpgjax.listing(whole.policy)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sarsa", "tpg-reinforce"])
def test_the_number_of_workers_changes_nothing(name):
    env = envs_jax.make("gymnasium:CartPole-v1", max_steps=50)
    small = {"episodes": 10} if name == "sarsa" else {"roots": 20, "rounds": 2}
    algo = tpgjax.ALGORITHMS[name](env, generations=2, **small)
    assert_same(*(tpgjax.train(algo, workers=count).state for count in (1, 2)))
