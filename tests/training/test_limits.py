"""Budgets, targets, callbacks, and runs that are stopped or finished early."""

import json
import pickle
import re
import signal
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.fake import POLICY, Fake
from tests.helpers import assert_same, slow
from tests.training.test_resume import FAKE, Killed, interrupt, kill, outcome  # noqa: F401
from tpgjax.algorithms.budget import Costs
from tpgjax.cli import progress
from tpgjax.training import trainer

pytestmark = pytest.mark.usefixtures("fake")


def entries(folder):
    return json.loads(Path(folder, "summary.json").read_text())["runs"]


@pytest.fixture
def validations(monkeypatch):
    """A champion validates at its generation's number, in ten steps."""
    seen = []

    def validate(policy, seed, generation, episodes):
        seen.append(generation)
        return float(generation), 10

    monkeypatch.setattr(trainer, "score_in_training", validate)
    return seen


class Lengthening(Fake):
    """Its 20 episodes are short at first, and then as long as they can be."""

    costs = Costs(step=20, final=10)

    def step(self, state):
        steps = 20 * jnp.where(state.score < 30, 10.0, self.env.max_steps)
        return state._replace(score=state.score + 1), tpgjax.Info(*[state.score] * 5, steps)

    def final_policy(self, state):
        return self.champion(state), 10 * self.env.max_steps


@pytest.mark.parametrize("steps", [16_000, 60_000, 500_000])
def test_a_budget_holds_though_generations_grow(cartpole, validations, steps, caplog):
    result = tpgjax.train(Lengthening(cartpole), steps=steps)
    assert result.env_steps == result.history.env_steps.sum() + 5000 + 10 * len(validations)
    assert steps - 10_000 < result.env_steps <= 1.05 * steps
    assert result.ended_by == "steps"
    assert ("took only" in caplog.text) == (result.env_steps < 0.75 * steps)


def test_a_budget_that_one_generation_could_pass_is_refused(cartpole, tpgjax_command):
    with pytest.raises(tpgjax.InputError, match="steps = 14,000 is too few"):
        tpgjax.train(Lengthening(cartpole), steps=14_000)
    error = tpgjax_command("train cartpole --steps 1e5 --set episodes=500 --out a", 2).err
    assert "Raise steps, or lower roots or episodes" in error
    assert not Path("a").exists()


def test_a_limit_lifts_the_generations_and_a_budget_lowers_only_default_sizes(cartpole):
    for limit in {"steps": 10**9}, {"seconds": 1}, {"target": 0}:
        algo = tpgjax.TPG(cartpole, **limit)
        assert (algo.generations, algo.roots, algo.episodes) == (10**7, 200, 32)
        assert algo.replace(generations=7).generations == 7
    small = tpgjax.TPG(cartpole, steps=10**6, episodes=5)
    assert (small.episodes, 90 <= small.roots <= 100) == (5, True)
    assert 150 < small.finalists * small.validation_episodes <= 200
    assert tpgjax.TPG.preset("paper", cartpole, steps=10**6).roots == 200


def test_a_target_ends_the_run_and_only_promising_champions_are_validated(fake, validations):
    # The scores are 1, 2, 3..., and no limit on the generations is left.
    result = tpgjax.train(fake.replace(rate=1), target=45)
    assert (len(result.history.best), result.ended_by) == (45, "target")
    assert validations[:3] == [1, 5, 7]  # after 100 times their steps, since 45 is far off


def test_a_target_goes_by_real_episodes(fake):
    mean = float(tpgjax.evaluate(POLICY, fake.env, jax.random.key(0)).mean())
    algo = fake.replace(generations=3)
    reached, missed = (tpgjax.train(algo, seed=999, target=mean * k) for k in (0.8, 1.2))
    assert (reached.ended_by, missed.ended_by) == ("target", "generations")
    assert reached.env_steps - reached.history.env_steps.sum() == pytest.approx(1000 * mean, 0.1)


