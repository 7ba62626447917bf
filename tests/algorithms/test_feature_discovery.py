import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import assert_same

KEY = jax.random.key(0)
ENV = envs_jax.make("knight-joust")
ALGO = tpgjax.FeatureDiscovery(ENV)


def any_rule(groups, best, share):
    """The rules, told apart by a traced number so that they share compiled code."""
    rules = tpgjax.FeatureDiscovery.settings()["new_weights"].choices
    chosen = [share == each for each in (0, 0.25, 1)]
    results = [rules[name](groups, best, share) for name in ("zero", "optimistic", "rescaled")]
    return [
        jnp.select(chosen, list(map(jnp.float32, each))) for each in zip(*results, strict=True)
    ]


_ask = jax.jit(tpgjax.FeatureDiscovery.ask)


def ask(state, optimism=0.0):
    return _ask(ALGO.replace(new_weights=any_rule, optimism=optimism), state)


def members(agents):
    """Return each agent's groups, as text, and its weights."""
    features, weights = jax.device_get(agents)
    sets = [jax.tree.map(lambda array, i=i: array[i], features) for i in range(ALGO.agents)]
    blocks = np.split(weights, np.cumsum([sum(each.group_sizes()) for each in sets]))
    return [(tpgjax.notation(s, exact=True), w) for s, w in zip(sets, blocks, strict=False)]


def families(state, brood):
    """Yield each child's number and weights, and its parent's."""
    old = members(state.agents)
    survivors = {tuple(old[i][0]): (i, old[i][1]) for i in state.survivors.tolist()[:15]}
    for i, (groups, weights) in list(enumerate(members(brood.agents)))[15:]:
        yield i, weights, *survivors[tuple(groups[:-1])]


@pytest.fixture(scope="module")
def result():
    return tpgjax.train(ALGO, generations=5)


def test_it_learns_and_reports_its_champions(result):
    history, state = result.history, result.state
    assert history.mean[0] < 330 < history.mean[-1] < history.best[-1]
    assert tpgjax.evaluate(result.policy, ENV, KEY, 256).mean() > 360
    assert ", ".join(tpgjax.notation(result.policy.features)) in history.features
    assert (history.groups[0], state.survivor_count) == (100, 15)
    assert state.fitness[0] == pytest.approx(history.best[-1])
    assert (np.diff(state.fitness[:15]) <= 0).all()


def test_the_first_generation_has_one_optimistic_group_each(result):
    state = result.state._replace(survivor_count=jnp.int32(0))
    state = state._replace(agents=jax.tree.map(np.zeros_like, state.agents))
    agents = members(ask(state).agents)
    assert {len(groups) for groups, _ in agents} == {1}
    assert len({groups[0] for groups, _ in agents}) == 100
    assert all((weights == 500).all() for _, weights in agents)


@pytest.mark.parametrize(
    ("optimism", "rule"),
    [
        (0.0, lambda f: (1, 0)),
        (0.25, lambda f: (1, 0.25 * 500 / f)),
        (1.0, lambda f: (f / (f + 1), 500 / (f + 1))),
    ],
    ids=["zero", "optimistic", "rescaled"],
)
def test_survivors_stay_and_children_inherit(result, optimism, rule):
    state, brood = result.state, ask(result.state, optimism)
    old, counts = members(state.agents), state.agents.features.count.tolist()
    for new, i in zip(members(brood.agents), state.survivors.tolist()[:15], strict=False):
        np.testing.assert_equal(new, old[i])
    for _, weights, parent, inherited in families(state, brood):
        (factor, fresh), (kept, new) = rule(counts[parent]), np.split(weights, [len(inherited)])
        np.testing.assert_allclose(kept, factor * inherited, rtol=1e-6)
        np.testing.assert_allclose(new, fresh, rtol=1e-6)
        assert len(new) >= 10


def test_a_child_with_zero_new_weights_acts_as_its_parent(result):
    def returns(agents, i):
        policy = tpgjax.FeaturePolicy(ENV, *one(agents, i, 2000)).trimmed()
        return tpgjax.evaluate(policy, ENV, KEY, 256)

    brood, one = ask(result.state), jax.jit(tpgjax.Agents.one, static_argnums=2)
    for child, _, parent, _ in list(families(result.state, brood))[:10]:
        assert_same(returns(brood.agents, child), returns(result.state.agents, parent))


class Tiny(envs_jax.Environment):
    """One step, which pays for telling whether the second input is the greater."""

    name = "tiny"
    input_names = ("a", "b")
    action_space = envs_jax.Discrete(2)
    components = envs_jax.Components(scalars={"a": (0, 1), "b": (0, 1)})
    max_steps = 1

    def reset(self, key):
        obs = jnp.stack(envs_jax.chance.uniforms(key, 2))
        return obs, obs

    def step(self, key, obs, action):
        reward = jnp.float32((obs[1] > obs[0]) == (action == 1))
        return obs, envs_jax.Step(obs, reward, jnp.bool_(True), jnp.bool_(False))


GAP = tpgjax.Measure("Gap", ("scalar", "scalar"), lambda a, b: a - b, lambda *_: (-1, 1))


def centred(key, features):
    return features.tiling(GAP, [0, 1], 0.5), features.count == 0


def test_own_featurizers_work_and_growing_changes_no_result():
    algo = tpgjax.FeatureDiscovery(Tiny(), agents=4, featurizers={GAP: 1e-6, centred: 1})
    step = jax.jit(tpgjax.FeatureDiscovery.step)
    first = jax.jit(algo.init)(KEY)
    # Two generations need more than 40 tiles, and three fit in 160.
    state = first._replace(
        agents=first.agents.resized(2, 40), best=(first.best[0].resized(2), first.best[1][:20])
    )
    algo = algo.replace(featurizers={GAP: 1, centred: 1e6})
    state, info = step(algo, state)
    assert tpgjax.notation(info.features, exact=True) == ["Gap(a-b)[0.5]"]
