import os
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import pytest

import envs_jax
import tpgjax
from tpgjax.cli.main import run
from tpgjax.training.batch import Batch

# Compilation takes most of the time, and a third less with these. XLA reads them on first use.
HASTE = ["--xla_backend_optimization_level=1", "--xla_cpu_parallel_codegen_split_count=1"]
HASTE += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", " ".join(HASTE))
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_traceback_in_locations_limit", 0)

ROOT = Path(__file__).parents[1]
STARTUP = ROOT / "tests" / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))

# Workers take whole files in turn, and finish together if the short ones come last.
LONGEST = ["contract", "tpg", "lock_step", "resume"]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def effort():
    """Optimise no machine code in this process, except for training on the common shapes."""
    from tests.helpers import is_common, optimised  # It starts XLA, so the flags must be set.

    def compile_by_shape(batch, *arguments, compile=Batch._compile):
        with optimised(is_common(batch._algos)):
            return compile(batch, *arguments)

    with pytest.MonkeyPatch.context() as patch, optimised(False):
        patch.setattr(Batch, "_compile", compile_by_shape)
        yield


@pytest.fixture(scope="session")
def cartpole():
    return envs_jax.make("cartpole")


@pytest.fixture(scope="session", params=["stable", "canonical"])
def evolved(request, cartpole):
    """An algorithm with the thesis's programs, and a result of it."""
    algo = tpgjax.TPG.preset("paper", cartpole, instructions=request.param, episodes=3)
    return algo, tpgjax.train(algo, generations=15, seed=1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The processes of one test run share compiled code with each other, but not with the user."""
    folder = tmp_path_factory.getbasetemp()
    folder = str((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "cache")
    folder = os.environ.get("TPGJAX_TEST_CACHE", folder)  # to keep it from run to run
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"
    # On a machine with a GPU, this process uses it. Those that it starts use one CPU device.
    os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="1")
    paths = [str(STARTUP), str(ROOT), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


@pytest.fixture
def tpgjax_command(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def call(arguments, status=0):
        assert run(arguments.split()) == status
        return capsys.readouterr()

    return call


@pytest.fixture(scope="session")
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


@pytest.fixture
def gymnax():
    return pytest.importorskip("gymnax", reason="gymnax needs an older JAX than the newest")
