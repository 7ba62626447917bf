import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import assert_same
from tpgjax.algorithms.feature_discovery import Trained
from tpgjax.features.evolution import Credit

KEY = jax.random.key(0)
ENV = envs_jax.make("knight-joust")
ALGO = tpgjax.FeatureDiscovery.preset("paper", ENV)


def any_rule(groups, best, share):
    """The rules, told apart by a traced number so that they share compiled code."""
    rules = tpgjax.FeatureDiscovery.settings()["new_weights"].choices
    chosen = [share == each for each in (0, 0.25, 1)]
    results = [rules[name](groups, best, share) for name in ("zero", "optimistic", "rescaled")]
    return [jnp.select(chosen, list(map(jnp.float32, each))) for each in zip(*results, strict=True)]


_ask = jax.jit(tpgjax.FeatureDiscovery.ask)


def ask(state, optimism=0.0):
    return _ask(ALGO.replace(new_weights=any_rule, optimism=optimism), state)


def members(agents):
    """Return each agent's groups, as text, and its weights."""
    features, weights = jax.device_get(agents)
    sets = [jax.tree.map(lambda array, i=i: array[i], features) for i in range(ALGO.agents)]
    blocks = np.split(weights, np.cumsum([sum(each.group_sizes()) for each in sets]))
    return [(tpgjax.notation(s, exact=True), w) for s, w in zip(sets, blocks, strict=False)]


def families(state, offspring):
    """Yield each child's number and weights, and its parent's."""
    old = members(state.agents)
    survivors = {tuple(old[i][0]): (i, old[i][1]) for i in state.survivors.tolist()[:15]}
    for i, (groups, weights) in list(enumerate(members(offspring.agents)))[15:]:
        yield i, weights, *survivors[tuple(groups[:-1])]


@pytest.fixture(scope="module")
def result():
    return tpgjax.train(ALGO, generations=8)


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
    state, offspring = result.state, ask(result.state, optimism)
    old, counts = members(state.agents), state.agents.features.count.tolist()
    for new, i in zip(members(offspring.agents), state.survivors.tolist()[:15], strict=False):
        np.testing.assert_equal(new, old[i])
    for _, weights, parent, inherited in families(state, offspring):
        (factor, fresh), (kept, new) = rule(counts[parent]), np.split(weights, [len(inherited)])
        np.testing.assert_allclose(kept, factor * inherited, rtol=1e-6)
        np.testing.assert_allclose(new, fresh, rtol=1e-6)
        assert len(new) >= 10


def test_a_child_with_zero_new_weights_acts_as_its_parent(result):
    def returns(agents, i):
        policy = tpgjax.FeaturePolicy(ENV, *one(agents, i, 2**14)).trimmed()
        return tpgjax.evaluate(policy, ENV, KEY, 256)

    offspring, one = ask(result.state), jax.jit(tpgjax.Agents.one, static_argnums=2)
    for child, _, parent, _ in list(families(result.state, offspring))[:10]:
        assert_same(returns(offspring.agents, child), returns(result.state.agents, parent))


def test_an_overflow_changes_nothing_and_growing_changes_no_result(result):
    @jax.jit
    def overflow_and_grow(state):
        (features, weights, _), pool = state.best, len(state.agents.weights)
        best = features.resized(8), weights[: len(weights) // 2], None
        state = state._replace(agents=state.agents.resized(8, pool // 2), best=best)
        state, _ = ALGO.tell(state, Trained(ALGO.ask(state), jnp.ones((100, 200))))
        return state.overflow, ALGO.grow(state)

    overflow, grown = overflow_and_grow(result.state)
    assert overflow, "some child needs a ninth group"
    assert_same(grown, result.state)


def test_own_measures_and_featurizers_are_drawn():
    gap = tpgjax.Measure("Gap", ("point",) * 2, lambda p, q: abs(p.x - q.x), lambda *_: (0, 24))

    def centred(key, features):
        return features.tiling(gap, [1, 0], 0.5), features.count == 0

    algo = ALGO.replace(featurizers={gap: 1, centred: 1})
    offspring = jax.jit(lambda: algo.ask(algo.init(KEY)))()
    texts = [text for (text,), _ in members(offspring.agents)]
    assert all(text.startswith("Gap(") for text in texts)
    assert 30 < texts.count("Gap(opponent-player)[0.5]") < 70

    unlisted = ALGO.replace(featurizers={"Dist": 1, centred: 1})
    with pytest.raises(tpgjax.InputError, match="list Gap among the featurizers"):
        jax.eval_shape(lambda: unlisted.ask(unlisted.init(KEY)))


def test_darwinian_agents_start_every_generation_untaught(result):
    offspring = _ask(ALGO.replace(darwinian=True), result.state)
    for groups, weights in members(offspring.agents):
        np.testing.assert_allclose(weights, 500 / len(groups), rtol=1e-6)


def test_credit_steers_featurizers_and_components(result):
    names, (featurizers, components) = ALGO.components.names, result.state.credit
    assert featurizers.survived.sum() == pytest.approx(featurizers.expected.sum())
    dist = [getattr(each, "name", "") for each, _ in ALGO.featurizer_weights].index("Dist")
    rich = [
        Credit(jnp.zeros(n).at[i].set(200), jnp.zeros(n))
        for n, i in [
            (len(ALGO.featurizer_weights), dist),
            (len(components[0]), names.index("upperleft")),
        ]
    ]
    for strength, shares in (0.0, (0, 0.1)), (2.0, (0.95, 1)):
        algo = ALGO.replace(new_weights=any_rule, credit=strength)
        children = members(_ask(algo, result.state._replace(credit=tuple(rich))).agents)[15:]
        matches = [re.match(r"Dist\(\w+-upperleft", groups[-1]) for groups, _ in children]
        assert shares[0] <= np.mean(list(map(bool, matches))) <= shares[1]


def test_rates_decay_with_the_generations(result):
    play = jax.jit(tpgjax.FeatureDiscovery.play)
    offspring, few = ask(result.state), ALGO.replace(episodes=2)
    decayed = play(few.replace(alpha=0.5, alpha_decay=0.5, epsilon=1, epsilon_decay=0), offspring)
    plain = play(few.replace(alpha=0.5**9, epsilon=0), offspring)
    np.testing.assert_allclose(
        decayed.offspring.agents.weights, plain.offspring.agents.weights, atol=1e-3
    )
    np.testing.assert_array_equal(decayed.scores, plain.scores)
