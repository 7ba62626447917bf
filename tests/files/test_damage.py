"""Damaged files are refused with an `InputError` of one line, or else are sound."""

import copy
import json
import random
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tensorstore as ts
import tomli_w

import tpgjax
from tests.helpers import STORED, load_content, policy_content
from tpgjax.algorithms.algorithm import Info
from tpgjax.files.checkpoints import Checkpoints
from tpgjax.files.config import Config, read_config
from tpgjax.files.folder import read_summary
from tpgjax.files.metrics import Metrics
from tpgjax.files.reopening import reopen
from tpgjax.files.sweep import Sweep, find_points

ODD = [True, 0, -1, 2**31, 10**30, 0.5, 1e39, float("nan"), "", "r0", "a\nb", "x" * 10**5]
ODD += [[], [[]], [1], ["add"], [0.5] * 10**4, {}, {"a": 1}]
TRIALS = 100
METRICS = 'seed,generation,best,features\n0,1,-inf,a\n0,2,2.5,"a, b"\n1,1,3,c\n'
TIMES = {"train_seconds": 1.0, "compile_seconds": 1.0}
ENTRY = {"seed": 0, "test_mean": 9.5, "test_std": None, "generations": 2, "env_steps": 9} | TIMES


def places(tree):
    """Yield each container with one of its keys; of a long list, only the first few."""
    keys = tree.keys() if isinstance(tree, dict) else range(len(tree[:3]))
    for key in keys:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def damaged(content, dump, odd):
    """Yield bytes with one value replaced or deleted, or one byte changed, or cut short."""
    rng, whole = random.Random(0), dump(content).encode()
    for _ in range(TRIALS):
        changed, at = copy.deepcopy(content), rng.randrange(len(whole))
        container, key = rng.choice(list(places(changed)))
        container[key] = rng.choice(odd)
        yield dump(changed).encode()
        del container[key]
        yield rng.choice(
            [dump(changed).encode(), whole[:at], whole[:at] + rng.randbytes(1) + whole[at + 1 :]]
        )


def refusals(read, path, variants):
    messages = []
    for variant in variants:
        path.write_bytes(variant)
        try:
            read(path)
        except tpgjax.InputError as error:
            messages.append(str(error))
    assert [text for text in messages if "\n" in text or len(text) > 1000] == []
    return len(messages)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_policies(path, tmp_path):
    variants = damaged(json.loads(path.read_text()), json.dumps, [*ODD, None])
    assert refusals(lambda p: tpgjax.load_policy(p).check(), tmp_path / "p", variants) > TRIALS


@pytest.mark.parametrize("algorithm", ["tpg-reinforce", "feature-discovery", "sarsa"])
def test_configs(algorithm, tmp_path):
    content = tomllib.loads(Config.of({"environment": "cartpole", "algorithm": algorithm}).toml())

    def read(path):
        config = Config.of({"environment": "cartpole"} | read_config(path))
        assert tomllib.loads(config.toml())["algorithm"] == config.algo.name

    assert refusals(read, tmp_path / "c", damaged(content, tomli_w.dumps, ODD)) > TRIALS


def test_sweeps(tmp_path):
    grid = {"roots": [10, 20], "algorithm": ["tpg", "sbb"], "env": {"gravity": [1.0]}}
    content = {"environment": "cartpole", "preset": "paper", "runs": 2, "grid": grid}

    def read(path):
        sweep, given = Sweep.read(path)
        sweep.configs(given)

    assert refusals(read, tmp_path / "s", damaged(content, tomli_w.dumps, ODD)) > TRIALS


def test_the_record_of_a_checkpoint(tmp_path):
    shutil.copytree(STORED / "checkpoints-1", tmp_path / "copy")
    (path,) = tmp_path.glob("copy/*/*/runs/metadata")
    content = json.loads(path.read_text())

    def read(path):
        folder = Checkpoints(tmp_path / "copy")
        folder.named(content["entries"][0][0])
        folder.saved[0].arrays()
        assert json.loads(path.read_text()) == content

    variants = list(damaged(content, json.dumps, [*ODD, None]))[:100]
    assert refusals(read, path, variants) > 80


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_the_arrays_of_a_checkpoint(tmp_path):
    shutil.copytree(STORED / "checkpoints-1", tmp_path / "copy")
    (saved,), rng = Checkpoints(tmp_path / "copy").saved, random.Random(0)
    expected, refused = saved.arrays(), 0

    def read(path):
        np.testing.assert_equal(saved.arrays(), expected)

    for path in sorted(filter(Path.is_file, saved.path.glob("states/**/*"))):
        whole = path.read_bytes()
        cuts = [rng.randrange(len(whole)) for _ in range(3)]
        flips = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in cuts]
        refused += refusals(read, path, [whole[: cuts[0]], *flips, whole])
    assert refused > 8

    store = {"driver": "ocdbt", "base": f"file://{saved.path}/states/", "path": "scores/"}
    ts.open({"driver": "zarr", "kvstore": store}).result().resize(None, [1, 10**6, 10**6]).result()
    with pytest.raises(tpgjax.InputError, match="is damaged.*its size in bytes"):
        saved.arrays()


