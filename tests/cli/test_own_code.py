"""A user's own environment and instructions."""

import io
import json
import re
import sys
from pathlib import Path

import jax
import pytest

import envs_jax
import tpgjax
from tests.helpers import STORED, UNOPTIMISED, policy_content
from tpgjax.cli import main

MODULE = """
import jax, jax.numpy as jnp, envs_jax, tpgjax

class Sorter(envs_jax.Environment):
    "Pays for naming the larger input. It uses a scatter, a sort and a linear solve."
    name, input_names, action_space, max_steps = "sorter", ("a", "b"), envs_jax.Discrete(2), 4
    pay: float = envs_jax.setting(1.0, "For a right answer.")

    def reset(self, key):
        obs = jax.random.normal(key, (2,))
        return obs, obs

    def step(self, key, state, action):
        right = jnp.zeros(2).at[jnp.argsort(state)[1]].set(self.pay)
        obs = jnp.linalg.solve(2 * jnp.eye(2), self.reset(key)[1])
        return obs, envs_jax.Step(obs, right[action], False, False)

class Careless(Sorter):
    def step(self, key, state, action):
        return super().step(key, state, 1 if action else 0)

soft = lambda a, b, k: a + k * jnp.tanh(b)
OWN = [tpgjax.Instruction("soft", soft, "{a} + {k}*tanh({b})", reads="abk")]

class Leaky(Sorter):
    leak: float = 0.1

generous = Sorter(pay=3)
"""


@pytest.fixture
def module(tmp_path):
    (tmp_path / "own_task.py").write_text(MODULE)
    yield
    sys.modules.pop("own_task", None)


@pytest.mark.usefixtures("module")
def test_the_commands(tpgjax_command):
    assert "own_task.py, line 20" in tpgjax_command("train own_task:Careless", 2).err
    settings = "--set env.pay=2 --set finalists=1 --set episodes=6"
    own = "--instructions own_task:OWN"
    tpgjax_command(f"train own_task:Sorter {own} {settings} --generations 9 --out a")
    tpgjax_command("resume a --generations 10")
    policy = "a/seed-0/policy.json"
    assert "--env" in tpgjax_command(f"eval {policy} {own}", 2).err
    assert "--instructions" in tpgjax_command(f"eval {policy} --env own_task:Sorter", 2).err
    scores = json.loads(tpgjax_command(f"eval {policy} --env own_task:Sorter {own} --json").out)
    assert scores["mean"] == json.loads(Path("a/summary.json").read_text())["runs"][0]["test_mean"]
    assert scores["mean"] > 7.2
    assert "tanh(" in tpgjax_command(f"show {policy} {own}").out
    assert "another pay" in tpgjax_command(f"eval {policy} --env own_task:generous {own}", 2).err
    assert f"did you mean {policy}?" in tpgjax_command("show a", 2).err


@pytest.mark.usefixtures("module")
def test_a_newcomers_mistakes(tpgjax_command):
    Path("broken.py").write_text("\nDiscrete(2)")
    for arguments, message in {
        "train own_task:Leaky --set env.leak=1": "env.leak would not be saved",
        "train own_task.Sorter": "module:Class",
        "train broken:Task": "broken.py, line 2",
        "resume nowhere": "no such folder",
        f"eval {STORED / 'policy-1.json'} --env pendulum": "but pendulum gives",
    }.items():
        assert message in tpgjax_command(arguments, 2).err
    assert "For a right answer." in tpgjax_command("list own_task:Sorter").out


@pytest.mark.slow
@pytest.mark.usefixtures("module")
def test_double_precision(python, tmp_path):
    code = f"""
        import sys; sys.path.append({str(tmp_path)!r})
        import envs_jax, jax, own_task, tpgjax
        env = own_task.Sorter()
        assert jax.eval_shape(env.reset, jax.random.key(0))[1].dtype == "float64"
        for algo in tpgjax.TPGMemory(env), tpgjax.FeatureDiscovery(envs_jax.Keepaway()):
            jax.eval_shape(lambda key: algo.step(algo.init(key)), jax.random.key(0))
        result = tpgjax.train(tpgjax.TPG(env, roots=50, episodes=6, finalists=1), 12)
        print(result.history.best[-1], result.policy.agent()([-1, 1]))
    """
    assert python(code, JAX_ENABLE_X64="1", **UNOPTIMISED).split() == ["4.0", "1"]


def test_a_subclass_is_not_mistaken_for_the_built_in_one(tmp_path):
    class Windy(envs_jax.CartPole):
        pass

    policy = tpgjax.load_policy(STORED / "policy-1.json", Windy())
    tpgjax.save_policy(policy, tmp_path / "policy.json")
    policy = tpgjax.load_policy(tmp_path / "policy.json")
    with pytest.raises(tpgjax.InputError, match="variant of 'cartpole'"):
        tpgjax.evaluate(policy, policy.env, tpgjax.backend.random.seed_key(0))


