"""Parts from outside the package, and the defaults that recipes resolve."""

import dataclasses
import inspect
import typing

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import CLASSES, Guess, assert_same
from tpgjax.algorithms.evolution import _fill_unplayed, _sizes
from tpgjax.evaluation.evaluator import play_lineup

KEY = jax.random.key(0)
SMALL = {"roots": 20, "episodes": 4, "finalists": 1, "ranges": "declared"}


class Smallest(tpgjax.Selection):
    """Prefers small roots, and adds up the sizes of all that it has seen."""

    def init(self):
        return {"calls": 0, "sizes": 0.0}

    def __call__(self, key, state, population):
        _, is_root, sizes, _ = population
        state = {"calls": state["calls"] + 1, "sizes": state["sizes"] + sizes.sum(where=is_root)}
        return tpgjax.truncation(key, -sizes[:, None], is_root), state


@dataclasses.dataclass(frozen=True)
class FirstEpisode(tpgjax.Evaluator):
    """On the host, gives each team its place in the lineup for one episode, and junk for others."""

    on_host = True

    def __call__(self, env, lineup, episodes):
        mask = np.array(lineup.mask(episodes)) & (np.arange(episodes) == 0)
        scores = np.where(mask, np.arange(len(mask))[:, None], np.nan)
        return tpgjax.Evaluation(np.float32(scores), mask, np.float32(mask.sum()))


def always_act_one(algo, state, graph):
    is_new = jnp.arange(len(graph.learners.action)) >= state.graph.learner_count
    action = jnp.where(is_new, 1, graph.learners.action)
    return graph._replace(learners=graph.learners._replace(action=action)), 1000


def test_parts_of_ones_own_train_and_resume(tmp_path):
    variation = tpgjax.breed, always_act_one
    algo = tpgjax.TPG(
        Guess(), variation=variation, selection=Smallest(), evaluator=FirstEpisode(), **SMALL
    )
    whole = tpgjax.train(algo, 5)
    tpgjax.train(algo, 2, checkpoints=tmp_path)
    resumed = tpgjax.train(algo, 5, checkpoints=tmp_path)
    assert_same((whole.state, whole.history), (resumed.state, resumed.history))

    assert whole.state.selection["calls"] == 5
    assert whole.state.selection["sizes"] >= 5 * 20 * 2
    assert whole.policy.graph.learner_count == 2
    played = whole.history.env_steps - 1000
    assert whole.history.best[0] == played[0] - 1 > 0
    founded = jax.jit(algo.init)(KEY)
    graph = algo.ask(founded).graph
    assert set(
        graph.learners.action[founded.graph.learner_count : graph.learner_count].tolist()
    ) == {1}

    overflowed, _ = algo.step(whole.state._replace(overflow=jnp.bool_(True)))
    assert_same(overflowed.selection, whole.state.selection)


def test_a_selection_with_state_ranks_feature_agents(cartpole):
    algo = tpgjax.FeatureDiscovery(cartpole, agents=4, episodes=2, selection=Smallest())
    state = jax.eval_shape(algo.init, KEY)
    assert jax.eval_shape(algo.step, state)[0].selection == state.selection
    assert set(state.selection) == {"calls", "sizes"}


def test_a_head_makes_one_recipe_of_another():
    env = envs_jax.make("pendulum")
    given, recipe = tpgjax.TPG(env, head=tpgjax.ActionProgramHead()), tpgjax.TPGActionPrograms(env)
    assert (given.parts, given.values()) == (recipe.parts, recipe.values())


def test_sizes_count_the_learners_on_every_path(evolved):
    graph = jax.device_get(evolved[1].state.graph)

    def size(team):
        pointers = graph.learners.pointer[graph.teams.members[team, : graph.teams.size[team]]]
        return sum(1 if pointer == tpgjax.ATOMIC else 1 + size(pointer) for pointer in pointers)

    expected = [size(team) for team in range(graph.team_count)]
    assert jax.jit(_sizes)(graph)[: graph.team_count].tolist() == expected
    assert expected != graph.teams.size[: graph.team_count].tolist()


def test_an_episode_that_was_not_played_counts_as_the_mean_of_the_others():
    scores = jnp.array([[1, 3, jnp.nan], [1, jnp.nan, 5], [7, 7, 7]])
    mask = jnp.array([[1, 1, 0], [1, 1, 0], [0, 0, 0]], bool)
    assert _fill_unplayed(scores, mask).tolist() == [
        [1, 3, 2],
        [1, -np.inf, -np.inf],
        [-np.inf] * 3,
    ]


class Wide(Guess):
    input_names = tuple(f"x{i}" for i in range(40))
    action_space = envs_jax.Discrete(9)
    components = envs_jax.Components(scalars={"x0": (-1, 1)})


TASKS = [*map(envs_jax.make, ["cartpole", "cartpole-continuous", "knight-joust"]), Wide(), CLASSES]


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("kind", tpgjax.ALGORITHMS.values())
def test_another_environment_brings_its_own_defaults(kind, preset):
    algos = []
    for env in TASKS:
        try:
            algos.append(kind.preset(preset, env, episodes=7) if preset else kind(env, episodes=7))
        except tpgjax.InputError:
            continue
    assert algos
    for one in algos:
        for other in algos:
            assert one.replace(env=other.env) == other
            assert one.replace(generations=3).replace(env=other.env) == other.replace(generations=3)


