"""A run knows what it is, and is never mixed with another."""

import importlib
import json
import os
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import optax
import pandas as pd
import pytest

import envs_jax
import tpgjax
from tests.helpers import CLASSES, STORED, Guess
from tpgjax.files.config import Config
from tpgjax.files.folder import RunFolder
from tpgjax.files.identity import Identity
from tpgjax.files.reopening import reopen

TASK = '''
import jax, numpy as np
import physics
from tests.helpers import Guess

CONFIG = {"weight": 3, "calls": 0}
GAIN, TABLE, LOG, GENERATIONS = 1.0, np.zeros(5000), [], 10

@jax.jit
def shaped(reward, power=1):
    return GAIN * reward ** power

class Task(Guess):
    bonus = 0.5

    def step(self, key, state, action):
        """Pay a little more."""
        LOG.append(1)
        CONFIG["calls"] += 1
        if CONFIG["weight"] < 0:
            state.TABLE[0] = 1
            action = 1 - action
        state, step = super().step(key, state, action)
        reward = shaped(step.reward) + physics.drag() + TABLE[9] + self.bonus
        return state, step._replace(reward=reward)

    def draw(self, obs):
        return []
'''
PHYSICS = "DRAG = 0.1\ndef drag():\n    return DRAG\n"


def differences(algo, before):
    return Identity.of(algo).differences(Identity.of(before))


