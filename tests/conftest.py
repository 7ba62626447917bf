import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import pytest

import envs_jax
import tpgjax
from tpgjax.cli.main import run

# Compilation takes most of the time, and a third less with these. XLA reads them on first use.
HASTE = ["--xla_backend_optimization_level=1"]
HASTE += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", " ".join(HASTE))
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def cartpole():
    return envs_jax.make("cartpole")


@pytest.fixture(scope="session", params=["stable", "canonical"])
def evolved(request, cartpole):
    """An algorithm with the thesis's programs, and a result of it."""
    algo = tpgjax.TPG.preset("paper", cartpole, instructions=request.param, episodes=4)
    return algo, tpgjax.train(algo, generations=15, seed=1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The processes of one test run share compiled code with each other, but not with the user."""
    folder = tmp_path_factory.getbasetemp()
    folder = str((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "cache")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    # On a machine with a GPU, this process uses it. Those that it starts use one CPU device.
    os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="1")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture
def tpgjax_command(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def call(arguments, status=0):
        assert run(arguments.split()) == status
        return capsys.readouterr()

    return call


@pytest.fixture
def python():
    """Run code in a new process, which may abort or have other settings, and return its output."""

    def call(code, **environment):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return call
