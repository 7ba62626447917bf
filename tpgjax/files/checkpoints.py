"""Checkpoints of batches of runs: what each holds, where a run is in them, and when to save."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic

from envs_jax import InputError
from envs_jax.settings import LARGEST, check_number
from tpgjax.backend.hosts import on_first_host
from tpgjax.files.access import List, check_version, error_context, read_object
from tpgjax.files.identity import Identity
from tpgjax.files.migrations import VERSION

_SECONDS = 30
_WORK_PER_SAVE = 25  # times as long as the last save took

Arrays = dict[str, np.ndarray]


class Validation(NamedTuple):
    """How the champion did after a generation."""

    generation: int
    mean: float
    steps: int


class Entry(NamedTuple):
    """What a checkpoint knows of a run, beside its state."""

    name: str  # to look it up by
    history: List[List[Any]]  # the diagnostics of each generation
    seconds: List[float]  # of training and of compilation
    seed: int | None = None  # Version 1 has none from here on.
    identity: Identity | None = None
    ranges: List[List[List[float]]] | None = None  # of the inputs, if they were measured
    limits: dict[str, Any] | None = None  # on steps, seconds and target
    first_steps: int = 0  # that were simulated before the first generation
    steps: int = 0  # in all
    validations: List[Validation] | None = None


class _Record(pydantic.BaseModel):
    entries: List[Entry]
    digest: str


class Saved(NamedTuple):
    """A checkpoint on disk."""

    path: Path
    version: int
    entries: list[Entry]
    digest: str

    def arrays(self) -> Arrays:
        """Return the states, with a row for each entry."""
        from tpgjax.files.arrays import read_arrays  # A short run is spared orbax's import.

        entries = [entry[:3] for entry in self.entries] if self.version == 1 else self.entries
        with _reading(self.path):
            arrays = read_arrays(self.path / "states")
            if _digest(entries, arrays) != self.digest:
                raise ValueError("its checksum is wrong")
            return arrays


class Place(NamedTuple):
    """Where a run is in a checkpoint."""

    saved: Saved
    row: int

    @property
    def entry(self) -> Entry:
        return self.saved.entries[self.row]

    @property
    def generations(self) -> int:
        return len(self.entry.history)


class Checkpoints:
    """A folder of checkpoints, and the clock that says when the next is due.

    Args:
        seconds: Between two checkpoints. By default 30, or more if saving would cost over 4%.
    """

    def __init__(self, path: Path, seconds: float | None = None) -> None:
        if seconds is not None:
            check_number("the seconds between checkpoints", seconds, float, 0, LARGEST)
        self.path, self._seconds = path.absolute(), seconds
        self._restart_clock(0)
        newest = (_newest(folder) for folder in sorted(self.path.glob("batch-*")))
        self.saved = [_read(path) for path in newest if path]
        self.versions = {saved.version for saved in self.saved}
        self._places: dict[str, list[Place]] = {}
        for saved in self.saved:
            for row, entry in enumerate(saved.entries):
                self._places.setdefault(entry.name, []).append(Place(saved, row))

    def named(self, name: str) -> list[Place]:
        return list(self._places.get(name, ()))

    def others(self, known: Iterable[Place]) -> list[Entry]:
        """Return the entries that are in none of these places."""
        taken = {(place.saved.path, place.row) for place in known}
        places = (place for places in self._places.values() for place in places)
        return [place.entry for place in places if (place.saved.path, place.row) not in taken]

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, gather: Callable[[], tuple[Sequence[Entry], Arrays]]) -> None:
        start = time.monotonic()
        entries, arrays = gather()
        on_first_host(lambda: self._write(entries, arrays))
        self._restart_clock(time.monotonic() - start)

    def _restart_clock(self, cost: float) -> None:
        default = max(_SECONDS, _WORK_PER_SAVE * cost)
        self._due = time.monotonic() + (default if self._seconds is None else self._seconds)

    def _write(self, entries: Sequence[Entry], arrays: Arrays) -> None:
        from tpgjax.files.arrays import write_arrays  # A short run is spared orbax's import.

        runs = [(entry.name, entry.identity, entry.limits) for entry in entries]
        folder = self.path / f"batch-{_digest(runs, {})[:12]}"
        record = {"version": VERSION, "entries": entries, "digest": _digest(entries, arrays)}
        with _failing(f"cannot write a checkpoint in {folder}"):
            write_arrays(folder, arrays, record)


def _newest(folder: Path) -> Path | None:
    steps = [path for path in folder.glob("*") if path.name.isdecimal()]
    return max(steps, key=lambda path: int(path.name), default=None)


def _read(path: Path) -> Saved:
    with _reading(path), error_context("its record"):
        content = read_object(path / "runs" / "metadata")
        if (version := content["version"]) in range(1, VERSION + 1):
            record = _Record.model_validate(content)
    with error_context(path):  # One of another version is not damaged.
        check_version(version, VERSION)
    return Saved(path, version, record.entries, record.digest)


def _reading(path: Path) -> contextlib.AbstractContextManager[None]:
    return _failing(f"{path} is damaged; delete it to go back to an earlier point")


@contextlib.contextmanager
def _failing(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # orbax passes on whatever its own libraries raise.
        raise InputError(f"{failure} ({' '.join(str(error).split()):.200})") from error


def _digest(record: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
