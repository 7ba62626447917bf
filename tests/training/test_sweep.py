import csv
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import tpgjax
from tests.helpers import assert_same, slow
from tpgjax.training import batch

SWEEP = """
environment = "cartpole"
algorithm = "fake"
generations = 2
runs = 3

[grid]
rate = [0.1, 0.5]
env.gravity = [9.8, 60]
"""

pytestmark = pytest.mark.usefixtures("fake")


def test_a_sweep_is_its_runs_ranked(tpgjax_command):
    Path("sweep.toml").write_text(SWEEP, encoding="utf-8-sig")
    out = tpgjax_command("sweep sweep.toml --out a").out
    with open("a/results.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["rate"], row["env.gravity"], row["seed"]) for row in rows] == [
        (rate, gravity, seed)
        for rate in ("0.1", "0.5")
        for gravity in ("9.8", "60")
        for seed in "012"
    ]
    tpgjax_command("train cartpole --algorithm fake --generations 2 --seed 2 --set env.gravity=60")
    alone = Path("runs/cartpole-1/seed-2/policy.json").read_text()
    assert Path("a", rows[-1]["policy"]).read_text() == alone
    own_rows = Path("runs/cartpole-1/metrics.csv").read_text().splitlines()[1:]
    assert Path("a/point-3/metrics.csv").read_text().splitlines()[-2:] == own_rows
    assert Path("a/point-1/metrics.csv").read_text().splitlines()[-2:] != own_rows

    scores = np.reshape([float(row["test_mean"]) for row in rows], (4, 3))
    table = [line.split("|") for line in out.splitlines()[2:6]]
    assert [int(row[1]) for row in table] == np.argsort(-scores.mean(1), kind="stable").tolist()
    expected = scipy.stats.ttest_1samp(scores[int(table[-1][1])], 0).confidence_interval()
    assert list(map(float, table[-1][-1].split("to"))) == pytest.approx(expected, abs=0.006)
    assert out.startswith(Path("a/ranking.md").read_text())

    # A point that was lost is trained again, and no other.
    Path("a/point-1/summary.json").unlink()
    resumed = tpgjax_command("resume a")
    assert (resumed.out, resumed.err.count("test mean")) == (out, 3)
    assert "already holds a run" in tpgjax_command("train cartpole --out a", 2).err
    assert "part of a sweep" in tpgjax_command("resume a/point-1", 2).err

    # A kill leaves only some points extended.
    before = Path("a/point-3/config.toml").read_text()
    tpgjax_command("resume a --generations 3")
    Path("a/point-3/config.toml").write_text(before)
    tpgjax_command("resume a")
    assert "generations = 3" in Path("a/point-3/config.toml").read_text()


@pytest.mark.parametrize(
    ("name", "setting", "values"),
    [("fake", "rate", [0, 0.25, 0.5, 1]), slow("tpg", "skip", range(4))],
)
def test_a_batch_gives_what_each_run_gives_alone_and_compiles_once(
    cartpole, monkeypatch, name, setting, values
):
    kind = tpgjax.ALGORITHMS[name]
    algos = [kind(cartpole, generations=4 - i % 2, **{setting: x}) for i, x in enumerate(values)]
    alone = [tpgjax.train(algo, seed=seed) for seed, algo in enumerate(algos)]
    traces, step = [], kind.step
    monkeypatch.setattr(kind, "step", lambda *arguments: traces.append(1) or step(*arguments))
    monkeypatch.setattr(tpgjax.training.trainer, "batch_size", lambda runs: 3)
    for together, expected in zip(tpgjax.train_many(algos, range(4)), alone, strict=True):
        assert_same(together[1:3], expected[1:3])
    assert len(traces) <= 1  # for two batches; another test may have compiled this size


def test_a_batch_is_cut_to_fit_the_memory(fake, monkeypatch):
    sizes = []
    monkeypatch.setattr(tpgjax.training.trainer, "batch_size", lambda runs: runs)
    monkeypatch.setattr(
        batch.Batch, "share_of_memory", lambda b: sizes.append(b.size) or 0.3 * b.size
    )
    assert len(tpgjax.train_many([fake.replace(generations=1)] * 5, range(5))) == 5
    assert sizes == [5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[grid]", "", "needs a table [grid]"),
        ("rate", "rte", "did you mean 'rate'?"),
        ("[0.1, 0.5]", "0.1", "rate needs a list"),
        ("[0.1, 0.5]", "[0.1, 7]", "the nearest is 1.0"),
        ("[0.1, 0.5]", "[0.1, 0.1]", "a value twice"),
        ("rate", "seed", "seed cannot be in the grid"),
        ("runs = 3", "rate = 0.3", "both in the grid and outside"),
        ('environment = "cartpole"', "", "must name its environment"),
        ("[0.1, 0.5]", str(list(range(6000))), "the number of points"),
        ("runs = 3", "runs = 1000000", "points × runs"),
        ("[grid]", "[grid]" + "".join(f"\nk{i} = [1]" for i in range(99)), "settings in the grid"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tpgjax_command, old, new, message):
    Path("sweep.toml").write_text(SWEEP.replace(old, new))
    out, err = tpgjax_command("sweep sweep.toml", 2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not Path("runs").exists()
