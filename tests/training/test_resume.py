"""Runs that are stopped, killed, damaged or extended."""

import json
import shutil
import signal
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import tpgjax
from tests.helpers import STORED, assert_same, slow
from tpgjax.files.access import claimed
from tpgjax.files.metrics import Metrics

FAKE = "train cartpole --algorithm fake"
TRAIN = f"{FAKE} --generations 6 --runs 2"

pytestmark = pytest.mark.usefixtures("fake")


class Killed(BaseException):
    pass


@pytest.fixture
def interrupt(monkeypatch):
    """Do something once, after so many more rows of metrics."""
    add, plan = Metrics.add, {}

    def counted(*arguments):
        add(*arguments)
        plan["rows"] = plan.get("rows", 0) - 1
        if plan["rows"] == 0:
            plan["action"]()

    monkeypatch.setattr(Metrics, "add", counted)
    return lambda rows, action: plan.update(rows=rows, action=action)


def kill():
    raise Killed


def outcome(folder):
    runs = json.loads(Path(folder, "summary.json").read_text())["runs"]
    files = [*sorted(Path(folder).glob("seed-*/policy.json")), Path(folder, "metrics.csv")]
    return [file.read_text() for file in files], [(r["seed"], r["env_steps"]) for r in runs]


def newest(folder):
    return max(Path(folder).glob("checkpoints/*/*[0-9]"), key=lambda path: int(path.name))


def test_kills_lose_and_double_nothing(tpgjax_command, interrupt):
    tpgjax_command(f"{TRAIN} --out calm")
    interrupt(3, kill)
    with pytest.raises(Killed):
        tpgjax_command(f"{TRAIN} --out rough --checkpoint-seconds 0")
    for rows in 5, 4:
        with open("rough/metrics.csv", "a") as file:
            file.write("1,7,49")
        shutil.copytree(newest("rough"), f"{newest('rough')}0.orbax-checkpoint-tmp")
        interrupt(rows, kill)
        with pytest.raises(Killed):
            tpgjax_command("resume rough")
        for partial in Path().glob("rough/checkpoints/*/*-tmp"):
            shutil.rmtree(partial)
    tpgjax_command("resume rough")
    assert outcome("rough") == outcome("calm")
    assert "Nothing is left" in tpgjax_command("resume rough").err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(tpgjax_command, interrupt, number):
    handler = signal.getsignal(number)
    interrupt(8, lambda: signal.raise_signal(number))
    assert "tpgjax resume a" in tpgjax_command(f"{TRAIN} --out a", 128 + number).err
    assert signal.getsignal(number) is handler
    (entry,) = json.loads((newest("a") / "runs/metadata").read_text())["entries"]
    assert len(entry[1]) == 2
    tpgjax_command("resume a")
    assert len(Path("a/metrics.csv").read_text().splitlines()) == 1 + 12


def test_a_finished_run_is_extended(tpgjax_command):
    tpgjax_command(f"{TRAIN} --out long")
    tpgjax_command(f"{TRAIN} --generations 2 --out short --checkpoint-seconds 0")
    assert "cannot be cut to 1" in tpgjax_command("resume short --generations 1", 2).err
    tpgjax_command("resume short --generations 6")
    assert outcome("short") == outcome("long")
    assert Path("short/config.toml").read_text() == Path("long/config.toml").read_text()


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ("cartpole", 3),
        slow("cartpole-continuous --algorithm tpg-reinforce --set rounds=2", 5),
        slow("knight-joust --preset paper", 3),
    ],
    ids=["tpg", "both stages of reinforce", "feature sets"],
)
def test_real_algorithms_are_resumed(tpgjax_command, interrupt, arguments, rows):
    train = f"train {arguments} --generations 3"
    tpgjax_command(f"{train} --out calm")
    interrupt(rows, kill)
    with pytest.raises(Killed):
        tpgjax_command(f"{train} --out rough --checkpoint-seconds 0")
    tpgjax_command("resume rough")
    assert outcome("rough") == outcome("calm")


def test_the_library_goes_on_from_a_checkpoint_and_not_from_the_start(fake, tmp_path, monkeypatch):
    algo, steps, step = fake, [], tpgjax.training.batch.Batch.step
    tpgjax.train(algo, 2, checkpoints=tmp_path, checkpoint_seconds=0)
    monkeypatch.setattr(tpgjax.training.batch.Batch, "step", lambda *a: steps.append(1) or step(*a))
    resumed = tpgjax.train(algo, 5, checkpoints=tmp_path)
    assert len(steps) == 3
    assert_same(resumed[1:3], tpgjax.train(algo, 5)[1:3])
    # Other settings, another seed or fewer generations are another run.
    for other, generations, seed in (algo.replace(rate=0), 3, 0), (algo, 3, 1), (algo, 1, 0):
        steps.clear()
        tpgjax.train(other, generations, seed, checkpoints=tmp_path)
        assert len(steps) == generations


def test_runs_of_one_name_each_go_on_from_their_own_length(fake, tmp_path, monkeypatch):
    algos = [fake.replace(generations=n) for n in (4, 2)]
    monkeypatch.setattr(tpgjax.training.trainer, "batch_size", lambda runs: 3)
    first = tpgjax.train_many(algos, [0, 0], checkpoints=tmp_path)
    monkeypatch.delattr(tpgjax.training.batch.Batch, "step")
    again = tpgjax.train_many(algos, [0, 0], checkpoints=tmp_path)
    assert_same([result[1:3] for result in again], [result[1:3] for result in first])


