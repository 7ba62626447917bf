"""Writing files: durably, and without replacing what is not a file."""

import errno
import os
import stat
from pathlib import Path

import pytest

import tpgjax
from envs_jax import InputError
from tests.helpers import STORED
from tpgjax.files.access import write_text


def test_a_file_is_synced_before_its_rename_and_its_folders_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "new" / "file", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), path.exists())))
    write_text(path, "text")
    inodes = [each.stat().st_ino for each in (path, path.parent, tmp_path)]
    assert [status.st_ino for status, _ in synced] == inodes
    assert [exists for _, exists in synced] == [False, True, True]
    assert synced[0][0].st_size == 4


def test_a_failed_sync_keeps_the_old_file_unless_syncing_is_unsupported(tmp_path, monkeypatch):
    def fail(file):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fail)
    number = errno.EINVAL
    write_text(tmp_path / "file", "old")
    number = errno.ENOSPC
    with pytest.raises(InputError, match="No space"):
        write_text(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o444])
def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path, mode):
    (plain := tmp_path / "plain").touch()
    write_text(path := tmp_path / ("x" * 255), "old")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(mode)
    (link := tmp_path / "link").symlink_to(path.name)
    write_text(link, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
    assert link.is_symlink()


@pytest.mark.parametrize("write", [tpgjax.save_policy, tpgjax.export_c])
def test_a_fifo_is_written_to(tmp_path, write):
    policy = tpgjax.load_policy(STORED / "action-programs-1.json")
    write(policy, path := tmp_path / "policy.c")
    expected = path.read_bytes()
    path.unlink()
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(policy, path)
        assert reader.read() == expected
    assert path.is_fifo()


def test_an_open_descriptor_is_written_to_where_it_stands(tmp_path):
    """As with /dev/stdout, when the shell has sent it to a file."""
    with (tmp_path / "log").open("wb", 0) as log:
        (link := tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"1")
        write_text(link, "2")
        write_text(Path(f"/dev/fd/{log.fileno()}"), "3")
        log.write(b"4")
    assert (tmp_path / "log").read_text() == "1234"
