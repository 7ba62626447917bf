"""Run folders that version 0.1.0 wrote: each has two generations, and a checkpoint of them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import STORED
from tpgjax.files.config import Config, read_config
from tpgjax.files.stages import name_in_version_1
from tpgjax.training.batch import Batch
from tpgjax.training.experiment import resumed

RUNS = STORED / "runs-1"
NAMES = sorted(path.name for path in RUNS.iterdir() if any(path.glob("*.toml")))
ACTIONS = json.loads((RUNS / "actions.json").read_text())


def slow_but(names, *quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(RUNS)
    return lambda name: shutil.copytree(RUNS / name, tmp_path / name)


@pytest.fixture
def steps(monkeypatch):
    """The generations that are really run, of all runs together."""
    counted, step = [], Batch.step

    def counting(*arguments):
        infos = step(*arguments)
        counted.extend(filter(None, infos))
        return infos

    monkeypatch.setattr(Batch, "step", counting)
    return counted


def test_every_algorithm_has_one():
    assert set(NAMES) >= {*tpgjax.ALGORITHMS, "sweep"}


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_and_is_finished(copy, name):
    with resumed(copy(name), {}) as experiment:
        assert not experiment.unfinished
    with resumed(experiment.path, {}) as migrated:
        assert [point.config.algo.ranges for point in migrated.points] == ["declared"] * len(
            experiment.points
        )


@pytest.mark.parametrize("file", slow_but(ACTIONS, "tpg/seed-0/policy.json"))
def test_its_policies_act_as_before(file):
    agent, stored = tpgjax.load_policy(RUNS / file).agent(), ACTIONS[file]
    actions = [np.asarray(agent(np.array(obs))).tolist() for obs in stored["observations"]]
    assert np.ravel(actions).tolist() == pytest.approx(
        np.ravel(stored["actions"]).tolist(), abs=1e-5
    )


@pytest.mark.parametrize("name", slow_but(name for name in NAMES if name != "critic"))
def test_it_goes_on_from_its_checkpoint_by_its_own_method(tpgjax_command, copy, steps, name):
    folder = copy(name)
    before = {path: path.read_text() for path in folder.glob("**/metrics.csv")}
    tpgjax_command(f"resume {name} --{'rounds' if name == 'tpg-reinforce' else 'generations'} 3")
    policies = list(folder.glob("**/policy.json"))
    # Version 1 named this run by the last bits of its bids' scaling, which depend on the compiler.
    assert len(steps) in ((1, 3) if name == "sarsa-base" else [len(policies)])
    for path, rows in before.items() if len(steps) == len(policies) else ():
        assert set(rows.splitlines()) < set(path.read_text().splitlines())
    for path in policies:
        old, new = (
            json.loads(each.read_text()) for each in (RUNS / name / path.relative_to(folder), path)
        )
        assert new.get("components") == old.get("components") or name == "feature-discovery"
        scaling = old.get("scaling", {}) | new.get("scaling", {})
        assert old.get("scaling", {}).items() <= scaling.items()
        assert not scaling or name != "tpg-action-programs"


@pytest.mark.slow
def test_the_same_library_call_goes_on_though_the_defaults_have_moved(copy, steps):
    env, folder = envs_jax.make("pendulum", max_steps=40), copy("tpg-action-programs")
    algo = tpgjax.TPGActionPrograms(env, roots=12, episodes=3, finalists=2, validation_episodes=4)
    for generations in 3, 4:
        result = tpgjax.train(algo, generations, checkpoints=folder / "checkpoints")
        assert (len(steps), result.policy.machine.scaling) == (generations - 2, None)
    (saved,) = tpgjax.files.checkpoints.Checkpoints(RUNS / folder.name / "checkpoints").saved
    chosen = tpgjax.files.stages.Stage(algo.replace(scale_inputs=True))
    assert chosen.begun(tpgjax.files.checkpoints.Checkpoints(saved.path.parents[1]), 0)[1] is None


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the name holds bytecode")
def test_a_run_with_a_tuple_of_instructions_keeps_its_name(cartpole):
    algo = tpgjax.TPG(cartpole, instructions=tpgjax.STABLE[:3], ranges="declared")
    assert name_in_version_1(algo, 0) == "40f56975c93992685a36396fe7db8e14"


def test_its_config_repeats_its_method():
    algo = Config.of(read_config(RUNS / "tpg/config.toml")).algo
    assert algo.machine.scaling.tolist() == [[1, pytest.approx(0.3)], [16, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gravity = 9.8", "gravity = 9", "env.gravity is 9.0, and was 9.8"),
        ("skip = 2", "skip = 1", "holds another run"),
    ],
)
def test_an_edited_config_is_refused(tpgjax_command, copy, old, new, message):
    config = copy("sbb") / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    assert message in tpgjax_command("resume sbb", 2).err
    assert not Path("sbb/identity.json").exists()


@pytest.mark.slow
def test_a_run_with_a_critic_keeps_its_base_and_trains_its_heads_again(
    tpgjax_command, copy, steps, caplog
):
    folder = copy("critic")
    tpgjax_command("resume critic --rounds 3")
    assert "The setting critic is gone" in caplog.text
    assert len(steps) == 3
    assert "critic" not in (folder / "config.toml").read_text()
    old, new = (
        json.loads((each / "seed-0/policy.json").read_text()) for each in (RUNS / "critic", folder)
    )
    assert (new["learners"], new["network"]["reads"]) == (old["learners"], "bids")