@pytest.mark.slow
def test_a_stored_checkpoint_opens_after_its_pools_grew(cartpole, tmp_path):
    shutil.copytree(STORED / "checkpoints-1", tmp_path / "copy")
    (saved,) = tpgjax.files.checkpoints.Checkpoints(tmp_path / "copy").saved
    result = tpgjax.train(tpgjax.TPG(cartpole), 2, checkpoints=tmp_path / "copy")
    assert len(result.state.scores) == 2 * len(
        jax.eval_shape(tpgjax.TPG(cartpole).init, jax.random.key(0)).scores
    )
    np.testing.assert_array_equal(result.state.scores, saved.arrays()["scores"][0])


@pytest.mark.parametrize("damage", ["cut states", "cut record", "edited record", "no states"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_still_serves(tpgjax_command, damage):
    tpgjax_command(f"{FAKE} --generations 2 --out a --checkpoint-seconds 0")
    last = newest("a")
    record = last / "runs/metadata"
    if damage == "cut states":
        largest = max(last.glob("states/**/d/*"), key=lambda path: path.stat().st_size)
        largest.write_bytes(largest.read_bytes()[:100])
    elif damage == "no states":
        shutil.rmtree(last / "states")
    else:
        text = record.read_text()
        record.write_text(
            text[:50]
            if damage == "cut record"
            else text.replace("[[", "[[1", 2).replace('[[1"', '[["')
        )
    error = tpgjax_command("resume a --generations 3", 2).err.splitlines()[-1]
    assert f"{last.absolute()} is damaged" in error
    shutil.rmtree(last)
    assert newest("a").name == "1"
    tpgjax_command("resume a --generations 3")
    assert len(Path("a/metrics.csv").read_text().splitlines()) == 1 + 3


def test_a_failed_write_keeps_the_good_checkpoint(tpgjax_command, monkeypatch):
    fail = mock.AsyncMock(side_effect=OSError(28, "No space left on device"))
    tpgjax_command(f"{FAKE} --generations 1 --out a --checkpoint-seconds 0")
    with monkeypatch.context() as patch:
        patch.setattr(ocp.JsonCheckpointHandler, "async_save", fail)
        error = tpgjax_command("resume a --generations 3 --checkpoint-seconds 0", 2).err
    assert "cannot write a checkpoint" in error
    assert "No space left" in error
    tpgjax_command("resume a --checkpoint-seconds 0")
    assert sorted(path.name for path in newest("a").parent.iterdir()) == ["2", "3"]


def test_a_failure_to_write_metrics_stops_where_all_hosts_meet(tpgjax_command, interrupt):
    def fail():
        raise tpgjax.InputError("metrics.csv: No space left on device")

    interrupt(2, fail)
    assert "No space left" in tpgjax_command(f"{TRAIN} --out a", 2).err
    assert newest("a").name == "1"


@pytest.mark.parametrize(
    ("name", "kept"),
    [("seed-1/policy.json", kept) for kept in (None, 0, 300)]
    + [("metrics.csv", kept) for kept in (None, -2, "a row less")],
)
def test_a_finished_seed_whose_files_are_cut_is_made_whole(tpgjax_command, name, kept):
    tpgjax_command(f"{TRAIN} --out a")
    whole, lines = outcome("a"), (path := Path("a", name)).read_text().splitlines(keepends=True)
    path.unlink()
    if kept is not None:
        path.write_text("".join(lines[:-1]) if kept == "a row less" else "".join(lines)[:kept])
    tpgjax_command("resume a")
    assert outcome("a") == whole


def test_an_edited_policy_is_neither_vouched_for_nor_overwritten(tpgjax_command):
    tpgjax_command(f"{FAKE} --generations 1 --out a")
    text = (path := Path("a/seed-0/policy.json")).read_text()
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert "Nothing is left" in tpgjax_command("resume a").err
    for edited in text.replace('"action": 0', '"action": 1'), text.replace(",", "", 1):
        path.write_text(edited)
        assert str(path) in tpgjax_command("resume a", 2).err
        assert path.read_text() == edited


def test_checkpoints_serve_under_a_path_with_brackets(fake, tmp_path, monkeypatch):
    algo, folder = fake, tmp_path / "run[1]"
    first = tpgjax.train(algo, 2, checkpoints=folder)
    monkeypatch.delattr(tpgjax.training.batch.Batch, "step")
    assert_same(tpgjax.train(algo, 2, checkpoints=folder)[1:3], first[1:3])


def test_a_folder_in_use_or_without_a_run_is_refused(tpgjax_command):
    assert "holds no run" in tpgjax_command("resume a", 2).err
    tpgjax_command(f"{FAKE} --generations 1 --out a")
    with claimed(Path("a")):
        for command in "resume a", "train cartpole --out a":
            assert "another process" in tpgjax_command(command, 2).err
    Path("a/summary.json").write_text("[]")
    assert "summary.json" in tpgjax_command("resume a", 2).err
