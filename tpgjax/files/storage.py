"""Putting bytes at a path, so that neither a kill nor a power cut leaves a part of them there."""

import contextlib
import errno
import os
import secrets
import stat
import sys
from pathlib import Path

_MAX_LINKS = 40


def store(path: Path, content: bytes) -> None:
    """Replace a file as a whole. A pipe, a device or an open descriptor is written to instead."""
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
