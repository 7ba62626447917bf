"""A head from outside the package works wherever a built-in one does."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax import Box, Discrete, InputError, Mixed
from experiments.benchmarks.c_policy import CPolicy
from tests.helpers import Guess, load_content, policy_content
from tpgjax.backend.kernel import fits_kernel

KEY = jax.random.key(0)
TANH = tpgjax.Instruction("tanh", lambda a, b, k: jnp.tanh(b), "tanh({b})", "tanhf(b)", reads="b")
X = np.float32(np.random.default_rng(0).uniform(-1, 1, (200, 2)))


class LinearHead(tpgjax.Head):
    name = "linear"
    step: float = 0.1

    def make_leaf(self, key, spec):
        return jax.random.normal(key, (spec.outputs, spec.inputs + 1))

    def mutate_leaf(self, key, leaf, spec):
        return leaf + self.step * jax.random.normal(key, leaf.shape)

    def apply(self, leaf, inputs):
        return leaf[:, :-1] @ inputs + leaf[:, -1]

    def formula(self, leaf, inputs):
        return self.apply(leaf, inputs)


class Squashed(tpgjax.Head):
    """Its leaf is a tree with an integer in it, and its field changes the outputs."""

    name = "squashed"
    gain: float = 1.0

    def make_leaf(self, key, spec):
        return {"weights": (jnp.zeros(spec.outputs),), "input": jnp.int32(0)}

    def mutate_leaf(self, key, leaf, spec):
        return leaf

    def apply(self, leaf, inputs):
        return self.gain * jnp.tanh(leaf["weights"][0] * inputs[leaf["input"]]) - inputs.prod()

    def formula(self, leaf, inputs):
        sums = leaf["weights"][0] * inputs[leaf["input"]]
        return [self.gain * each.apply(TANH) - inputs.prod() for each in sums]


class Dials(Guess):
    action_space = Mixed((Box((-2.0,), (2.0,)), Discrete(2)))


LEAVES = np.array([[[0.5, 0, 0.25], [1, -1, 0]], [[0, -0.25, 0], [0, 2, -0.5]]])


def content(head="linear", leaves=LEAVES):
    """The second leaf acts where `sign` is positive, and the last learner never wins."""
    first, second = np.array(leaves).tolist()
    learners = [
        {"program": [], "leaf": first},
        {"program": ["add r0 $sign"], "leaf": second},
        {"team": 0, "program": []},
        {"program": [], "leaf": first},
    ]
    actions = [{"low": [-2], "high": [2]}, 2]
    return policy_content([[0, 1], [2, 3]], learners) | {
        "environment": {"name": "guess", "inputs": ["sign", "noise"], "actions": actions},
        "head": head,
        "scaling": {"noise": [2, 0.5]},
        "parameters": {"step": 0.25},
    }


def squashed_content():
    leaves = [{"weights.0": [1, 2], "input": 0}, {"weights.0": [-3, 0.5], "input": 1}]
    return content("squashed", leaves) | {"parameters": {"gain": 0.5}}


@pytest.fixture
def policy(tmp_path):
    return load_content(tmp_path, content(), env=Dials(), head=LinearHead)


@pytest.mark.parametrize("schedule", ["row-by-row", "lock-step"])
def test_the_winner_s_leaf_acts_on_the_scaled_inputs(policy, schedule):
    scaled = np.c_[X * [1, 2] + [0, 0.5], np.ones(len(X))]
    outputs = np.einsum("noi,ni->on", LEAVES[np.int32(X[:, 0] > 0)], scaled)
    with tpgjax.use_schedule(schedule):
        real, choice = tpgjax.predict(policy, X)
    np.testing.assert_allclose(real[:, 0], 2 * outputs[0].clip(-1, 1), atol=1e-6)
    np.testing.assert_array_equal(choice, outputs[1] > 0)


def test_a_matrix_product_stays_in_the_kernel(policy):
    def act(actor):
        return actor.act(1, actor.start(200), np.zeros(200, np.uint32), X.T, np.ones(200, bool))

    with tpgjax.use_schedule("row-by-row"):
        assert fits_kernel(act, jax.eval_shape(tpgjax.Policy.actor, policy))


def test_it_is_listed_pruned_and_saved(policy, tmp_path):
    assert tpgjax.listing(policy).splitlines()[-3:] == [
        "  act       bid = sign",
        "            y0 = -0.5*(noise + 0.25)",
        "            y1 = 4*(noise + 0.25) - 0.5",
    ]
    tpgjax.save_policy(tpgjax.prune(policy, Dials(), KEY, 8), tmp_path / "pruned.json")
    saved = json.loads((tmp_path / "pruned.json").read_text())
    assert saved["learners"] == content()["learners"][:3]
    assert (saved["scaling"], saved["parameters"]) == ({"noise": [2, 0.5]}, {"step": 0.25})


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
@pytest.mark.parametrize(("head", "file"), [(LinearHead, content), (Squashed, squashed_content)])
def test_its_c_takes_the_same_actions(head, file, tmp_path):
    policy = load_content(tmp_path, file(), env=Dials(), head=head)
    tpgjax.save_policy(policy, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["learners"] == file()["learners"]
    compiled, agent = CPolicy(policy, tmp_path), policy.agent()
    for obs in X:
        ((real,), choice), expected = compiled(obs), agent(obs)
        assert (real, choice) == (pytest.approx(expected[0][0], abs=1e-5), expected[1])


def test_expressions_combine_with_numbers(policy, monkeypatch):
    def formula(self, leaf, x):
        return [3 - 4 * x[0] / 2 - x[0], 0.5]

    monkeypatch.setattr(LinearHead, "formula", formula)
    monkeypatch.setattr(LinearHead, "apply", lambda *given: jnp.array(formula(*given)))
    lines = [line.strip() for line in tpgjax.listing(policy).splitlines()]
    assert lines[-2:] == ["y0 = -3*sign + 3", "y1 = 0.5"]


def test_without_a_formula_there_is_a_listing_but_no_c(policy, tmp_path, monkeypatch):
    monkeypatch.delattr(LinearHead, "formula")
    assert "A LinearHead head computes the outputs" in tpgjax.listing(policy)
    with pytest.raises(InputError, match="LinearHead has no C form; give it a formula"):
        tpgjax.export_c(policy, tmp_path / "no.c")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"squashed"', '"other"', "unknown head 'other'; pass your own"),
        ("[-3, 0.5]", "[-3]", r"learner 1: its leaf must be .* 'weights.0': \[2\]"),
        ("[-3, 0.5]", "[-3, NaN]", "must be finite numbers"),
        ('"input": 1', '"input": 0.5', "must be finite numbers"),
        ('"input": 1', '"input": 4000000000', "must be finite numbers"),
        ('"input": 1', '"other": 1', "must be finite numbers"),
        ('"team": 0', '"action": 0', "learner 2 needs either team or leaf"),
        ('{"gain": 0.5}', "{}", "the head's parameters must be"),
        ('"parameters"', '"network"', "'network' does not belong with the head 'squashed'"),
    ],
)
def test_damage_is_named(old, new, message, tmp_path):
    damaged = json.loads(json.dumps(squashed_content()).replace(old, new))
    with pytest.raises(InputError, match=message):
        load_content(tmp_path, damaged, env=Dials(), head=Squashed())


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("make_leaf", tpgjax.Head.make_leaf, "needs a make_leaf"),
        ("mutate_leaf", lambda self, key, leaf, spec: leaf[0], r"must return float32\[2, 3\]"),
        ("apply", tpgjax.Head.apply, "needs a method apply"),
        ("apply", lambda self, leaf, inputs: inputs[0], r"must return the shape \(2,\), not \(\)"),
        ("formula", lambda self, leaf, inputs: inputs[0], "must return 2 outputs"),
        ("name", "atomic", "give yours another name"),
        ("mutate_leaf", tpgjax.Head.mutate_leaf, "needs a mutate_leaf"),
        ("width", lambda self, space: 3, "width must be 2"),
        ("formula", lambda self, leaf, x: -self.apply(leaf, x), "not compute what its apply does"),
        ("formula", lambda self, leaf, x: jnp.tanh(self.apply(leaf, x)), r"use x.apply\("),
    ],
)
def test_mistakes_in_a_head_are_named(method, wrong, message, policy, tmp_path, monkeypatch):
    def use():
        policy.head.check(policy.machine, Dials.action_space)
        tpgjax.listing(policy)
        tpgjax.save_policy(policy, tmp_path / "p.json")

    monkeypatch.setattr(LinearHead, method, wrong)
    with pytest.raises(InputError, match=message):
        use()


def test_the_commands_take_it_by_name(tpgjax_command):
    Path("p.json").write_text(json.dumps(content()))
    own = f"--env {__name__}:Dials --head {__name__}"
    assert "y1 = 4*" in tpgjax_command(f"show p.json {own}:LinearHead").out
    assert "must be a tpgjax.Head" in tpgjax_command(f"show p.json {own}:Dials", 2).err
    assert "--head module:NAME" in tpgjax_command(f"show p.json --env {__name__}:Dials", 2).err


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("cartpole-continuous", "row-by-row"),
        pytest.param("cartpole-continuous", "lock-step", marks=pytest.mark.slow),
        pytest.param("gymnasium:CartPole-v1", "row-by-row", marks=pytest.mark.slow),
    ],
)
def test_it_trains(name, schedule, tmp_path):
    env = envs_jax.make(name, max_steps=100)
    algo = tpgjax.TPG(env, head=LinearHead(step=0.5), roots=30, episodes=2, finalists=1)
    with tpgjax.use_schedule(schedule):
        result = tpgjax.train(algo, generations=20)
    leaves = np.asarray(result.state.graph.learners.action_program)
    assert len(np.unique(leaves[: result.state.graph.learner_count], axis=0)) > 1
    assert result.history.best[-1] > 90

    tpgjax.save_policy(result.policy, tmp_path / "policy.json")
    loaded = tpgjax.load_policy(tmp_path / "policy.json", head=LinearHead)
    assert loaded.head.step == 0.5
    assert tpgjax.listing(loaded) == tpgjax.listing(result.policy)
