"""Reading and writing whole files, with errors that name the file."""

import contextlib
import csv
import errno
import io
import json
import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import filelock
import pydantic

from envs_jax import InputError
from envs_jax.settings import check_number
from tpgjax.backend.hosts import on_first_host

T = TypeVar("T")
List = Annotated[list[T], pydantic.Field(fail_fast=True)]  # Errors could fill the memory.
MAX_RECORDED = 1024  # megabytes, in a file that grows with the number of runs
_MAX_KEYS = 2**16
_MAX_LINKS = 40


@contextlib.contextmanager
def error_context(path: Path | str) -> Iterator[None]:
    """Report whatever goes wrong with a file, or a part of one, as one line that names it."""
    try:
        yield
    except (OSError, RecursionError, ValueError, OverflowError, csv.Error) as error:
        raise InputError(f"{path!s:.300}: {' '.join(_cause(error).splitlines()):.600}") from error


def _cause(error: Exception) -> str:
    match error:
        case OSError(strerror=str(cause)):
            return cause
        case RecursionError():
            return "nested too deeply"
        case UnicodeDecodeError():
            return f"not UTF-8 text, at byte {error.start}"
        case json.JSONDecodeError():
            return f"not valid JSON: {error}"
        case pydantic.ValidationError():
            first = error.errors()[0]
            place = ".".join(f"{part!s:.100}" for part in first["loc"])
            return f"{place}: " * bool(place) + str(first.get("ctx", {}).get("error", first["msg"]))
    return str(error)


def read_bytes(path: Path, megabytes: int) -> bytes:
    """Read a file of at most that size."""
    limit = megabytes * 2**20
    with path.open("rb") as file:  # A pipe has no size until it is read.
        if path.stat().st_size > limit or len(content := file.read(limit + 1)) > limit:
            raise InputError(f"larger than the limit of {megabytes} MB")
    return content


def parse_object(text: bytes) -> dict[str, Any]:
    """Return a JSON object in which no key appears twice."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        check_number("the number of keys in an object", len(pairs), int, 0, _MAX_KEYS)
        content: dict[str, Any] = {}
        for key, value in pairs:
            if key in content:
                raise InputError(f"the key {key!r:.100} appears twice")
            content[key] = value
        return content

    if not isinstance(content := json.loads(text, object_pairs_hook=without_repeats), dict):
        raise InputError("not a JSON object, which starts with {")
    return content


def read_object(path: Path, megabytes: int = MAX_RECORDED) -> dict[str, Any]:
    return parse_object(read_bytes(path, megabytes))


def check_version(version: Any, known: int) -> None:
    if type(version) is not int or not 1 <= version <= known:
        versions = f"1 to {known}" if known > 1 else "1"
        raise InputError(f"its version is {version!r:.20}, and this tpgjax reads {versions}")


def write_text(path: Path, text: str) -> None:
    """`write_bytes`, in UTF-8."""
    with error_context(path):
        content = text.encode()
    write_bytes(path, content)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, so that neither a kill nor a power cut can damage it.

    A pipe, a device or an open descriptor is written to, and not replaced.
    """
    with error_context(path):
        try:
            old = path.stat()
        except FileNotFoundError:
            return _replace(path.resolve(), content, None)
        descriptor = _descriptor(path)
        if descriptor is None and stat.S_ISREG(old.st_mode):
            return _replace(path.resolve(), content, old)
        if descriptor is not None:
            sys.stdout.flush()  # What was printed earlier comes first.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            stream.write(content)


def _descriptor(path: Path) -> int | None:
    """Return 1 for /dev/stdout, and so on. The shell may have opened a regular file there."""
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _replace(path: Path, content: bytes, old: os.stat_result | None) -> None:
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name:.40}.{secrets.token_hex(4)}")
    try:
        partial.touch(0o600 if old else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            if old:
                _copy_permissions(old, partial)
            _sync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    for entry in path, *new_folders:
        _sync_folder(entry.parent)


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    """Copy as much as the user and the file system allow."""
    for owner, group in [(-1, old.st_gid), (old.st_uid, -1)] if hasattr(os, "chown") else []:
        with contextlib.suppress(OSError):
            os.chown(path, owner, group)
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems cannot.
            raise


def _sync_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and Unix none that is only writable.
        return
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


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
        with error_context(folder):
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
