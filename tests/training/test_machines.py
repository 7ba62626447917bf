"""Addresses and CPU quotas, on machines that are mocked."""

import builtins
import io
import os
import socket
import subprocess
import sys
from unittest import mock

import jax
import pytest

import tpgjax
from envs_jax import InputError
from tpgjax.backend import devices, hosts

NAMES = {"here": "127.0.1.1", "localhost": "127.0.0.1", "own": "203.0.113.1", "far": "203.0.113.2"}


@pytest.fixture
def join(monkeypatch):
    """Return where a process would look for the first one, and where it would listen."""

    def bind(address):
        if address[0] == NAMES["far"]:
            raise OSError

    network, initialize, listen = mock.MagicMock(), mock.Mock(), mock.Mock()
    network.gethostbyname = NAMES.get
    network.socket().__enter__().bind = bind
    network.socket().__exit__.return_value = False
    monkeypatch.setattr(hosts, "socket", network)
    monkeypatch.setattr(hosts, "_listen_on", listen)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", mock.Mock(side_effect=AttributeError))
    monkeypatch.setattr(hosts, "lift_time_limits", lambda: None)

    def call(names, process):
        tpgjax.join_hosts(names.split(), 1, process)
        return initialize.call_args.args[0].removesuffix(":1"), *listen.call_args.args

    return call


@pytest.mark.parametrize(
    ("names", "process"), [("here far", 0), ("far here", 1), ("localhost own far", 1)]
)
def test_a_loopback_address_is_refused_among_other_machines(join, names, process):
    with pytest.raises(InputError, match="is 127.* where 'far' cannot reach it"):
        join(names, process)


@pytest.mark.parametrize(
    ("names", "process", "first", "own"),
    [
        ("here here", 1, "here", "here"),
        ("localhost here", 1, "localhost", "here"),
        ("here own", 0, "own", "own"),
        ("here own", 1, "own", "own"),
        ("far own", 1, "far", "own"),
    ],
)
def test_a_process_listens_where_the_others_reach_it(join, names, process, first, own):
    assert join(names, process) == (NAMES[first], NAMES[own])


def test_without_jaxs_private_names_no_other_address_is_used(monkeypatch):
    monkeypatch.delattr("jaxlib._jax.make_gloo_tcp_collectives")
    monkeypatch.setattr(socket, "gethostname", lambda: "own")
    monkeypatch.setattr(socket, "gethostbyname", NAMES.get)
    hosts._listen_on(NAMES["own"])
    with pytest.raises(InputError, match="can listen only on 203.0.113.1"):
        hosts._listen_on("127.0.0.1")


@pytest.mark.slow
def test_a_host_may_come_later_than_xla_allows_for_connecting():
    code = """if True:
        import sys, time, envs_jax, tpgjax
        port, process = map(int, sys.argv[1:])
        tpgjax.join_hosts(["127.0.0.1"] * 2, port, process)
        algo = tpgjax.TPG(envs_jax.make("cartpole"), roots=10, generations=1)
        tpgjax.training.batch.all_devices()
        time.sleep(40 * process)
        tpgjax.train_many([algo] * 3, [0, 1, 2])
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [sys.executable, "-c", code, str(free.getsockname()[1])]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    pair = [subprocess.Popen([*command, process], env=environment) for process in "01"]
    assert [process.wait() for process in pair] == [0, 0]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_limits_the_cores(files, cores):
    import loky  # noqa: F401  (while files can still be opened)

    files = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    config = mock.Mock(values={"jax_num_cpu_devices": -1})
    with (
        mock.patch.object(devices, "jax", mock.Mock(config=config)),
        mock.patch.multiple(os, cpu_count=lambda: 64, sched_getaffinity=lambda _: range(16)),
        mock.patch.object(os.path, "exists", files.__contains__),
        mock.patch.object(builtins, "open", lambda path: io.StringIO(files[path])),
    ):
        tpgjax.use_all_cores()
    config.update.assert_called_once_with("jax_num_cpu_devices", cores)
