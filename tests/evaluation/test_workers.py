"""Worker processes, other executors, and what happens when they die."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import jax
import numpy as np
import psutil
import pytest

import envs_jax
import tpgjax
from tests.helpers import Guess, guess_policy
from tpgjax.backend.random import random_bits
from tpgjax.evaluation.workers import WorkerDied, run_jobs

KEY = jax.random.key(0)


class Fragile(gymnasium.Env):
    """Pays for the sign of its first input. In a worker, it notes its process in a folder.

    It kills that process once, on taking the file `fuse` from the folder, and always on `seed`.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, seed=None):
        self.deadly, self.folder = seed, Path(os.environ["FRAGILE_FOLDER"])
        self.is_worker = os.getpid() != int(os.environ["FRAGILE_TRAINER"] or os.getpid())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.is_worker:
            (self.folder / f"worker-{os.getpid()}").touch()
            if seed == self.deadly or take(self.folder / "fuse"):
                os.kill(os.getpid(), signal.SIGKILL)
        return self.observe(), {}

    def observe(self):
        self.obs = np.float32(self.np_random.uniform(-1, 1, 2))
        return self.obs

    def step(self, action):
        reward = float((self.obs[0] > 0) == action) + float(self.obs[1]) / 8
        return self.observe(), reward, bool(self.np_random.random() < 0.1), False, {}


gymnasium.register("Fragile-v0", f"{__name__}:Fragile", max_episode_steps=20)


def take(path):
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    return True


def workers_in(folder):
    return [int(path.name.partition("-")[2]) for path in folder.glob("worker-*")]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAGILE_FOLDER", str(tmp_path))
    monkeypatch.setenv("FRAGILE_TRAINER", str(os.getpid()))
    return tmp_path


@pytest.fixture
def trained(folder):
    """Return the policy file and the history of one seed. A worker dies in generation 3."""
    algo = tpgjax.TPG(
        envs_jax.make("gymnasium:Fragile-v0", copies=5), roots=20, finalists=3, generations=4
    )

    def train(kills=False, **where):
        def light_fuse(generation, info):
            if kills and generation == 2:
                (folder / "fuse").touch()

        result = tpgjax.train(algo, callback=light_fuse, **where)
        assert not (folder / "fuse").exists()
        tpgjax.save_policy(result.policy, folder / "policy.json")
        return (folder / "policy.json").read_text(), np.array(result.history).tolist()

    return train


def test_threads_give_what_this_process_does(trained):
    with ThreadPoolExecutor(3) as threads:
        assert trained(executor=threads) == trained(workers=0)


@pytest.mark.slow
def test_one_worker_or_two_or_a_killed_one_give_the_same(trained, folder):
    expected = trained(workers=0)
    assert not workers_in(folder)
    assert trained(workers=1) == expected
    assert len(workers_in(folder)) == 1
    assert trained(workers=2, kills=True) == expected
    assert len(workers_in(folder)) >= 3
    assert not any(map(is_alive, workers_in(folder)))


@pytest.mark.slow
def test_a_dask_cluster_with_a_killed_worker_gives_the_same(trained, folder, tpgjax_command):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", scheduler_port=0, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert trained(executor=client.get_executor(), kills=True) == trained(workers=0)
        before = set(workers_in(folder))
        assert len(before) >= 2
        train = "train gymnasium:Fragile-v0 --generations 2 --set roots=20 --set finalists=3"
        for path in folder.glob("worker-*"):
            path.unlink()
        tpgjax_command(f"{train} --out far --scheduler {cluster.scheduler_address}")
        assert set() < set(workers_in(folder)) <= set(client.run(os.getpid).values())
    tpgjax_command(f"{train} --out near --workers 0")
    assert Path("far/metrics.csv").read_text() == Path("near/metrics.csv").read_text()


@pytest.mark.slow
def test_an_episode_that_always_kills_is_named(folder):
    seed = int(random_bits(KEY, 3, 2)[1, 0])
    env = envs_jax.make("gymnasium:Fragile-v0", seed=seed)
    policy = guess_policy(folder, Guess())._replace(env=env)
    with tpgjax.use_workers(1), pytest.raises(WorkerDied, match=rf"reset\(seed={seed}\)"):
        tpgjax.evaluate(policy, env, KEY, 3)


COMMAND = """
import os, sys
os.environ["FRAGILE_TRAINER"] = str(os.getpid())
from tpgjax.cli.main import main
sys.argv = "tpgjax train gymnasium:tests.evaluation.test_workers:Fragile-v0 --workers 2".split()
sys.argv += "--generations 100000 --set roots=20 --set finalists=1 --out run".split()
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_its_trainer_and_a_signal_to_the_job_saves(folder, number):
    command = [sys.executable, "-c", COMMAND]
    process = subprocess.Popen(command, cwd=folder, start_new_session=True, stderr=subprocess.PIPE)
    while len(workers_in(folder)) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    if number == signal.SIGKILL:
        process.kill()
    else:
        os.killpg(process.pid, number)
    _, errors = process.communicate()  # Workers share the pipe, so this waits for them too.
    assert not any(map(is_alive, workers_in(folder)))
    if number == signal.SIGTERM:
        assert (process.returncode, b"Traceback" in errors) == (128 + number, False)
        assert len(workers_in(folder)) == 2
        assert any(folder.glob("run/checkpoints/*/*"))


def test_mistakes_are_named(folder):
    env = envs_jax.make("gymnasium:Fragile-v0")
    with pytest.raises(tpgjax.InputError, match="workers must be a whole number"):
        tpgjax.train(tpgjax.TPG(env), workers=-1)
    with pytest.raises(tpgjax.InputError, match=r"pass client.get_executor\(\)"):
        tpgjax.train(tpgjax.TPG(env), executor="tcp://127.0.0.1:8786")
    lock = threading.Lock()
    with (
        ThreadPoolExecutor(1) as threads,
        tpgjax.use_workers(executor=threads),
        pytest.raises(tpgjax.InputError, match="cannot be sent to a worker.*workers = 0"),
    ):
        run_jobs(env, lambda copies, job: lock, [0])
