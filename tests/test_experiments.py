"""Each script runs in its quick mode."""

import contextlib
import importlib
import io
import json
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import tpgjax
from tpgjax.cli import main

EXPERIMENTS = Path(__file__).parents[1] / "experiments"

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a script in this process, where it shares compiled code with the other tests."""

    def run(script, *arguments):
        monkeypatch.syspath_prepend((EXPERIMENTS / script).parent)
        monkeypatch.setattr(sys, "argv", [script, "--quick", *map(str, arguments)])
        monkeypatch.setattr(tpgjax, "use_all_cores", lambda: None)
        runpy.run_path(str(EXPERIMENTS / f"{script}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "name",
    [
        "instruction_sets",
        "reinforce_continuous",
        "memory_discrete",
    ],
)
def test_the_thesis(run, name, tmp_path):
    assert "of 1 perfect" in run(name, "--out", tmp_path)
    assert (tmp_path / f"{name.replace('_', '-')}.png").stat().st_size > 5000


def test_classification(run):
    assert "| iris |" in run("classification")


def test_atari(run):
    pytest.importorskip("ale_py")
    assert "screen: mean" in run("atari", "screen")


def test_ideas(run):
    assert "| The thesis |" in run("ideas", "search")


def test_hidden_velocities(run, tmp_path):
    assert "memory: mean" in run("hidden_velocities", "--out", tmp_path)


def test_gymnasium_acrobot(run, tmp_path):
    assert "seed 0: mean -" in run("gymnasium_acrobot", "--out", tmp_path)


@pytest.mark.parametrize("name", ["mini_soccer", "tabular"])
def test_the_feature_paper(run, name, tmp_path):
    assert "best policy: " in run(name, "--out", tmp_path)
    assert (tmp_path / f"{name.replace('_', '-')}.png").stat().st_size > 5000


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("whole_runs", "median"),
        ("evaluation", "scalar C"),
        ("scaling", "on two"),
        ("scores", "Gymnasium"),
        ("reinforce", "with its head"),
        ("features", "geometric mean"),
        ("sweeps", "alike"),
        ("exported", "| tpg | cartpole |  | 0 |"),
        ("gpu", "M/s"),
        ("agent", "reset"),
        ("workers", "a worker takes"),
        ("physics", "of the best bare rate"),
    ],
)
def test_benchmarks(run, name, output, tmp_path, monkeypatch):
    if name == "physics":
        pytest.importorskip("mujoco_playground")

    def train(arguments, env="cartpole"):
        out = Path(tempfile.mkdtemp(dir=tmp_path))
        with contextlib.redirect_stdout(io.StringIO()):
            assert main.run(["train", env, "--out", str(out), *arguments.split()]) == 0
        return json.loads((out / "summary.json").read_text()) | {
            "megabytes": 0,
            "wall": 0,
            "out": out,
        }

    monkeypatch.syspath_prepend(EXPERIMENTS / "benchmarks")
    monkeypatch.setattr(sys, "argv", [name, "--quick"])
    harness = importlib.import_module("harness")
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None)
    if name != "scaling":  # That one starts the real command through the harness.
        monkeypatch.setattr(harness, "train", train)
    assert output in run(f"benchmarks/{name}")
