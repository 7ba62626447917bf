"""Classification, and what sets the forerunners of TPG apart."""

import jax
import numpy as np
import pandas
import pytest

import envs_jax
import tpgjax
from tests import oracle
from tests.helpers import CLASSES, NAMES, SAMPLES, Guess, assert_same, classes_of, slow
from tpgjax import InputError

KEY = jax.random.key(0)
FRESH = np.random.default_rng(1).uniform(100, 106, (700, 3))


@pytest.mark.parametrize("name", [slow("lgp"), slow("bid-gp"), "sbb"])
def test_each_learns_and_predicts_as_the_oracle_does(name, tmp_path):
    result = tpgjax.train(tpgjax.ALGORITHMS[name](CLASSES), generations=75 if name == "lgp" else 25)
    tpgjax.save_policy(result.policy, tmp_path / "policy.json")
    policy = tpgjax.load_policy(tmp_path / "policy.json")
    labels = tpgjax.predict(policy, FRESH)
    assert np.mean(labels == classes_of(FRESH)) > 0.85

    machine, graph = policy.machine, jax.device_get(policy.graph)
    inputs = np.float32(FRESH).T
    if name == "lgp":
        lines = oracle.lines_of(graph.learners.action_program, 0)
        actions = oracle.run(machine, lines, inputs)[:3].argmax(0)
    else:
        actions = oracle.decide(machine, graph, 0, inputs)
    assert np.mean(labels == np.array(CLASSES.classes)[actions]) > 0.99
    assert policy.agent()(FRESH[0]) == labels[0]

    population = jax.device_get(result.state.graph)
    assert (population.learners.pointer[: population.learner_count] == tpgjax.ATOMIC).all()
    assert (graph.team_count, graph.learner_count == 1) == (1, name == "lgp")
    if name == "bid-gp":
        assert np.bincount(graph.learners.action[: graph.learner_count]).tolist() == [20, 20, 20]
        frame = pandas.DataFrame(FRESH, columns=NAMES)[list(NAMES[::-1])]
        np.testing.assert_array_equal(tpgjax.predict(policy, frame), labels)
        with pytest.raises(InputError, match="column of X 'depth'; did you mean 'Depth'"):
            tpgjax.predict(policy, frame.rename(columns={"depth": "Depth"}))
        accuracy = np.mean(tpgjax.predict(policy, SAMPLES) == classes_of(SAMPLES))
        returns = tpgjax.evaluate(policy, CLASSES, KEY, len(SAMPLES))
        assert returns.mean() == pytest.approx(accuracy)
        with pytest.raises(InputError, match="holds no samples"):
            tpgjax.evaluate(policy, policy.env, KEY)
        with pytest.raises(InputError, match="labels"):
            tpgjax.evaluate(policy, CLASSES.replace(classes=CLASSES.classes[::-1]), KEY)


def test_linear_gp_has_an_output_for_each_of_two_classes_and_registers_for_many(cartpole):
    assert tpgjax.LinearGP(cartpole).parts.head.outputs(cartpole.action_space) == (0, 1)
    assert tpgjax.LinearGP(envs_jax.Classification(np.eye(11), range(11))).registers >= 11


def test_what_is_fixed_is_no_setting(cartpole):
    with pytest.raises(InputError, match="unknown setting 'atomic_action'"):
        tpgjax.SBB(cartpole, atomic_action=0.5)
    assert tpgjax.LinearGP.preset("paper", cartpole).replace(roots=9).max_team_size == 1


def test_defaults_follow_the_task_but_yield_to_a_preset_and_to_the_user(cartpole):
    assert tpgjax.TPG(CLASSES).episodes > tpgjax.TPG(cartpole).episodes == 32
    assert tpgjax.TPG(CLASSES, episodes=32).replace(roots=9).episodes == 32
    wide = type("Wide", (Guess,), {"input_names": tuple(map(str, range(99)))})()
    assert (
        tpgjax.TPG.preset("paper", wide).values() == tpgjax.TPG.preset("paper", cartpole).values()
    )


def test_a_task_that_is_made_again_from_its_settings_is_the_same():
    assert_same(CLASSES.replace(**CLASSES.values()), CLASSES)


def test_a_batch_holds_each_sample_once():
    starts = tpgjax.Starts.draw(CLASSES, KEY, len(SAMPLES))
    np.testing.assert_array_equal(np.sort(starts.obs, 0), np.sort(np.float32(SAMPLES), 0))
    np.testing.assert_array_equal(np.array(CLASSES.classes)[starts.states], classes_of(starts.obs))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [np.nan]], [0, 1], r"X\[1, 0\] is not a finite"),
        ([[1], ["tall"]], [0, 1], "table of numbers"),
        ([1, 2], [0, 1], "shape"),
        ([[1], [2]], [0, 1, 1], "one label for each of 2"),
        ([[1], [2]], [0.5, 1], "whole number or text, unlike 0.5"),
        ([[1], [2]], [None, "a"], "unlike None"),
        ([[1], [2]], [1, 1], "number of classes"),
    ],
)
def test_bad_data(X, y, message):
    with pytest.raises(InputError, match=message):
        envs_jax.Classification(X, y)
