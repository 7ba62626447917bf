"""The manual's examples run, and its tables are those of the code."""

import importlib.util
import inspect
import operator
import re
from pathlib import Path

import pytest

import envs_jax
import tpgjax
from tpgjax.cli.main import run
from tpgjax.files.config import Config, read_config
from tpgjax.report.settings import settings_table, task_defaults_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Return the names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def api_entries(package):
    """Yield each name, and its parameters if given, from the first column of a package's tables."""
    pattern = rf"^\| `{package.__name__}` \|.*\n((?:\|.*\n)+)"
    for table in re.findall(pattern, prose(ROOT / "docs/api.md"), re.MULTILINE):
        for row in table.splitlines():
            yield from re.findall(r"`([\w.]+)(\(.*?\))?`", row.split("|")[1])


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names, file = page.read_text(), {"__name__": __name__}, tmp_path / "example"
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        file.write_text(code)
        if "gymnax:" in code and not importlib.util.find_spec("gymnax"):
            continue
        if "ALE/" in code and not importlib.util.find_spec("ale_py"):
            continue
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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_readme_links_to_every_page():
    readme, *others = PAGES
    assert not [page.name for page in others if f"](docs/{page.name})" not in prose(readme)]


@pytest.mark.parametrize("package", [tpgjax, envs_jax], ids=lambda package: package.__name__)
def test_api_lists_the_public_names(package):
    assert {name for name, _ in api_entries(package) if "." not in name} == set(package.__all__)


@pytest.mark.parametrize("package", [tpgjax, envs_jax], ids=lambda package: package.__name__)
def test_api_has_the_real_signatures(package):
    for name, text in api_entries(package):
        thing = operator.attrgetter(name)(package)
        if not text:
            assert not inspect.isroutine(thing), f"{name} needs its signature"
            continue
        listed = inspect.signature(eval(f"lambda {text[1:-1]}: None", dict(vars(package))))
        listed, real = dict(listed.parameters), dict(inspect.signature(thing).parameters)
        real.pop("self", None)
        if hasattr(thing, "settings") and listed.pop("settings", None):
            keywords = [*thing.settings(), *getattr(thing, "part_names", list)()]
            real = {key: each for key, each in real.items() if key not in keywords}
        assert list(listed) == list(real), name
        for key, each in listed.items():
            assert each.kind == real[key].kind, (name, key)
            assert each.default is ... or each.default == real[key].default, (name, key)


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