FAULTY = """
import gymnasium, jax.numpy as jnp, envs_jax, tpgjax

class Starter(envs_jax.CartPole):
    def reset(self, key):
        return jnp.zeros(2) @ jnp.zeros(3)  # reset

class Stepper(envs_jax.CartPole):
    def step(self, key, state, action):
        raise BrokenPipeError(32, "the rig\\nis gone")  # step

class Painter(envs_jax.CartPole):
    def draw(self, obs):
        raise ValueError("no paint")  # draw

class Reader(envs_jax.CartPole):
    def __post_init__(self):
        open("map.txt")  # made

class Late(gymnasium.Wrapper):
    def reset(self, *, seed, options):
        assert seed == 0  # wrapper
        return super().reset(seed=seed)

def careless(size):
    return size + "m"  # constructor

gymnasium.register("Late-v0", lambda: Late(gymnasium.make("CartPole-v1")), max_episode_steps=5)
gymnasium.register("Careless-v0", careless, kwargs={"size": 1})
ODD = [tpgjax.Instruction("odd", lambda a, b, k: a.size / 0, "{a}")]  # instruction
pick = lambda *arguments: [][0]  # selection
"""


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_an_exception_in_own_code_is_one_line_that_says_where(tpgjax_command, monkeypatch):
    # As if it were installed, which makes it look like a library.
    (folder := Path("site-packages").resolve()).mkdir()
    (file := folder / "faulty.py").write_text(FAULTY)
    monkeypatch.syspath_prepend(folder)
    lines = {text.partition("# ")[2]: i for i, text in enumerate(FAULTY.split("\n"), 1)}
    evaluate, policy = f"eval {STORED / 'policy-1.json'}", policy_content()
    policy["environment"] = {"name": "gymnasium:Late-v0", "inputs": [*"abcd"], "actions": 2}
    text = re.sub(r"\$\w+", "$x0", json.dumps(policy))
    Path("late.json").write_text(text.replace('"a", "b", "c", "d"', '"x0", "x1", "x2", "x3"'))
    for place, arguments, start in [
        ("reset", "train faulty:Starter", "TypeError: dot_general"),
        ("step", f"{evaluate} --env faulty:Stepper", "BrokenPipeError: [Errno 32] the rig is"),
        ("draw", f"{evaluate} --env faulty:Painter --gif a.gif", "ValueError: no paint"),
        ("made", f"{evaluate} --env faulty:Reader", "FileNotFoundError: [Errno 2]"),
        ("wrapper", "eval late.json", "AssertionError, "),
        ("constructor", "train gymnasium:faulty:Careless-v0", "gymnasium:Careless-v0: TypeError"),
        ("instruction", "train cartpole --instructions faulty:ODD", "ZeroDivisionError"),
        ("selection", "train cartpole --set selection=faulty:pick", "IndexError"),
    ]:
        *progress, line = tpgjax_command(arguments, 2).err.splitlines()
        assert all(each.startswith("Training") for each in progress)
        assert line.startswith(f"tpgjax: {start}")
        assert line.endswith(f", in {file}, line {lines[place]}")
    del sys.modules["faulty"]


def test_a_bug_of_ours_keeps_its_traceback(tpgjax_command, monkeypatch):
    monkeypatch.setattr("tpgjax.cli.show.listing", jax.numpy.sin)
    with pytest.raises(TypeError):
        tpgjax_command(f"show {STORED / 'policy-1.json'}")


def test_the_version(tpgjax_command):
    assert re.fullmatch(r"tpgjax \d+\.\d+\S*\n", tpgjax_command("--version").out)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_that_cannot_hold_every_character(encoding, tmp_path, monkeypatch):
    content = json.loads(json.dumps(policy_content()).replace("angle", "θ"))
    content["environment"] |= {"name": "classification", "settings": {"classes": ["左", "右"]}}
    (tmp_path / "policy.json").write_text(json.dumps(content))
    monkeypatch.setattr(main, "use_all_cores", lambda: None)
    monkeypatch.setattr(main, "keep_compiled_code", lambda: None)
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), encoding))
    for arguments in ["list", "sarsa"], ["train", "--help"], ["show", f"{tmp_path}/policy.json"]:
        monkeypatch.setattr(sys, "argv", ["tpgjax", *arguments])
        with pytest.raises(SystemExit, match="0"):
            main.main()
    pipe.seek(0)
    assert r"2*\u03b8" in pipe.read()
