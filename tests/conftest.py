import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import envs_jax
import tpgjax
from tpgjax.cli.main import run
from tpgjax.training.batch import Batch

ROOT = Path(__file__).parents[1]

# Workers take whole files in turn, and finish together if the short ones come last.
LONGEST = ["contract", "tape", "tpg", "lock_step", "gymnasium", "c_export", "reinforce", "heads"]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def optimise_only_common_shapes():
    """Optimise no machine code in this process, except for training on the common shapes."""
    from tests.helpers import is_common, optimised  # It starts XLA, so the flags must be set.

    def compile_by_shape(batch, *arguments, compile=Batch._compile):
        with optimised(is_common(batch._algos)):
            return compile(batch, *arguments)

    with pytest.MonkeyPatch.context() as patch, optimised(False):
        patch.setattr(Batch, "_compile", compile_by_shape)
        yield


@pytest.fixture(scope="session", autouse=True)
def without_workers():
    """Workers take seconds to start, so a test that wants them asks for them."""
    with tpgjax.use_workers(0):
        yield


@pytest.fixture(scope="session")
def cartpole():
    return envs_jax.make("cartpole")


@pytest.fixture
def fake(cartpole, monkeypatch):
    """The fake algorithm, which commands and configs then know by the name `fake`."""
    from tests.fake import Fake

    monkeypatch.setitem(tpgjax.ALGORITHMS, Fake.name, Fake)
    return Fake(cartpole)


@pytest.fixture(scope="session", params=["stable", "canonical"])
def evolved(request, cartpole):
    """An algorithm with the thesis's programs, and a result of it."""
    algo = tpgjax.TPG.preset("paper", cartpole, instructions=request.param, episodes=3)
    return algo, tpgjax.train(algo, generations=15, seed=1)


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
