"""JAX's persistent cache of compiled code, made to replace broken entries and to stay small.

JAX writes an entry in path and never replaces it, so a kill or a full disk spoils it for good.
Its own size limit fails on entries that were written without one, and in a read-only folder.
"""

import atexit
import contextlib
import functools
import warnings
from pathlib import Path
from typing import Any

import jax
import platformdirs

MAX_BYTES = 2**30
# The suffixes of an entry's files: its code, JAX's record of its last use, and our own.
_CODE, _JAX_USE, _USE = "-cache", "-atime", "-tpgjax"


def keep_compiled_code() -> None:
    """Turn on JAX's persistent cache, in the user's cache folder unless one is already set."""
    settings, own = jax.config.values, platformdirs.user_cache_dir("tpgjax")
    if (path := settings["jax_compilation_cache_dir"]) is None:
        jax.config.update("jax_compilation_cache_dir", path := own)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not path or not settings["jax_enable_compilation_cache"]:
        return
    folder = Path(path).absolute()
    # A full or read-only folder costs only time.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    _watch_reads(folder)
    if settings["jax_compilation_cache_max_size"] == -1:
        _trim(folder, path == own)  # now too, since a process may be killed
        atexit.register(_trim, folder, path == own)
    else:
        _prepare_for_jax_limit(folder)


def _watch_reads(folder: Path) -> None:
    """Note each entry's use, and delete one that cannot be loaded, so that JAX writes it anew."""
    try:
        from jax._src import compilation_cache

        read = compilation_cache.get_executable_and_time
    except (ImportError, AttributeError):  # JAX then compiles a spoilt entry's code each time.
        return

    @functools.wraps(read)
    def read_or_delete(cache_key: str, *arguments: Any, **options: Any) -> Any:
        try:
            return read(cache_key, *arguments, **options)
        except Exception:
            _delete(folder, cache_key)
            return None, None
        finally:
            with contextlib.suppress(OSError):
                (folder / f"{cache_key}{_USE}").touch()

    compilation_cache.get_executable_and_time = read_or_delete


def _keys(folder: Path, suffix: str) -> set[str]:
    try:
        return {path.name.removesuffix(suffix) for path in folder.glob(f"*{suffix}")}
    except OSError:
        return set()


def _delete(folder: Path, key: str) -> None:
    with contextlib.suppress(OSError):
        for suffix in _CODE, _JAX_USE, _USE:
            (folder / f"{key}{suffix}").unlink(missing_ok=True)


def _trim(folder: Path, is_own: bool) -> None:
    """Delete the least recently used entries. In the user's folder, other programs' ones stay."""
    stored, used = _keys(folder, _CODE), _keys(folder, _USE)
    entries = []
    for key in stored if is_own else stored & used:
        with contextlib.suppress(OSError):  # Another process may be deleting too.
            code = (folder / f"{key}{_CODE}").stat()
            use = (folder / f"{key}{_USE}").stat() if key in used else code
            entries.append((use.st_mtime, code.st_size, key))
    total = 0
    for _, size, key in sorted(entries, reverse=True):
        if (total := total + size) > MAX_BYTES:
            _delete(folder, key)


def _prepare_for_jax_limit(folder: Path) -> None:
    """JAX stores nothing while any entry lacks a record of use. An empty one means long ago."""
    with contextlib.suppress(OSError):
        for key in _keys(folder, _CODE) - _keys(folder, _JAX_USE):
            (folder / f"{key}{_JAX_USE}").touch()
