"""The cache of compiled code heals, and stays within its limit."""

import atexit
import os
import warnings

import jax
import numpy as np
import pytest
from jax._src import compilation_cache

from tpgjax.backend import compile_cache
from tpgjax.backend.compile_cache import keep_compiled_code

SETTINGS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The default folder, as a process finds it that has not used the cache yet."""
    before = {name: jax.config.values[name] for name in SETTINGS}
    read = compilation_cache.get_executable_and_time
    monkeypatch.setattr(compilation_cache, "get_executable_and_time", read)
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda _: str(tmp_path / "cache"))
    monkeypatch.setattr(atexit, "register", lambda *_: None)
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()
    warnings.simplefilter("error")
    yield tmp_path / "cache"
    for name, value in (before | {"jax_compilation_cache_max_size": -1}).items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def compute():
    assert int(jax.jit(lambda x: x + 1)(np.int32(1))) == 2


def fill(folder, names):
    """Add entries of 100 bytes, the oldest first, as JAX writes them when it has no limit."""
    folder.mkdir(exist_ok=True)
    for time, name in enumerate(names):
        (folder / f"{name}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{name}-cache", (time, time))


@pytest.mark.parametrize("spoil", [lambda b: b"", lambda b: b[:-1], lambda b: bytes(len(b))])
def test_a_spoilt_entry_is_written_anew_and_then_used(folder, spoil):
    keep_compiled_code()
    compute()
    (entry,) = folder.glob("*-cache")
    entry.write_bytes(spoil(entry.read_bytes()))
    compute()
    os.utime(entry, (0, 0))
    compute()
    assert entry.stat().st_mtime == 0


@pytest.mark.parametrize(("is_own", "kept"), [(True, "ad"), (False, "abcd")])
def test_the_least_recently_used_go_but_not_those_of_others(folder, monkeypatch, is_own, kept):
    monkeypatch.setattr(compile_cache, "MAX_BYTES", 250)
    if not is_own:
        jax.config.update("jax_compilation_cache_dir", str(folder := folder.with_name("shared")))
    fill(folder, "abcd")
    (folder / "a-tpgjax").touch()
    keep_compiled_code()
    assert "".join(sorted(path.name[0] for path in folder.glob("*-cache"))) == kept
    monkeypatch.setattr(compile_cache, "MAX_BYTES", 50)
    keep_compiled_code()
    assert not list(folder.glob("a-*"))


def test_a_limit_of_the_users_works_on_older_entries(folder):
    fill(folder, map(str, range(200)))
    jax.config.update("jax_compilation_cache_max_size", 15_000)
    keep_compiled_code()
    compute()
    assert list(folder.glob("jit*-cache"))
    assert sum(path.stat().st_size for path in folder.glob("*-cache")) <= 15_000


def test_a_folder_that_cannot_be_made_is_passed_over_in_silence(folder):
    folder.touch()
    keep_compiled_code()
    compute()


def test_the_cache_is_on_without_jaxs_private_name(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(compilation_cache, "get_executable_and_time")
        keep_compiled_code()
    compute()
    assert list(folder.glob("*-cache"))
