"""What the tests share with the packages' doctests, which no conftest.py reaches."""

import os
import runpy
from pathlib import Path

import jax
import pytest

# Compilation takes most of the time, and a third less with these. XLA reads them on first use.
FLAGS = ["--xla_backend_optimization_level=1", "--xla_cpu_parallel_codegen_split_count=1"]
FLAGS += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", " ".join(FLAGS))
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_traceback_in_locations_limit", 0)

ROOT = Path(__file__).parents[1]
STARTUP = ROOT / "tests" / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))


def pytest_itemcollected(item):
    if isinstance(item, pytest.DoctestItem):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def doctests_in_an_empty_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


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
