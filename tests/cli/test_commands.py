import csv
import json
import shutil
from pathlib import Path

import pytest

import tpgjax
from tests.helpers import policy_content


def test_a_run_folder(tpgjax_command, cartpole):
    out, err = tpgjax_command(
        "train cartpole --generations 3 --seed 4 --runs 2 --set skip=0 --set env.force=8 --out a"
    )
    summary = json.loads(Path("a/summary.json").read_text())
    with open("a/metrics.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["seed"], row["generation"]) for row in rows] == [
        (s, g) for s in "45" for g in "123"
    ]
    assert [run["seed"] for run in summary["runs"]] == [4, 5]
    assert summary["runs"][1]["env_steps"] > sum(int(row["env_steps"]) for row in rows[3:])
    assert summary["train_seconds"] == sum(run["train_seconds"] for run in summary["runs"])
    assert "CPU" in err.splitlines()[0]
    assert f"{sum(run['test_mean'] for run in summary['runs']) / 2:.2f}" in out
    assert out.endswith("a/seed-5/policy.json\n")

    scores = json.loads(tpgjax_command("eval a/seed-5/policy.json --seed 5 --json").out)
    assert scores["mean"] == summary["runs"][1]["test_mean"]

    # The library, and the folder's config, repeat a run byte for byte.
    algo = tpgjax.TPG(cartpole.replace(force=8), skip=0)
    tpgjax.save_policy(tpgjax.train(algo, 3, seed=5).policy, "library.json")
    tpgjax_command("train cartpole --config a/config.toml --seed 5 --runs 1")
    for copy in "library.json", "runs/cartpole-1/seed-5/policy.json":
        assert Path(copy).read_bytes() == Path("a/seed-5/policy.json").read_bytes()


@pytest.mark.usefixtures("fake")
def test_a_run_is_never_overwritten(tpgjax_command):
    for _ in range(2):
        tpgjax_command("train cartpole --algorithm fake --generations 1")
    assert sorted(path.name for path in Path("runs").iterdir()) == ["cartpole-1", "cartpole-2"]
    Path("runs/cartpole-1/config.toml").unlink()
    before = Path("runs/cartpole-1/metrics.csv").read_text()
    assert "already holds a run" in tpgjax_command("train cartpole --out runs/cartpole-1", 2).err
    assert Path("runs/cartpole-1/metrics.csv").read_text() == before


def test_a_dangling_link_for_runs_is_named(tpgjax_command):
    Path("runs").symlink_to("gone")
    assert "runs: File exists" in tpgjax_command("train cartpole", 2).err


@pytest.mark.slow
def test_reinforce_in_one_go_or_from_a_saved_policy(tpgjax_command):
    head = "train cartpole-continuous --algorithm tpg-reinforce --set rounds=2 --generations 3"
    tpgjax_command(f"{head} --out both")
    assert len(Path("both/metrics.csv").read_text().splitlines()) == 1 + 3 + 2
    tpgjax_command("train cartpole --generations 3 --out first")
    tpgjax_command(f"{head} --base first/seed-0/policy.json --out second")
    shutil.rmtree("first")
    tpgjax_command("train --config second/config.toml --out third")
    assert (
        len({Path(run, "seed-0/policy.json").read_text() for run in ("both", "second", "third")})
        == 1
    )


def test_the_defaults_solve_cartpole(tpgjax_command):
    out = tpgjax_command("train cartpole").out
    assert float(out.split()[2]) >= 475


def test_show_eval_and_list(tpgjax_command):
    Path("p.json").write_text(json.dumps(policy_content()))
    assert "action 1  bid = 2*angle + spin" in tpgjax_command("show p.json").out
    assert "over 7 episodes" in tpgjax_command("eval p.json --episodes 7").out
    assert {"cartpole", "tpg"} <= set(tpgjax_command("list").out.split())
    assert "env.gravity" in tpgjax_command("list cartpole").out
    assert "atomic_action" in tpgjax_command("train --help").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train cartpol", "unknown environment 'cartpol'; did you mean 'cartpole'?"),
        ("train cartpole --algorithm tgp", "did you mean 'tpg'?"),
        ("train cartpole --preset thesis", "did you mean 'paper'?"),
        ("train cartpole --set root=5", "unknown setting 'root'; did you mean 'roots'?"),
        ("train cartpole --set gravity=5", "did you mean 'env.gravity'?"),
        ("train cartpole --set roots", "--set takes KEY=VALUE"),
        ("train cartpole --set roots=many", "roots must be a number, not 'many'"),
        ("train cartpole --set survival=1.5", "not 1.5; the nearest is 1.0"),
        ("train cartpole --generations 0", "the nearest is 1"),
        ("train cartpole --seed 4294967296", "the nearest is 4294967295"),
        ("train cartpole --runs x", "Invalid value for '--runs'"),
        ("train cartpole --sed 3", "--seed"),
        ("train cartpole --config none.toml", "none.toml: No such file"),
        ("train cartpole --config broken", "broken: Invalid value (at line 1, column 9)"),
        ("train cartpole --config other.toml", "settings are for 'acrobot', not 'cartpole'"),
        ("train cartpole --out broken", "broken: File exists"),
        ("train cartpole-continuous --algorithm tpg", "did you mean 'tpg-action-programs'?"),
        (
            "train cartpole --algorithm tpg-memory --set memory=none",
            "did you mean memory = 'wright'?",
        ),
        ("train cartpole --base broken", "did you mean 'tpg-reinforce'?"),
        ("train cartpole --set lasting_registers=1", "must be true or false"),
        ("train", "name an environment"),
        ("trian cartpole", "train"),
        ("eval broken", "broken: not valid JSON"),
        ("show .", "Is a directory"),
        ("list cart", "did you mean 'cartpole'?"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tpgjax_command, arguments, message):
    Path("broken").write_text("roots = many")
    Path("other.toml").write_text('environment = "acrobot"')
    out, err = tpgjax_command(arguments, 2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not Path("runs").exists()