def test_summaries(tmp_path):
    def read(path):
        for run in read_summary(tmp_path).values():
            assert all(x in (None, -np.inf) or abs(x) < 1e39 for x in map(run.get, ENTRY))

    content = {"version": 1, "runs": [ENTRY, ENTRY | {"seed": 1}]}
    variants = damaged(content, json.dumps, [*ODD, None, 10**400])
    assert refusals(read, tmp_path / "summary.json", variants) > 1.5 * TRIALS
    assert refusals(
        read, tmp_path / "summary.json", [json.dumps(content | {"runs": [ENTRY] * 2}).encode()]
    )


def test_metrics(tmp_path):
    def dump(rows):
        cells = (row if isinstance(row, list) else [row] for row in rows)
        return "".join(",".join(map(str, row)) + "\n" for row in cells)

    def read(path):
        Metrics(path).tidy()
        for values in map(np.array, Metrics(path).curves("best").get("best", {}).values()):
            assert not (abs(values[np.isfinite(values)]) > 1e39).any()

    rows = [["seed", "generation", "best"], [0, 1, 0.5], [0, 2, 0.7]]
    variants = damaged(rows, dump, [*ODD, 1e308, "x" * 10**6])
    assert refusals(read, tmp_path / "m", variants) > TRIALS


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + METRICS.replace("\n", "\r\n"),
        METRICS.replace("\n", "\r"),
        METRICS.replace("\n", "\n,,,\n\n"),
        METRICS.rstrip(),
        METRICS + "1,2,3",
    ],
)
def test_metrics_as_an_editor_or_a_kill_leaves_them(tmp_path, text):
    (path := tmp_path / "m").write_bytes(text.encode())
    Metrics(path).tidy()
    assert path.read_text() == METRICS


@pytest.mark.parametrize("text", [METRICS.replace(",", ";"), METRICS.partition("\n")[2]])
def test_metrics_need_their_header(tmp_path, text):
    (tmp_path / "m").write_text(text)
    with pytest.raises(tpgjax.InputError, match="line 1: the header must"):
        Metrics(tmp_path / "m").read()


def test_no_row_is_added_under_other_columns(tmp_path):
    (path := tmp_path / "m").write_text(METRICS)
    (metrics := Metrics(path)).tidy()
    with pytest.raises(tpgjax.InputError, match="its columns must be seed,generation,best,median"):
        metrics.add(1, 2, Info(*np.zeros(6)))
    assert path.read_text() == METRICS


@pytest.mark.parametrize("name", ["config.toml", "metrics.csv", "summary.json"])
def test_a_huge_file_is_not_read(tpgjax_command, name):
    Path("config.toml").write_text("")
    with open(name, "wb") as file:
        file.truncate(2**30 + 1)
    assert f"{name}: larger than the limit" in tpgjax_command("report .", 2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a." * 10**5 + "a = 1", "nested too deeply"),
        ("'a' . \"a\"." * 10**4 + "a = 1", "nested too deeply"),
        ("roots = " + "{a.a.a.a.a.a = " * 200 + "1" + "}" * 200, "nested too deeply"),
        ("roots = 0x" + "f" * 5000, "at most 64 bits"),
        ("version = true", "its version is True"),
        ("selection = [1]", "unknown selection [1]"),
        ("roots = 1000000", "roots × max_team_size × max_length"),
        ("roots = 9999\nregisters = 256\nlasting_registers = true", "× registers"),
        ("finalists = 10000\nvalidation_episodes = 100000", "finalists ×"),
        ("algorithm = 'feature-discovery'\nagents = 100000", "agents × actions"),
    ],
    ids=lambda text: text[:20],
)
def test_absurd_configs(tpgjax_command, text, message):
    Path("c.toml").write_text(text)
    assert message in tpgjax_command("train cartpole --config c.toml", 2).err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {
                "learners": [
                    {"action": 0, "program": ["cos r0 r0"] * n} for n in [1024] + [0] * 2048
                ]
            },
            "learners × lines",
        ),
        (
            {"teams": [[0] * 64] * 65, "registers": 256, "lasting_registers": True},
            "lasting registers",
        ),
        (
            {"environment": {"name": "classification", "inputs": ["a"] * 2, "actions": 2}},
            "'a' appears twice",
        ),
        ({"scaling": {"x" * 10**5: 1}}, "scaling.x{100}: "),
        ({"scaling": dict.fromkeys(range(10**5))}, "keys in an object"),
        ({"environment": {"name": "a", "inputs": ["\ud800"], "actions": 2}}, "surrogates"),
    ],
)
def test_absurd_policies(tmp_path, changes, message):
    with pytest.raises(tpgjax.InputError, match=message):
        load_content(tmp_path, policy_content() | changes)


def test_a_weight_is_no_boolean(tmp_path):
    content = json.loads((STORED / "reinforce-1.json").read_text())
    content["network"]["parameters"]["params"]["kernel"][0][0] = True
    with pytest.raises(tpgjax.InputError, match="must be finite numbers"):
        load_content(tmp_path, content)


def test_a_folder_whose_settings_are_cut_short_is_not_resumed(tmp_path):
    lines = (STORED / "config-1.toml").read_text().splitlines(keepends=True)
    variants = ["".join(lines[:count]).encode() for count in range(len(lines) + 1)]
    config = tmp_path / "config.toml"
    assert refusals(lambda _: reopen(tmp_path, {}), config, variants) == len(lines)

    (tmp_path / "sweep.toml").write_text("[grid]\nroots = [10, 20]\n")
    (tmp_path / "point-2").mkdir()
    (tmp_path / "point-2/metrics.csv").touch()
    with pytest.raises(tpgjax.InputError, match="fewer points than the folder"):
        find_points(tmp_path)
