"""The manual's examples run, and its tables are those of the code."""

import re
from pathlib import Path

import pytest

import envs_jax
import tpgjax
from tpgjax.cli.main import run
from tpgjax.report.settings import settings_table, task_defaults_table
from tpgjax.runs.config import Config, read_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names, file = page.read_text(), {"__name__": __name__}, tmp_path / "example"
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        file.write_text(code)
        if language == "python":
            exec(code, names)
        elif language == "console":
            for line in code.splitlines():
                assert run(line.removeprefix("$ tpgjax").split()) == 0
        elif language == "json":
            tpgjax.load_policy(file)
        elif language == "toml" and "[grid]" in code:
            Path("sweep.toml").write_text(code)
        elif language == "toml":
            Config.of(read_config(file))
    for link in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("name", [*envs_jax.ENVIRONMENTS, *tpgjax.ALGORITHMS])
def test_settings_are_documented(name):
    manual = "".join(page.read_text() for page in PAGES)
    owner = (envs_jax.ENVIRONMENTS | tpgjax.ALGORITHMS)[name]
    # These list only the settings in which they differ from a relative.
    shared = {"cartpole-continuous": envs_jax.CartPole}
    shared |= {"mountain-car-continuous": envs_jax.MountainCar}
    shared |= {each: tpgjax.TPG for each in tpgjax.ALGORITHMS if each.startswith("tpg-")}
    shared |= dict.fromkeys(["sbb", "lgp", "bid-gp"], tpgjax.TPG)
    shared |= dict.fromkeys(["sarsa", "sarsa-tabular"], tpgjax.FeatureDiscovery)
    known = shared[name].settings() if name in shared else {}
    own = [key for key, declared in owner.settings().items() if known.get(key) != declared]
    assert not own or settings_table(owner, own) in manual
    assert name not in ("tpg", "feature-discovery") or task_defaults_table(owner) in manual