@pytest.fixture
def task(tmp_path, monkeypatch):
    """Write a user's two modules, perhaps edited, and import them afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        for name, text in ("physics", PHYSICS), ("edited", TASK):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("edited")

    return load


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("+ self.bonus", "- self.bonus", "Task.step"),
        ("bonus = 0.5", "bonus = 0.6", "Task.bonus"),
        ("= 1.0,", "= 2.0,", "GAIN"),
        ("np.zeros(5000)", "np.eye(1, 5000, 2500)[0]", "TABLE"),
        ("GAIN * reward", "GAIN + reward", "shaped"),
        ("            action = 1", "        action = 1", "Task.step"),
        ('"weight": 3', '"weight": 4', "CONFIG"),
        ('"calls": 0', '"calls": 7', None),
        ("power=1", "power=2", "shaped"),
        ("DRAG = 0.1", "DRAG = 0.2", "DRAG"),
        ("return DRAG", "return -DRAG", "drag"),
        ("Pay a little more.", "Another docstring.", None),
        ("class Task", "# A comment.\n\n\nclass Task", None),
        ("return []", "return [1]", None),
        ("[], 10", "[3], 20", None),
    ],
)
def test_an_edit_of_the_code_is_named_if_training_can_feel_it(task, old, new, named):
    before = Identity.of(tpgjax.TPG(task().Task()))
    found = Identity.of(tpgjax.TPG(task(old, new).Task())).differences(before)
    assert [each.removeprefix("the code of ") for each in found] == [f"{named} has changed"] * bool(
        named
    )


TOTAL, COUNTS, SEEN = 0, {"steps": 0}, {"all": []}


class Counting(Guess):
    made, log, rng = 0, [], np.random.default_rng()

    def reset(self, key):
        global TOTAL
        TOTAL += 1
        COUNTS["steps"] += 1
        SEEN["all"].append(self.rng.random())
        Counting.made += 1
        self.log.append(1)
        return super().reset(key)

    def step(self, key, state, action):
        return super().step(key, state + 0 * TOTAL * COUNTS["steps"], action)


def test_counters_logs_and_generators_do_not_make_another_run():
    before = Identity.of(tpgjax.TPG(Counting()))
    Counting().reset(jax.random.key(0))
    assert Identity.of(tpgjax.TPG(Counting())) == before


def test_another_process_agrees(task, tmp_path, python):
    code = """
        import json, edited, optax, tpgjax
        from tpgjax.files.identity import Identity
        own = {"optimizer": optax.adam(0.1), "network": tpgjax.Linear(1)}
        algo = tpgjax.TPGReinforce(edited.Task(), **own)
        print(json.dumps(Identity.of(algo)))
    """
    algo = tpgjax.TPGReinforce(task().Task(), optimizer=optax.adam(0.1), network=tpgjax.Linear(1))
    paths = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    assert Identity(*json.loads(python(code, PYTHONPATH=paths))) == Identity.of(algo)


class Series(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def __init__(self, series):
        self.series = series

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {}


class Windy(Guess):
    wind: float = 0.0


gymnasium.register("Series-v0", Series, max_episode_steps=1)


def spike(height):
    return height * np.eye(1, 5000, 2500)[0]


def on_series(series):
    return tpgjax.TPG(envs_jax.make("gymnasium:Series-v0", series=series))


def sarsa(tiles):
    own = tpgjax.Measure("Own", ("scalar",), abs, tiles=tiles)
    return tpgjax.Sarsa(envs_jax.make("cartpole"), features="Own(angle)", measures=(own,))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: on_series(spike(x)),
        lambda x: on_series({"prices": pd.DataFrame({"a": spike(x)})}),
        lambda x: tpgjax.TPG(Windy(spike(x))),
        lambda x: tpgjax.TPG(CLASSES.replace(X=CLASSES.X + x * np.eye(96, 3, -50))),
        lambda x: tpgjax.TPGMemory(Guess(), x),
        lambda x: tpgjax.TPGReinforce(Guess(), optimizer=optax.adam(x)),
        lambda x: tpgjax.TPG(Guess(), selection=lambda *given: given[x]),
        sarsa,
    ],
)
def test_data_and_objects_tell_runs_apart(make):
    assert not differences(make(2), make(2))
    assert differences(make(3), make(2))


class FromFile(Series):
    def __init__(self, path):
        self.series, self.noise = np.loadtxt(path), np.random.default_rng().random(3)


def test_a_file_that_a_simulator_loads_counts(tmp_path):
    gymnasium.register("FromFile-v0", FromFile, max_episode_steps=1)

    def identity(text):
        (path := tmp_path / "prices").write_text(text)
        return Identity.of(tpgjax.TPG(envs_jax.make("gymnasium:FromFile-v0", path=path)))

    before = identity("1 2 3")
    assert not identity("1 2 3").differences(before)
    assert identity("1 2 4").differences(before) == ["FromFile.series has changed"]


def test_tasks_with_other_arrays_share_no_compiled_code():
    assert on_series(spike(1)).env == on_series(spike(1)).env != on_series(spike(2)).env


def test_a_base_is_known_by_what_it_computes(tmp_path, cartpole):
    content = json.loads((STORED / "policy-1.json").read_text())

    def based(line):
        content["learners"][0]["program"].append(line)
        (tmp_path / "p.json").write_text(json.dumps(content))
        return tpgjax.TPGReinforce(cartpole, tpgjax.load_policy(tmp_path / "p.json"))

    plain = based("add r0 $spin")
    assert not differences(based("add r1 $spin"), plain)
    assert differences(based("add r0 $spin"), plain) == ["base has changed"]


def test_the_library_leaves_another_runs_checkpoint_alone_and_says_so(fake, tmp_path, caplog):
    tpgjax.train(fake, 2, checkpoints=tmp_path)
    (first,) = tmp_path.glob("batch-*")
    assert not caplog.messages
    other = fake.replace(rate=0.25)
    result = tpgjax.train(other, 2, checkpoints=tmp_path)
    assert caplog.messages == [
        f"Starting afresh, since {tmp_path} holds another run: rate is 0.25, and was 0.5"
    ]
    np.testing.assert_array_equal(result.history.best, tpgjax.train(other, 2).history.best)
    assert [path.name for path in first.iterdir()] == ["1"]


def test_a_run_keeps_the_ranges_that_it_measured(cartpole, tmp_path, monkeypatch):
    first = tpgjax.train(tpgjax.TPG(cartpole), 1, checkpoints=tmp_path).policy
    monkeypatch.delattr(tpgjax.Algorithm, "input_ranges")
    later = tpgjax.train(tpgjax.TPG(cartpole), 2, checkpoints=tmp_path).policy
    np.testing.assert_array_equal(later.machine.scaling, first.machine.scaling)


@pytest.mark.slow
def test_a_changed_global_is_not_served_old_compiled_code(task):
    module = task()
    algo = tpgjax.TPG(module.Task(), roots=10, finalists=1, episodes=2, generations=1)
    before, module.GAIN = tpgjax.train(algo).history.best, 0.0
    assert before > 6.5 > tpgjax.train(algo).history.best


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gravity = 9.8", "gravity = 900.0", "env.gravity is 900.0, and was 9.8"),
        ("roots = 200", "roots = 20", "roots is 20, and was 200"),
        ("seed = 0", "seed = 1", "seed is 1, and was 0"),
        ("generations = 120", "generations = 12", "generations is 12, and was 120"),
        ("atomic_action = 0.5\n", "", "it lacks atomic_action"),
    ],
)
def test_an_edited_config_is_refused(tpgjax_command, old, new, message):
    RunFolder(Path("a"), Config.of({"environment": "cartpole"})).write_config()
    config = Path("a/config.toml")
    config.write_text(edited := config.read_text().replace(old, new))
    assert message in tpgjax_command("resume a", 2).err
    assert config.read_text() == edited


def test_a_config_cut_at_any_byte_is_refused(tmp_path):
    RunFolder(tmp_path, Config.of({"environment": "cartpole"})).write_config()
    text = (config := tmp_path / "config.toml").read_text().rstrip()
    for size in range(0, len(text), 7), range(len(text) - 6, len(text)):
        for cut in size:
            config.write_text(text[:cut])
            with pytest.raises(tpgjax.InputError):
                reopen(tmp_path, {})
    config.write_text(text)
    assert reopen(tmp_path, {}).config.seeds == range(1)


def test_resume_refuses_edited_code(tpgjax_command, task):
    task()
    RunFolder(Path("a"), Config.of({"environment": "edited:Task"})).write_config()
    task("= 1.0,", "= 2.0,")
    assert "GAIN has changed" in tpgjax_command("resume a", 2).err


def test_an_edited_grid_is_refused(tpgjax_command):
    for i, gravity in enumerate([9.8, 30]):
        config = Config.of({"environment": "cartpole", "env.gravity": gravity})
        RunFolder(Path(f"a/point-{i}"), config).write_config()
    Path("a/sweep.toml").write_text('[grid]\n"env.gravity" = [9.8, 3]\n')
    assert "env.gravity is 3 for point-1" in tpgjax_command("resume a", 2).err
