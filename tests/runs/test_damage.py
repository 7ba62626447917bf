"""Damaged files are refused with an `InputError` of one line, or else are sound."""

import copy
import json
import random
import shutil
import tomllib

import pytest
import tomli_w

import tpgjax
from tests.helpers import STORED
from tpgjax.runs.checkpoints import Checkpoints
from tpgjax.runs.config import Config, read_config
from tpgjax.runs.sweep import Sweep

ODD = [True, 0, -1, 2**31, 10**30, 0.5, 1e39, float("nan"), "", "r0", "a\nb", "x" * 10**5]
ODD += [[], [[]], [1], ["add"], [0.5] * 10**4, {}, {"a": 1}]
TRIALS = 100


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
        folder.find(content["entries"][0][0], 5)
        folder.saved[0].arrays()
        assert json.loads(path.read_text()) == content

    variants = list(damaged(content, json.dumps, [*ODD, None]))[:40]
    assert refusals(read, path, variants) > 30
