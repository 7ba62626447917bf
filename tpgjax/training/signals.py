"""Ctrl-C and SIGTERM: the first is held back until the state has been saved, the second is not."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

import jax

from tpgjax.backend.collectives import abandon_work

T = TypeVar("T")

_SIGNALS = signal.SIGINT, signal.SIGTERM
_WORKER = "tpgjax-interruptible"
_SECONDS_TO_UNWIND = 0.5
_CLEAR_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


class Stopped(KeyboardInterrupt):
    """Training was asked to stop by the signal `number`, and can be resumed."""

    def __init__(self, number: int) -> None:
        self.number = number


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """List the signals that arrive, and act on them only at the end, or on a second one."""
    arrived: list[int] = []

    def note(number: int, frame: object) -> None:
        arrived.append(number)
        if len(arrived) > 1:
            raise Stopped(number)

    before = {number: signal.signal(number, note) for number in _SIGNALS if _gets_signals()}
    try:
        yield arrived
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if len(arrived) > 1:
            abandon_work()
    if arrived:
        raise Stopped(arrived[0])


def interruptibly(work: Callable[[], T]) -> T:
    """Do what may stay long in native code in another thread, so that this one takes signals.

    Interrupted work runs on to its end, since XLA cannot be stopped.
    """
    if not _gets_signals():
        return work()
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    # Not a pool: one that is interrupted while it starts leaves its thread waiting for ever.
    (thread := threading.Thread(target=run, name=_WORKER)).start()
    while not future.done():  # A signal that another thread receives does not end a wait.
        concurrent.futures.wait([future], 0.1)
    thread.join()
    return future.result()


@contextlib.contextmanager
def exit_on_second_signal(last_words: str) -> Iterator[None]:
    """End the process on a second signal, if it would otherwise be slow to stop. For commands only.

    Python runs handlers in the main thread, which may be deep in XLA. But it writes each signal's
    number to a descriptor at once, and another thread can watch that.
    """
    if not _gets_signals():
        yield
        return
    arrived: list[int] = []
    has_left = threading.Event()
    reader, writer = socket.socketpair()

    def watch() -> None:
        while number := reader.recv(1):
            if number[0] in _SIGNALS:
                arrived.append(number[0])
            if len(arrived) > 1 and not has_left.wait(_SECONDS_TO_UNWIND):
                _exit_now(arrived[1], last_words)

    writer.setblocking(False)
    before = signal.set_wakeup_fd(writer.fileno())
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        has_left.set()
        signal.set_wakeup_fd(before)
        writer.shutdown(socket.SHUT_WR)  # Closing is not enough if a forked worker has a copy.
        watcher.join()
        reader.close()
        writer.close()
        # An orderly exit would wait for interrupted work, and for the other hosts.
        if len(arrived) > 1 and (_is_working() or jax.distributed.is_initialized()):
            _exit_now(arrived[1], last_words)


def _is_working() -> bool:
    has_worker = any(thread.name.startswith(_WORKER) for thread in threading.enumerate())
    return has_worker or not all(array.is_ready() for array in jax.live_arrays())


def _exit_now(number: int, last_words: str) -> NoReturn:
    """Files are renamed into place and locks end with the process, so the folder stays sound."""
    try:
        for worker in multiprocessing.active_children():
            worker.kill()
        # Not through sys.stderr, whose lock the main thread may hold.
        os.write(2, os.fsencode(_CLEAR_LINE_AND_SHOW_CURSOR * os.isatty(2) + last_words))
    finally:
        os._exit(128 + number)
