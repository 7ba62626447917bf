"""Ctrl-C and SIGTERM, held back until the state has been saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stopped(KeyboardInterrupt):
    """Training was asked to stop by the signal `number`, and can be resumed."""

    def __init__(self, number: int) -> None:
        self.number = number


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """List the signals that arrive, and act on them only at the end, or on a second one."""
    arrived: list[int] = []

    def note(number: int, frame: object) -> None:
        if arrived:
            raise Stopped(number)
        arrived.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield arrived
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if arrived:
        raise Stopped(arrived[0])
