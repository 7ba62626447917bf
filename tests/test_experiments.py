"""Each script runs in its quick mode, compiled without optimisation to save time."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
HASTY = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


def run(script, *arguments):
    command = [sys.executable, EXPERIMENTS / f"{script}.py", "--quick", *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | HASTY)


@pytest.mark.parametrize(
    "name",
    [
        "instruction_sets",
        "reinforce_discrete",
        "reinforce_continuous",
        "memory_discrete",
        "memory_continuous",
    ],
)
def test_the_thesis(name, tmp_path):
    assert "of 1 perfect" in run(name, "--out", tmp_path)
    assert (tmp_path / f"{name.replace('_', '-')}.png").stat().st_size > 5000


def test_hidden_velocities(tmp_path):
    assert "memory: mean" in run("hidden_velocities", "--out", tmp_path)


@pytest.mark.parametrize("name", ["mini_soccer", "tabular"])
def test_the_feature_paper(name, tmp_path):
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
    ],
)
def test_benchmarks(name, output):
    assert output in run(f"benchmarks/{name}")
