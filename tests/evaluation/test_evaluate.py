import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import Guess, guess_policy, load_content, policy_content
from tpgjax.evaluation import tracing

KEY = jax.random.key(0)


class Discounted(Guess):
    discount = 0.5


class Lottery(Guess):
    def step(self, key, state, action):
        state, step = super().step(key, state, action)
        return state, step._replace(reward=state[1], terminated=state[0] > 0.7)


class Spoiled(Guess):
    """The observation or the reward turns into `poison` if the first noise is positive."""

    poison: float = 0.0
    in_reward: bool = False

    def step(self, key, state, action):
        following, step = super().step(key, state, action)
        poison = jnp.where(state[1] > 0, self.poison, 0)
        obs = step.obs.at[1].add(jnp.where(self.in_reward, 0, poison))
        reward = step.reward + jnp.where(self.in_reward, poison, 0)
        return following.at[1].set(-1), step._replace(obs=obs, reward=reward)


class Awkward(Guess):
    """Uses what a kernel cannot hold."""

    def step(self, key, state, action):
        state, step = super().step(key, state, action)
        marks = jnp.zeros(3).at[jnp.stack([action, 2])].add(step.reward)
        return state, step._replace(reward=jnp.linalg.solve(2 * jnp.eye(3), jnp.sort(marks)).sum())


class Wide(Guess):
    input_names = ("sign", *map(str, range(499)))


class Late(Wide):
    """After a step, its last two inputs are `extra`."""

    extra: float = 0.0

    def step(self, key, state, action):
        state, step = super().step(key, state, action)
        return state, step._replace(obs=jnp.append(step.obs[:-2], jnp.full(2, self.extra)))


@pytest.mark.parametrize(
    ("env", "expected"), [(Guess(), 10), (Discounted(), 2 - 0.5**9), (Awkward(), 10), (Wide(), 10)]
)
def test_known_returns(tmp_path, env, expected):
    returns = tpgjax.evaluate(guess_policy(tmp_path, env), env, KEY, 70)
    np.testing.assert_array_equal(returns, np.full(70, expected, np.float32), strict=True)


def test_an_episode_depends_on_its_number_and_not_on_the_batches(tmp_path):
    policy = guess_policy(tmp_path, Lottery())
    many = tpgjax.evaluate(policy, Lottery(), KEY, 150)
    assert len(set(many.tolist())) == 150
    for episodes in 3, 33:
        np.testing.assert_array_equal(
            tpgjax.evaluate(policy, Lottery(), KEY, episodes), many[:episodes]
        )
    np.testing.assert_array_equal(
        tpgjax.evaluate(policy, Lottery(), jax.random.PRNGKey(0), 3), many[:3]
    )


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("in_reward", [False, True])
def test_an_episode_that_stops_being_finite_ends_and_ranks_last(tmp_path, poison, in_reward):
    env = Spoiled(poison, in_reward)
    policy, starts = guess_policy(tmp_path, env), tpgjax.Starts.draw(env, KEY, 20)
    returns, steps = tpgjax.play(env, policy.actor(), policy.root[None], 1, starts)
    spoiled = np.asarray(starts.obs[:, 1] > 0)
    np.testing.assert_array_equal(returns[0], np.where(spoiled, -np.inf, 10))
    assert int(steps) == np.where(spoiled, 1, 10).sum()


def test_returns_match_an_agent_in_gymnasium(tmp_path, cartpole):
    learners = [{"action": 0, "program": []}, {"action": 1, "program": ["add r0 $angle"]}]
    policy = load_content(tmp_path, policy_content(learners=learners))
    gym, agent, lengths = gymnasium.make("CartPole-v1"), policy.agent(), []
    for obs in np.asarray(tpgjax.Starts.draw(cartpole, KEY, 20).obs):
        gym.reset()
        gym.unwrapped.state, length, over = obs, 0, False
        while not over:
            obs, _, over, _, _ = gym.step(agent(obs))
            length += 1
        lengths.append(length)
    np.testing.assert_array_equal(tpgjax.evaluate(policy, cartpole, KEY, 20), lengths)


