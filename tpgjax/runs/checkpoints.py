"""Checkpoints of batches of runs. orbax writes each whole or not at all, and keeps the last two."""

import contextlib
import functools
import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pydantic

from envs_jax import InputError
from envs_jax.settings import LARGEST, check_number
from tpgjax.runs.files import blame
from tpgjax.runs.hosts import on_first_host

VERSION = 1
_SECONDS = 30
_WORK_PER_SAVE = 25  # times as long as the last save took

Arrays = dict[str, np.ndarray]


class Entry(NamedTuple):
    """What a checkpoint knows of a run, beside its state."""

    name: str  # a digest of its algorithm and seed
    history: list[list[Any]]  # the diagnostics of each generation
    seconds: list[float]  # of training and of compilation


class Saved(NamedTuple):
    """A checkpoint on disk."""

    path: Path
    entries: list[Entry]
    digest: str

    def arrays(self) -> Arrays:
        """Return the states, with a row for each entry."""
        with _reading(self.path) as (ocp, manager):
            wanted = ocp.args.Composite(states=ocp.args.StandardRestore())
            arrays = manager.restore(int(self.path.name), args=wanted).states
            if _digest(self.entries, arrays) != self.digest:
                raise ValueError("its checksum is wrong")
            return arrays


class Place(NamedTuple):
    """Where a run is in a checkpoint."""

    saved: Saved
    row: int

    @property
    def generations(self) -> int:
        return len(self.saved.entries[self.row].history)


class Checkpoints:
    """A folder of checkpoints, and the clock that says when the next is due.

    Args:
        seconds: Between two checkpoints. By default 30, or more if saving would cost over 4%.
    """

    def __init__(self, path: Path, seconds: float | None = None) -> None:
        if seconds is not None:
            check_number("the seconds between checkpoints", seconds, float, 0, LARGEST)
        self._path, self._seconds = path.absolute(), seconds
        self._restart_clock(0)
        newest = (_newest(folder) for folder in sorted(self._path.glob("batch-*")))
        self.saved = [_read(path) for path in newest if path]
        self._places: dict[str, list[Place]] = {}
        for saved in self.saved:
            for row, entry in enumerate(saved.entries):
                self._places.setdefault(entry.name, []).append(Place(saved, row))

    def find(self, name: str, generations: int) -> Place | None:
        """Return a run's furthest point that is not past so many generations."""
        places = [place for place in self._places.get(name, []) if place.generations <= generations]
        return max(places, key=lambda place: place.generations, default=None)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, gather: Callable[[], tuple[Sequence[Entry], Arrays]]) -> None:
        start = time.monotonic()
        on_first_host(functools.partial(self._write, *gather()))
        self._restart_clock(time.monotonic() - start)

    def _restart_clock(self, cost: float) -> None:
        usual = max(_SECONDS, _WORK_PER_SAVE * cost)
        self._due = time.monotonic() + (usual if self._seconds is None else self._seconds)

    def _write(self, entries: Sequence[Entry], arrays: Arrays) -> None:
        folder = self._path / f"batch-{_digest([entry.name for entry in entries], {})[:12]}"
        with blame(folder):
            folder.mkdir(parents=True, exist_ok=True)
        record = {"version": VERSION, "entries": entries, "digest": _digest(entries, arrays)}
        with _orbax(folder, f"cannot write a checkpoint in {folder}", writes=True) as (
            ocp,
            manager,
        ):
            items = {"states": ocp.args.StandardSave(arrays), "runs": ocp.args.JsonSave(record)}
            manager.save((manager.latest_step() or 0) + 1, args=ocp.args.Composite(**items))


def _newest(folder: Path) -> Path | None:
    steps = [path for path in folder.glob("*") if path.name.isdecimal()]
    return max(steps, key=lambda path: int(path.name), default=None)


def _read(path: Path) -> Saved:
    with _reading(path) as (ocp, manager):
        wanted = ocp.args.Composite(runs=ocp.args.JsonRestore())
        record = manager.restore(int(path.name), args=wanted).runs
        if (version := record["version"]) != VERSION:
            raise InputError(
                f"{path}: its version is {version!r:.20}, and this tpgjax reads {VERSION}"
            )
        return Saved(
            path,
            pydantic.TypeAdapter(list[Entry]).validate_python(record["entries"]),
            record["digest"],
        )


def _reading(path: Path) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
    return _orbax(path.parent, f"{path} is damaged; delete it to go back to an earlier point")


@contextlib.contextmanager
def _orbax(folder: Path, failure: str, writes: bool = False) -> Iterator[tuple[Any, Any]]:
    import orbax.checkpoint as ocp  # A short run is spared this import.

    me, logger = jax.process_index(), logging.getLogger("absl")
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2,
        create=False,
        cleanup_tmp_directories=writes,
        enable_async_checkpointing=False,
        multiprocessing_options=ocp.options.MultiprocessingOptions(me, {me}, f"process-{me}"),
    )
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with ocp.CheckpointManager(folder, options=options) as manager:
            yield ocp, manager
    except InputError:
        raise
    except Exception as error:  # orbax passes on whatever its own libraries raise.
        raise InputError(f"{failure} ({' '.join(str(error).split()):.200})") from error
    finally:
        logger.disabled = was_disabled


def _digest(record: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
