import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpgjax
from tests import oracle
from tests.helpers import Guess, assert_rate, assert_same, assert_uniform, slow
from tpgjax import ATOMIC, TPG, InputError
from tpgjax.backend.tables import resize

KEY = jax.random.key(0)
init, ask, play, tell, step, champion = (
    jax.jit(getattr(TPG, name)) for name in ("init", "ask", "play", "tell", "step", "champion")
)


@pytest.fixture(scope="module")
def algo(cartpole):
    return TPG(
        cartpole,
        roots=50,
        episodes=3,
        min_length=4,
        max_length=12,
        change_action=0.6,
        constants=False,
        scale_inputs=False,
    )


def teams_of(graph):
    teams = graph.teams
    return [teams.members[i, : teams.size[i]].tolist() for i in range(graph.team_count)]


def check_graph(algo, graph):
    """Check the invariants of a graph on the host. Returns its roots."""
    teams, count, learners = teams_of(graph), graph.learner_count, graph.learners
    assert {member for team in teams for member in team} == set(range(count))
    for i, team in enumerate(teams):
        assert 2 <= len(set(team)) == len(team) <= graph.teams.limit[i] <= algo.max_team_size
        assert learners.pointer[team].min() == ATOMIC
        assert learners.pointer[team].max() < i
    assert set(learners.action[:count]) <= {0, 1}
    assert set(learners.program.length[:count]) <= set(range(algo.min_length, algo.max_length + 1))
    for field, bound in zip(learners.program.lines, algo.machine.bounds, strict=False):
        assert field[:count].max() < bound
    return sorted(set(range(len(teams))) - set(learners.pointer[:count]))


def contents(graph):
    """Describe each team by what it holds, and not by any index."""
    described = []
    for team in teams_of(graph):
        edges = [(graph.learners.action[i], graph.learners.pointer[i]) for i in team]
        edges = [action if pointer == ATOMIC else described[pointer] for action, pointer in edges]
        described.append(
            hash(str((edges, [oracle.lines_of(graph.learners.program, i) for i in team])))
        )
    return described


def test_invariants_and_selection_over_many_generations(algo):
    state, rng, freed = init(algo, KEY), np.random.default_rng(0), 0
    for _ in range(150):
        candidates = ask(algo, state)
        before, bred = jax.device_get((state.graph, candidates.graph))
        old_roots, roots = check_graph(algo, before), check_graph(algo, bred)
        assert len(roots) == max(50, len(old_roots))
        assert contents(bred)[: before.team_count] == contents(before)

        # Few distinct scores, so that there are many ties, and some that are not finite.
        scores = rng.choice([0, 1, 2, np.nan], state.scores.shape, p=[0.32, 0.32, 0.32, 0.04])
        scores = np.where(np.asarray(candidates.playing)[:, None], np.float32(scores), state.scores)
        state, info = tell(algo, state, tpgjax.Results(candidates, scores))
        fitness = np.nan_to_num(scores.sum(1), nan=-np.inf, neginf=-np.inf)
        ranking = sorted(roots, key=lambda team: -fitness[team])
        kept = [team for team in range(bred.team_count) if team not in ranking[15:]]
        old, new = contents(bred), contents(jax.device_get(state.graph))
        assert new == [old[team] for team in kept]
        assert state.survivors[:15].tolist() == [kept.index(team) for team in ranking[:15]]
        expected = np.max(fitness[roots]), np.median(fitness[roots]), np.min(fitness[roots])
        np.testing.assert_allclose(np.array(info[:3]) * 3, expected, rtol=1e-6)
        freed += len(old_roots) > 15
    assert freed > 50


@pytest.mark.slow
def test_the_smallest_population_evolves(cartpole):
    algo = TPG(
        cartpole,
        roots=2,
        episodes=1,
        max_team_size=4,
        registers=1,
        min_length=1,
        max_length=1,
    )
    check_graph(algo, jax.device_get(tpgjax.train(algo, 30).state.graph))