def test_seconds_end_a_run(fake, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(trainer, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    result = tpgjax.train(fake, seconds=6000, callback=lambda *_: now.append(now.pop() + 100))
    assert (result.ended_by, len(result.history.best)) == ("seconds", 61)


def test_only_true_ends_a_run_and_a_callback_can_get_the_champion(fake):
    assert len(tpgjax.train(fake, 5, callback=lambda n, info: n).history.best) == 5
    result = tpgjax.train(fake.replace(rate=1), callback=lambda n, info: info.best >= 3)
    assert (len(result.history.best), result.ended_by) == (3, "request")

    def watch(index, generation, info, champion):
        assert tpgjax.listing(champion()) == tpgjax.listing(POLICY)
        return generation == 2 + index

    results = tpgjax.train_many([fake, fake], [0, 1], callback=watch)
    assert [len(each.history.best) for each in results] == [2, 3]


def test_a_run_goes_on_from_a_result(fake):
    first = pickle.loads(pickle.dumps(tpgjax.train(fake.replace(rate=0.9), 3, seed=4)))
    more, whole = tpgjax.train(fake, 2, start=first), tpgjax.train(fake.replace(rate=0.9), 5, 4)
    assert_same(more[1:3], whole[1:3])
    assert more.env_steps == whole.env_steps
    with pytest.raises(tpgjax.InputError, match="not from tpg"):
        tpgjax.train(tpgjax.TPG(fake.env), start=first)


@pytest.mark.parametrize("limit", ["--steps 5000", "--target 9 --set rate=1"])
def test_a_resumed_run_ends_alike(tpgjax_command, interrupt, validations, limit):  # noqa: F811
    tpgjax_command(f"{FAKE} {limit} --out calm")
    interrupt(8, kill)
    with pytest.raises(Killed):
        tpgjax_command(f"{FAKE} {limit} --out rough --checkpoint-seconds 0")
    tpgjax_command("resume rough")
    assert outcome("rough") == outcome("calm")
    assert "Nothing is left" in tpgjax_command("resume rough").err


def test_limits_are_raised_and_never_cut(tpgjax_command):
    tpgjax_command(f"{FAKE} --generations 3 --out a --checkpoint-seconds 0")
    assert "already taken" in tpgjax_command("resume a --steps 100", 2).err
    for steps in 4000, 9000:
        tpgjax_command(f"resume a --steps {steps}")
        assert entries("a")[0]["env_steps"] == pytest.approx(steps, 0.05)
    assert "cannot be cut" in tpgjax_command("resume a --steps 5000", 2).err


def test_a_sweep_over_budgets_is_resumed(tpgjax_command, interrupt):  # noqa: F811
    Path("s.toml").write_text(
        'environment = "cartpole"\nalgorithm = "fake"\n[grid]\nsteps = [2000, 4000]'
    )
    interrupt(15, kill)
    with pytest.raises(Killed):
        tpgjax_command("sweep s.toml --out a --checkpoint-seconds 0")
    tpgjax_command("resume a")
    steps = [entries(f"a/point-{i}")[0]["env_steps"] for i in range(2)]
    assert steps == pytest.approx([2000, 4000], 0.05)


def test_a_stopped_run_leaves_a_policy_and_is_finished_early(tpgjax_command, interrupt):  # noqa: F811
    interrupt(4, lambda: signal.raise_signal(signal.SIGINT))
    train = f"{FAKE} --generations 9 --test-episodes 7"
    assert "so far: a/seed-0/policy.json" in tpgjax_command(f"{train} --out a", 130).err
    tpgjax.load_policy("a/seed-0/policy.json")
    assert "over 7 episodes" in tpgjax_command("resume a --finish").out
    (entry,) = entries("a")
    assert (entry["generations"], entry["ended_by"], entry["test_episodes"]) == (4, "request", 7)
    assert "Nothing is left" in tpgjax_command("resume a --finish").err
    tpgjax_command("resume a")
    tpgjax_command(f"{train} --out calm")
    assert outcome("a") == outcome("calm")


def test_a_run_without_a_checkpoint_cannot_be_finished(tpgjax_command, interrupt):  # noqa: F811
    interrupt(2, kill)
    with pytest.raises(Killed):
        tpgjax_command(f"{FAKE} --out a")
    assert "no checkpoint" in tpgjax_command("resume a --finish", 2).err


def test_a_failure_on_the_host_saves_without_playing(cartpole, tmp_path):
    class Crashing(Fake):
        on_host = True

        def step(self, state):
            if state.score == 3 and not state.overflow:
                raise OSError("the simulator is gone")
            return super().step(state)

        def final_policy(self, state):
            raise AssertionError

    with pytest.raises(OSError, match="is gone"):
        tpgjax.train(Crashing(cartpole, rate=1), checkpoints=tmp_path)
    tpgjax.load_policy(tmp_path / "best-so-far-0.json")
    (saved,) = tpgjax.files.checkpoints.Checkpoints(tmp_path).saved
    assert len(saved.entries[0].history) == 3


def test_progress_shows_the_pace_and_the_best_validation(tpgjax_command, validations, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    log = tpgjax_command(f"{FAKE} --seed 99 --steps 2e6").err
    assert re.search(r"best validated [\d.]+; 1.\d M steps, .* a second, \d:\d\d:\d\d left", log)


def counted(name):
    """Return a Gymnasium environment, and a list whose length is the number of its steps."""
    gymnasium, steps = pytest.importorskip("gymnasium"), []
    kind = type(gymnasium.make(name).unwrapped)
    return kind, steps, lambda self, action, step=kind.step: steps.append(0) or step(self, action)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"roots": 200, "episodes": 4, "validation_episodes": 99}])
def test_every_step_of_a_simulator_is_counted(monkeypatch, settings):
    kind, steps, step = counted("CartPole-v1")
    algo = tpgjax.TPG(envs_jax.make("gymnasium:CartPole-v1"), **settings)
    monkeypatch.setattr(kind, "step", step)
    result = tpgjax.train(algo, steps=60_000, workers=0)
    assert len(steps) == pytest.approx(result.env_steps, abs=100)  # The checks take a few.
    assert 0.85 * 60_000 < len(steps) <= 1.05 * 60_000
    assert np.isfinite(result.history.worst).all()


@pytest.mark.parametrize(
    "arguments",
    [
        slow("pendulum --set roots=200 --set episodes=8"),
        slow("cartpole-continuous --algorithm tpg-reinforce"),
        slow("acrobot --algorithm feature-discovery"),
    ],
)
def test_real_algorithms_keep_to_a_budget(tpgjax_command, arguments):
    tpgjax_command(f"train {arguments} --steps 1e6 --out a")
    assert 0.8e6 < entries("a")[0]["env_steps"] <= 1.05e6