@pytest.mark.parametrize("kind", tpgjax.ALGORITHMS.values())
def test_no_algorithm_inherits_from_another(kind):
    assert kind.__final__
    assert all(
        inspect.isabstract(base) for base in kind.__mro__[1:] if issubclass(base, tpgjax.Algorithm)
    )


def test_a_result_has_the_types_of_its_algorithm():
    hints = typing.get_type_hints(tpgjax.Result)
    assert {hints[name] for name in ("state", "history", "policy")} == {
        *tpgjax.Algorithm.__parameters__
    }


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"head": tpgjax.AtomicHead}, "head must be an instance of tpgjax.Head"),
        ({"evaluator": print}, "evaluator must be an instance of tpgjax.Evaluator"),
        ({"variation": tpgjax.breed}, "variation is a tuple of operators"),
        ({"variation": ()}, "variation is a tuple of operators"),
        ({"selection": Smallest}, "a name, a function or an instance"),
    ],
)
def test_a_wrong_part_is_named(cartpole, part, message):
    with pytest.raises(tpgjax.InputError, match=message):
        tpgjax.TPG(cartpole, **part)


OWN_PARTS = """
import tpgjax
from tests.algorithms.test_parts import FirstEpisode, Smallest, always_act_one
from tests.heads.test_own_head import LinearHead

class Namesake(LinearHead):
    name = "atomic"

head, namesake, selection, evaluator = LinearHead(), Namesake(), Smallest(), FirstEpisode()
variation = tpgjax.breed, always_act_one
"""


@pytest.mark.slow
def test_a_command_takes_all_four_parts_and_resumes_them(tpgjax_command, tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").write_text(OWN_PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    parts = "head", "variation", "selection", "evaluator"
    train = "train cartpole --set roots=20 " + " ".join(f"--set {p}=own_parts:{p}" for p in parts)
    tpgjax_command(f"{train} --generations 4 --out whole")
    tpgjax_command(f"{train} --generations 2 --out halves --checkpoint-seconds 0")
    tpgjax_command("resume halves --generations 4")
    for name in "seed-0/policy.json", "metrics.csv":
        assert (tmp_path / "whole" / name).read_text() == (tmp_path / "halves" / name).read_text()
    assert "y0 =" in tpgjax_command("show whole/seed-0/policy.json --head own_parts:head").out
    refused = tpgjax_command("train cartpole --set head=own_parts:namesake --out lost", 2)
    assert "atomic is a built-in head" in refused.err
    assert not (tmp_path / "lost").exists()


def population(scores, is_root):
    return tpgjax.Population(
        jnp.float32(scores)[:, None], jnp.array(is_root), jnp.ones(len(scores))
    )


def test_roots_come_first_whatever_a_selection_returns(cartpole):
    careless = tpgjax.TPG(cartpole, selection=lambda key, scores, _: jnp.argsort(-scores.mean(1)))
    order, _ = careless.parts.selection(KEY, None, population([-3, 0, -1], [True, False, True]))
    assert order.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda state, scores: jnp.arange(2), r"must return a pair: \(order, state\)"),
        (lambda state, scores: (scores[:, 0], state), "numbers of all 2 teams.*not be float32"),
        (lambda state, scores: (jnp.arange(1), state), r"not be int32\[1\]"),
        (lambda state, scores: (jnp.arange(2), 0.5), r"int32\[\], but a call returns float32"),
    ],
)
def test_a_mistake_in_a_selection_is_named(cartpole, call, message):
    class Wrong(tpgjax.Selection):
        def init(self):
            return 0

        def __call__(self, key, state, population):
            return call(state, population.scores)

    selection = tpgjax.TPG(cartpole, selection=Wrong()).parts.selection
    with pytest.raises(tpgjax.InputError, match=message):
        selection(KEY, selection.init(), population([1, 2], [True, True]))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((np.zeros((3, 4)), np.ones((3, 4), bool), 0, None), "must return a tpgjax.Evaluation"),
        (tpgjax.Evaluation(np.zeros((2, 4)), np.ones((2, 4), bool), 0), r"shape \(3, 4\)"),
        (tpgjax.Evaluation(np.zeros((3, 4)), np.ones((3, 4)), 0), "boolean mask"),
        (tpgjax.Evaluation(np.zeros((3, 4)), None, 0), r"lineup.mask\(episodes\)"),
    ],
)
def test_a_mistake_in_an_evaluator_is_named_unless_nothing_plays(cartpole, result, message):
    class Wrong(tpgjax.Evaluator):
        on_host = True

        def __call__(self, env, lineup, episodes):
            return result

    lineup = tpgjax.Lineup(None, jnp.arange(3), jnp.int32(2), KEY)
    with pytest.raises(tpgjax.InputError, match=message):
        play_lineup(Wrong(), cartpole, lineup, 4)
    assert not play_lineup(Wrong(), cartpole, lineup._replace(size=jnp.int32(0)), 4).mask.any()
