"""However the work is laid out, a seed gives the same result."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import envs_jax
import tpgjax
from tests.helpers import UNOPTIMISED, cpu_only

COMMAND = [Path(sys.executable).with_name("tpgjax"), "train", "cartpole", "--generations", "6"]
RUN = """
    import hashlib, json, re
    import jax, numpy as np
    import envs_jax, tpgjax
    from tests.helpers import Guess
    {setup}
    algo = tpgjax.TPG(Guess(), roots=41, episodes=70, change_action=0.6)
    traces = []
    with tpgjax.use_schedule("{schedule}"):
        step = jax.jit(lambda state: traces.append(1) or algo.step(state))
        state = jax.jit(algo.init)(jax.random.key(3))
        compiled = step.lower(state).compile().as_text()
        for _ in range(5):
            state, info = step(state)
    arrays = jax.tree.leaves((state[1:], info))
    digest = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()
    kernels = len(re.findall(r' call[(].*inlineable="false"', compiled))
    print(json.dumps([digest, kernels, len(traces), " all-" in compiled]))
"""


def start(*arguments, devices):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    return psutil.Popen([*COMMAND, *arguments], env=environment, stdout=subprocess.DEVNULL)


def sockets_until_done(*processes):
    """Return the local address of each network socket that they are seen to hold."""
    seen = set()
    while any(process.poll() is None for process in processes):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                seen |= {each.laddr.ip for each in process.net_connections()}
        time.sleep(0.2)
    assert [process.wait() for process in processes] == [0] * len(processes)
    return {address.removeprefix("::ffff:") for address in seen}


@pytest.mark.slow
@cpu_only
def test_one_device_or_two_or_two_processes_alone_or_among_runs(tpgjax_command):
    tpgjax_command("train cartpole --generations 6 --seed 1 --out alone")
    assert not sockets_until_done(start("--runs", "3", "--out", "among", devices=2))
    with socket.create_server(("127.0.0.1", 0)) as free:
        hosts = "--hosts", "127.0.0.1,127.0.0.1", "--port", str(free.getsockname()[1])
    shared = *hosts, "--seed", "1", "--out", "hosts", "--checkpoint-seconds", "0"
    pair = [start(*shared, "--process", process, devices=1) for process in "01"]
    assert sockets_until_done(*pair) == {"127.0.0.1"}

    # What two processes have saved, one can go on with.
    Path("hosts/summary.json").unlink()
    policy = Path("hosts/seed-1/policy.json").read_bytes()
    tpgjax_command("resume hosts")
    rows = Path("alone/metrics.csv").read_text().splitlines()[1:]
    for folder in map(Path, ["alone", "among", "hosts"]):
        assert (folder / "seed-1/policy.json").read_bytes() == policy
        lines = (folder / "metrics.csv").read_text().splitlines()
        assert [line for line in lines if line.startswith("1,")] == rows


@pytest.mark.slow
def test_in_lock_step_or_without_kernels_on_three_devices(python):
    """`Guess` is random in each step, and no dynamics to amplify rounding."""

    def run(schedule, setup=""):
        code = RUN.format(schedule=schedule, setup=setup)
        return json.loads(python(code, JAX_NUM_CPU_DEVICES="3", **UNOPTIMISED))

    expected = run("row-by-row", "tpgjax.backend.kernel._SAFE = set()")
    assert expected[1:] == [0, 1, True]
    assert run("lock-step", "tpgjax.graphs.lock_step_walk.STEPS_PER_CALL = 2") == expected


@pytest.mark.slow
@cpu_only
def test_sarsa_agents_are_dealt_out_to_devices(python):
    code = """
        import jax, envs_jax, tpgjax
        algo = tpgjax.FeatureDiscovery(envs_jax.make("keepaway"), agents=131, episodes=5)
        with tpgjax.use_schedule("lock-step"):
            jax.eval_shape(algo.step, jax.jit(algo.init)(jax.random.key(0)))
        print(tpgjax.train(algo, 2).history.mean.tolist())
    """
    algo = tpgjax.FeatureDiscovery(envs_jax.make("keepaway"), agents=131, episodes=5)
    expected = tpgjax.train(algo, 2).history.mean.tolist()
    assert python(code, JAX_NUM_CPU_DEVICES="2", **UNOPTIMISED) == f"{expected}\n"


def test_importing_changes_nothing(python):
    code = """
        import os, sys
        del os.environ["JAX_NUM_CPU_DEVICES"]
        import jax
        before = dict(jax.config.values)
        import tpgjax
        assert before.items() <= jax.config.values.items()
        assert not {"matplotlib", "gymnasium", "gymnax", "orbax"} & sys.modules.keys()
        import loky
        tpgjax.use_all_cores()
        print(jax.device_count() == loky.cpu_count())
    """
    assert python(code) == "True\n"