def test_physics_can_be_swept(tmp_path, cartpole):
    policy = load_content(tmp_path, policy_content())
    sweep = jax.vmap(lambda force: tpgjax.evaluate(policy, cartpole.replace(force=force), KEY, 20))
    idle, pushing = sweep(jnp.array([0.0, 10.0]))
    np.testing.assert_array_equal(pushing, tpgjax.evaluate(policy, cartpole, KEY, 20))
    assert idle.max() < 150 < pushing.min()


def test_mistakes_are_named(tmp_path, cartpole):
    policy = load_content(tmp_path, policy_content())
    with pytest.raises(envs_jax.InputError, match="takes the inputs .* but guess gives"):
        tpgjax.evaluate(policy, Guess(), KEY)
    with pytest.raises(envs_jax.InputError, match="episodes must be .* the nearest is 1"):
        tpgjax.evaluate(policy, cartpole, KEY, 0)
    with pytest.raises(
        envs_jax.InputError, match=r"takes 4 inputs, not an array of shape \(1, 4\)"
    ):
        policy.agent()(np.zeros((1, 4)))
    with pytest.raises(envs_jax.InputError, match="input 2 of the observation is not finite"):
        policy.agent()([0, 0, np.nan, 0])


def test_misdeclared_environments_and_misplaced_arguments_are_named(tmp_path, cartpole):
    policy = load_content(tmp_path, policy_content())
    misnamed = type("Misnamed", (envs_jax.CartPole,), {"input_names": ("position", "angle")})
    nameless = type("Nameless", (envs_jax.Environment,), {"reset": None, "step": None})
    for mistake, message in [
        (lambda: tpgjax.Starts.draw(misnamed(), KEY, 1), "names 2 inputs, but observes the shape"),
        (nameless, "Nameless must declare name"),
        (lambda: envs_jax.Box(-1.0, 1.0), "two tuples"),
        (lambda: tpgjax.evaluate(policy, cartpole, 0), "key must come from jax.random.key"),
        (lambda: tpgjax.evaluate((policy,), cartpole, KEY), "expected a policy"),
        (lambda: policy.agent()((np.zeros(4), {})), "an observation of cartpole is not like"),
        (lambda: tpgjax.TPG.preset("paper", 3), "must be an envs_jax.Environment"),
    ]:
        with pytest.raises(envs_jax.InputError, match=message):
            mistake()


@pytest.mark.parametrize(("extra", "expected"), [(3e38, 10), (np.inf, -np.inf), (np.nan, -np.inf)])
def test_one_of_many_inputs_can_spoil_an_episode(tmp_path, extra, expected):
    env = Late(extra)
    assert tpgjax.evaluate(guess_policy(tmp_path, env), env, KEY, 3).tolist() == [expected] * 3


def test_one_episode_takes_the_memory_of_its_real_length(tmp_path, monkeypatch):
    class Endless(Guess):
        max_steps = 2 * 10**9

        def reset(self, key):
            return jnp.float32(0), jnp.zeros(2)

        def step(self, key, time, action):
            return time + 1, envs_jax.Step(jnp.full(2, time + 1), time, time >= 10, False)

    def blank(row, rows, blank=tracing.zero_rows):
        sizes.append(rows)
        assert rows < 100
        return blank(row, rows)

    sizes = []
    monkeypatch.setattr(tracing, "zero_rows", blank)
    monkeypatch.setattr(tracing, "_FIRST_RECORD", 8)
    obs, rewards = tracing.one_episode(guess_policy(tmp_path, Endless()), Endless(), KEY)
    assert (obs[:, 0].tolist(), rewards.tolist()) == ([*range(12)], [*range(11)])
    assert sizes == [4, 16]
