"""Reading and writing whole files, with errors that name the file."""

import contextlib
import csv
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from envs_jax import InputError
from tpgjax.runs.hosts import on_first_host


@contextlib.contextmanager
def blame(path: Path | str) -> Iterator[None]:
    """Report whatever goes wrong with a file, or a part of one, as one line that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def read_bytes(path: Path, megabytes: int) -> bytes:
    """Read a file of at most that size."""
    with path.open("rb") as file:
        content = file.read(megabytes * 2**20 + 1)
    if len(content) > megabytes * 2**20:
        raise InputError(f"larger than the limit of {megabytes} MB")
    return content


def write_text(path: Path, text: str) -> None:
    """`write_bytes`, in UTF-8."""
    with blame(path):
        content = text.encode()
    write_bytes(path, content)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, so that a failure cannot damage an older one."""
    with blame(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Return CSV in which a spreadsheet takes no text for a formula."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows(map(_plain, row) for row in rows)
    return text.getvalue()


def _plain(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(cell)
        except ValueError:
            return f"'{cell}"
    return cell


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make a folder, and keep other runs out of it. The claim ends with the process."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)

    def claim() -> None:
        with blame(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError("another process is training in this folder") from None

    on_first_host(claim)
    try:
        yield
    finally:
        lock.release()