def test_first_teams_and_children(cartpole):
    algo = TPG.preset("paper", cartpole, roots=5000, max_length=8, add_learner=0, remove_learner=0)
    state = init(algo, KEY)
    first = jax.device_get(state.graph)
    assert (first.team_count, first.learner_count) == (1500, 3000)
    assert check_graph(algo, first) == list(range(1500))
    assert (first.teams.size == first.teams.limit).all()
    assert_uniform(first.teams.size[:1500], range(2, 9))
    assert_uniform(first.learners.action[:3000], range(2))

    bred = jax.device_get(ask(algo, state).graph)
    members = np.concatenate(teams_of(bred)[1500:])
    assert_rate(members >= 3000, 0.3)
    assert len(set(members[members >= 3000])) == (members >= 3000).sum()

    # With no mutation each child is a copy, which shows its parent.
    state = state._replace(survivors=jnp.arange(5000, dtype=jnp.int32) % 5 + 7)
    children = jax.device_get(ask(algo.replace(mutate_learner=0), state).graph).teams.members
    assert_uniform(children[1500:5000, 0] // 2, range(7, 12))


def test_the_preset_has_the_rates_of_the_thesis(cartpole):
    breeder = TPG.preset("paper", cartpole).breeder
    assert breeder.program_rules == tpgjax.ProgramRules()
    assert breeder.team_rules == tpgjax.TeamRules()
    rates = dict(
        zip(
            ["insert_line", "delete_line", "modify_line", "add_learner"],
            [0.1, 0.2, 0.3, 0.4],
            strict=True,
        )
    )
    rates |= {
        "remove_learner": 0.5,
        "mutate_learner": 0.6,
        "change_action": 0.7,
        "atomic_action": 0.8,
    }
    breeder = TPG(cartpole, **rates).breeder
    assert (*breeder.program_rules[1:4], *breeder.team_rules) == tuple(rates.values())


@pytest.mark.parametrize("skip", [0, 2])
def test_a_survivor_keeps_its_score_for_skip_generations(algo, skip):
    algo = algo.replace(skip=skip, change_action=0)
    state, played = init(algo, KEY), []
    for _ in range(7):
        candidates = ask(algo, state)
        played.append(bool(candidates.playing[0]))
        state, _ = tell(algo, state, tpgjax.Results(candidates, jnp.zeros_like(state.scores)))
    assert played == [generation % (skip + 1) == 0 for generation in range(7)]


def test_roots_that_are_alike_play_once_and_get_their_true_scores(algo):
    state = functools.reduce(lambda state, _: step(algo, state)[0], range(5), init(algo, KEY))
    candidates = ask(algo, state)
    results, teams = play(algo, candidates), np.flatnonzero(candidates.playing)
    actor = algo.parts.head.actor(algo.machine, candidates.graph, algo.env.action_space)
    alone = tpgjax.play(
        algo.env, actor, teams, len(teams), tpgjax.Starts.draw(algo.env, candidates.key, 3)
    )
    np.testing.assert_array_equal(results.scores[teams], alone.returns)
    assert results.env_steps < alone.steps == alone.returns.sum()
    assert ask(algo, tell(algo, state, results)[0]).key != candidates.key


@pytest.mark.parametrize(("learners", "teams"), [(120, 300), slow(1000, 52)])
def test_a_full_pool_stops_evolution_and_growing_it_changes_nothing(algo, learners, teams):
    larger = init(algo, KEY)
    tight = larger._replace(
        graph=larger.graph.resized(learners, teams),
        scores=resize(larger.scores, teams),
        due=resize(larger.due, teams),
    )
    growths = 0
    while tight.generation < 10:
        before, (tight, info) = tight, step(algo, tight)
        if tight.overflow:
            assert_same(tight, before._replace(overflow=tight.overflow), step(algo, tight)[0])
            tight, growths = algo.grow(tight), growths + 1
        else:
            larger, expected = step(algo, larger)
            assert_same(info, expected)
    assert growths > 0
    assert_same(tight.graph.resized(1000, 300), larger.graph)


@pytest.mark.slow
def test_train_grows_a_tape_that_is_too_short():
    """With one register and no folding, nearly every line is a node."""
    instructions = tuple(each for each in tpgjax.CANONICAL if each.name in {"add", "multiply"})
    algo = TPG(
        Guess(),
        instructions=instructions,
        registers=1,
        min_length=32,
        episodes=2,
        mutate_learner=1,
        constants=False,
    )
    result = tpgjax.train(algo, 3)
    assert len(result.state.due) > len(jax.eval_shape(algo.init, KEY).due)
    assert result.state.generation == len(result.history.best) == 3


def test_the_champion_is_the_best_finalist_and_holds_only_its_own_graph(algo):
    state = functools.reduce(lambda state, _: step(algo, state)[0], range(8), init(algo, KEY))
    everyone = contents(jax.device_get(state.graph))
    fittest = jax.device_get(champion(algo.replace(finalists=1), state).graph)
    assert contents(fittest)[-1] == everyone[state.survivors[0]]
    assert check_graph(algo, fittest) == [fittest.team_count - 1]

    actor, starts = (
        algo.parts.head.actor(algo.machine, state.graph, algo.env.action_space),
        tpgjax.Starts.draw(algo.env, KEY, 256),
    )
    means = tpgjax.play(algo.env, actor, state.survivors, 15, starts).returns[:15].mean(1)
    # The worst goes first, so that only the play-off can find a good one.
    policy = champion(
        algo,
        state._replace(survivors=state.survivors.at[:15].set(state.survivors[means.argsort()])),
    )
    assert tpgjax.evaluate(policy, algo.env, KEY, 256).mean() > 0.9 * means.max() > means.min()


def test_remutation_leaves_few_new_learners_that_bid_like_another(algo):
    def repeated_share(algo):
        graph = jax.device_get(ask(algo, state).graph)
        programs = (oracle.lines_of(graph.learners.program, i) for i in range(graph.learner_count))
        bids = [oracle.run(algo.machine, lines, inputs)[0].tobytes() for lines in programs]
        new = range(state.graph.learner_count, graph.learner_count)
        return np.mean([bids.index(bids[i]) < i for i in new])

    state, inputs = init(algo, KEY), np.float32(np.random.default_rng(0).normal(size=(4, 16)))
    assert repeated_share(algo.replace(remutations=40)) < 0.1 < 0.6 < repeated_share(algo)


def test_averaging_scores_a_survivor_by_all_its_generations(algo):
    algo = algo.replace(averaging=True, skip=0)
    state, mine = init(algo, KEY), [9.0, 3.0, 6.0, 2.0]
    for score in mine:
        scores = jnp.zeros_like(state.scores).at[0].set(score)
        state, _ = tell(
            algo, state, tpgjax.Results(ask(algo.replace(atomic_action=1), state), scores)
        )
    np.testing.assert_allclose(state.scores[0], np.mean(mine))


@pytest.mark.slow
def test_selection_can_be_replaced():
    def worst_first(key, scores, is_root):
        return tpgjax.truncation(key, -scores, is_root)

    policy = tpgjax.train(TPG(Guess(), selection=worst_first, finalists=1), 5).policy
    assert tpgjax.evaluate(policy, Guess(), KEY).mean() < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"root": 5}, "unknown setting 'root'; did you mean 'roots'"),
        ({"roots": 1}, "the nearest is 2"),
        ({"survival": 30}, "the nearest is 1.0"),
        ({"min_length": 40}, "cannot exceed max_length.* the nearest is 32"),
        ({"instructions": "canon"}, "did you mean 'canonical'"),
        ({"roots": 10**6, "episodes": 101}, "the nearest is 100"),
    ],
)
def test_mistakes_are_named(cartpole, settings, message):
    with pytest.raises(InputError, match=message):
        TPG(cartpole, **settings)


def test_a_name_stands_for_its_environment(cartpole):
    assert TPG("cartpole") == TPG(cartpole)
