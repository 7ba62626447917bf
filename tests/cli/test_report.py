"""`tpgjax report`, on folders that are written here rather than trained."""

import csv
import json
import re
import sys
from pathlib import Path

import pytest
import tomli_w

from tests.helpers import STORED, policy_content
from tpgjax.files.access import csv_text

NAME = "<script>$x^$"


def write_run(folder, scores, policy=None, **settings):
    """Only the seed that tests worst, and validates best, gets its policy."""
    (folder := Path(folder)).mkdir(parents=True)
    config = {"environment": "cartpole", "runs": 3, "generations": 2} | settings
    (folder / "config.toml").write_text(tomli_w.dumps(config))
    rest = {"generations": 2, "env_steps": 9, "train_seconds": 1, "compile_seconds": 1}
    runs = [{"seed": seed, "test_mean": score} | rest for seed, score in enumerate(scores)]
    runs = [run | {"validation_mean": run["test_mean"] and -run["test_mean"]} for run in runs]
    (folder / "summary.json").write_text(json.dumps({"version": 1, "runs": runs}))
    if policy:
        (best := folder / f"seed-{scores.index(min(scores))}").mkdir()
        (best / "policy.json").write_text(json.dumps(policy))


def read_page(path):
    html = Path(path).read_text()
    assert "<script" not in html
    assert all(each.startswith("data:") for each in re.findall(r'(?:src|href)="([^"]*)', html))
    return " ".join(re.sub(r'src="[^"]*"', "", html).split())


def test_a_sweep_shows_its_best_point_and_says_how_it_chose(tpgjax_command):
    content = policy_content()
    content["environment"] |= {"name": "classification", "settings": {"classes": ["a", NAME]}}
    write_run("grid/point-0", [0.2, None])
    write_run("grid/point-1", [0.9, 0.5, 0.7], content, generations=4)
    write_run("grid/point-2", [])
    Path("grid/sweep.toml").write_text(tomli_w.dumps({"grid": {"env.kind": ["a", NAME, "c"]}}))
    assert tpgjax_command("report grid").out == "Report: grid/report.html\n"
    page = read_page("grid/report.html")
    for part in [
        "The best is point 1: env.kind = &lt;script&gt;$x^$",
        "<td>0.700</td><td>0.203 to 1.197</td>",
        "5 of 9 runs have been tested",
        "3 of the test scores are from before an extension",
        "1 test mean of −∞",
        "The champion of seed 1",
        "on validation episodes",
        "Its test mean is 0.500",
        "bid = 2*angle + spin",
        "action &lt;script&gt;",
        "holds no samples",
    ]:
        assert part in page


def test_without_validation_the_training_scores_choose_the_seed(tpgjax_command):
    write_run("run", [3, 1, 2], policy_content())
    summary = Path("run/summary.json")
    summary.write_text(summary.read_text().replace("validation_mean", "other"))
    Path("run/metrics.csv").write_text("seed,generation,best\n0,1,9\n0,2,1\n1,2,5\n2,2,4\n")
    Path("run/seed-1/policy.json").write_text("")
    assert "seed-1/policy.json" in tpgjax_command("report run").err


def test_a_feature_agent(tpgjax_command):
    write_run("run", [400], json.loads((STORED / "features-1.json").read_text()), runs=1)
    assert not tpgjax_command("report run --out pages/agent.html").err
    page = read_page("pages/agent.html")
    assert all(part in page for part in ("Point-Y(player)[0.5]", "s weights", 'alt="An episode"'))


def test_a_report_imports_only_what_it_is_given(tpgjax_command, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text("")
    content = policy_content()
    content["environment"]["name"] = "planted:Env"
    write_run("run", [1], content, environment="planted:Env", instructions="planted:SET")
    assert "pass your own environment" in tpgjax_command("report run").err
    assert "No episode is shown" in read_page("run/report.html")
    assert "planted" not in sys.modules
    assert "but pendulum gives" in tpgjax_command("report run --env pendulum", 2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("none", "none holds no run"), ("run --out run/config.toml", "must end in .html")],
)
def test_mistakes(tpgjax_command, arguments, message):
    write_run("run", [])
    assert message in tpgjax_command(f"report {arguments}", 2).err


def test_csv_keeps_names_as_text_and_numbers_as_numbers():
    cells = ["=A1", "+a", "-a", " @a", "-1.5", "-inf", -2, 'a,"b"\nc']
    (row,) = csv.reader(csv_text([cells]).splitlines(keepends=True))
    assert row == ["'=A1", "'+a", "'-a", "' @a", "-1.5", "-inf", "-2", 'a,"b"\nc']
    assert csv_text([row]) == csv_text([cells])
