"""A second signal stops at once, wherever the main thread is."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tpgjax.training import signals
from tpgjax.training.signals import Stopped, exit_on_second_signal, held_signals, interruptibly

# Each stand-in would never end, so a process that ends did not wait for it.
PRELUDE = """
import ctypes, os, signal, sys, threading, time
import jax, envs_jax, tpgjax
from tpgjax.training import batch
from tpgjax.files import folder
from tests.fake import Fake

tpgjax.ALGORITHMS["fake"] = Fake

def signal_twice():
    for _ in range(2):
        time.sleep(0.2)
        os.kill(os.getpid(), number)

def native(*_):
    threading.Thread(target=signal_twice).start()
    lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    libc.pthread_mutex_lock(lock), libc.pthread_mutex_lock(lock)

def computing(runs, function, *tables, call=batch.Batch._call):
    if function is not batch._step:
        return call(runs, function, *tables)
    def loop(x):
        return jax.lax.while_loop(lambda x: x[0] < 2, lambda x: x * x, x)
    result = jax.jit(loop)(jax.numpy.ones(5000))
    threading.Thread(target=signal_twice).start()
    return None, result

def compiling(lowered, *options, compile=jax.stages.Lowered.compile):
    return native() if "jit__each" in lowered.as_text() else compile(lowered, *options)
"""
PLACES = {
    "a generation": "batch.Batch._call = computing",
    "a compilation": "jax.stages.Lowered.compile = compiling",
    "other native code": "folder.RunFolder.record_run = native",
}
COMMAND = """
from tpgjax.cli.main import main
sys.argv = "tpgjax train cartpole --algorithm fake --generations 1 --out a".split()
main()
"""


def start(place, code, number, **options):
    code = f"number = {number}\n{PRELUDE}\n{PLACES[place]}\n{code}"
    return subprocess.Popen([sys.executable, "-c", code], **options)


@pytest.mark.slow
@pytest.mark.usefixtures("fake")
@pytest.mark.parametrize(("place", "number"), list(zip(PLACES, [2, 15, 2], strict=True)))
def test_the_command_ends_and_restores_the_terminal(tpgjax_command, place, number):
    screen, terminal = pty.openpty()
    process = start(place, COMMAND, number, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", 0) as file, contextlib.suppress(OSError):
        while more := file.read(4096):
            shown += more
    assert process.wait() == 128 + number
    assert shown.count(b"tpgjax resume a") == 1
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")
    tpgjax_command("resume a")
    assert Path("a/seed-0/policy.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "end"), [("a generation", "sys.exit"), ("a compilation", "os._exit")]
)
def test_a_program_gets_an_exception_and_goes_on(tmp_path, place, end):
    code = f"""
try:
    tpgjax.train(Fake(envs_jax.make("cartpole")), checkpoints="saved")
except KeyboardInterrupt:
    time.sleep(1)
    {end}(7)
"""
    assert start(place, code, signal.SIGINT, cwd=tmp_path).wait() == 7


def test_work_in_another_thread_is_left_behind(monkeypatch):
    monkeypatch.setattr(signals, "abandon_work", lambda: None)
    release, threads = threading.Event(), []

    def work():
        threads.append(threading.current_thread())
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
        release.wait(30)

    with pytest.raises(Stopped) as stop, held_signals():
        interruptibly(work)
    release.set()
    threads[0].join()
    assert stop.value.number == signal.SIGTERM
    assert interruptibly(lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


def test_one_signal_is_only_held():
    with pytest.raises(Stopped), exit_on_second_signal(""), held_signals() as arrived:
        signal.raise_signal(signal.SIGINT)
    assert arrived == [signal.SIGINT]
    assert signal.set_wakeup_fd(-1) == -1
