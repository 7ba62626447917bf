"""A whole experiment as plain values, and its TOML form."""

import dataclasses
import functools
import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

import envs_jax
from envs_jax import Environment, InputError
from envs_jax.checks import check_own
from envs_jax.own_code import imported
from envs_jax.settings import check_number, look_up, unknown
from tpgjax.algorithms import ALGORITHMS, Algorithm, TPGReinforce, best_for
from tpgjax.algorithms.budget import check_budget
from tpgjax.backend.random import MAX_SEED
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.scoring import MAX_EPISODES, TEST_EPISODES, default_test_episodes
from tpgjax.files.access import check_version, error_context, read_bytes
from tpgjax.files.environment_file import check_savable
from tpgjax.files.graph_file import check_head_name
from tpgjax.files.migrations import VERSION, defaults_of, without_removed
from tpgjax.files.policy_file import load_policy

MAX_MEGABYTES = 1
MAX_RUNS = 10**6
_KEYS = "version", "environment", "algorithm", "preset", "seed", "runs", "base", "test_episodes"
BASE_FILE, START_FILE = "base.json", "start.json"
_DEEPEST = 16
# tomllib's time and memory grow with the square of the number of dots in a key.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_ENDLESS_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{32}}")


@dataclasses.dataclass(frozen=True)
class Config:
    """An algorithm, with its environment, and the seeds to run it from."""

    algo: Algorithm
    seeds: range
    base: Any = None  # the policy whose bids `tpg-reinforce` or `sarsa` reads
    names: dict[str, str] = dataclasses.field(default_factory=dict)  # of what was imported
    test_episodes: int = 0  # by default, as many as suit the environment

    def __post_init__(self) -> None:
        vars(self)["test_episodes"] = self.test_episodes or default_test_episodes(self.algo.env)

    @staticmethod
    def of(given: dict[str, Any]) -> "Config":
        """Check flat keys and values. A key `env.NAME` is a setting of the environment."""
        check_version(version := given.get("version", VERSION), VERSION)
        if "environment" not in given:
            raise InputError('a config must name its environment, as in environment = "cartpole"')
        physics = {key[4:]: value for key, value in given.items() if key.startswith("env.")}
        env = envs_jax.make(given["environment"], **physics)
        check_own(env)
        for name in physics.keys() - env.values().keys():
            raise InputError(f"env.{name} would not be saved; declare it with envs_jax.setting")
        check_savable(env)
        env_keys = [f"env.{name}" for name in env.values() | physics]
        algorithm = look_up("algorithm", given.get("algorithm", best_for(env).name), ALGORITHMS)
        if "grid" in given:
            raise InputError("a config with a grid is for `tpgjax sweep`")
        # A base's instructions must be named even for an algorithm that evolves no programs.
        declared, parts = algorithm.settings(), algorithm.part_names()
        given = without_removed(given, algorithm)
        known = [*declared, *parts, *env_keys, *_KEYS, *["instructions"] * ("base" in given)]
        for key in given:
            if key not in known:
                raise unknown("setting", key, known)

        choices = {
            "instructions",
            *parts,
            *(name for name, each in declared.items() if each.choices),
        } - {"start"}
        names = {key: str(given[key]) for key in sorted(choices) if ":" in str(given.get(key))}
        own = {key: imported(name) for key, name in names.items()}
        settings = {k: v for k, v in (given | own).items() if k in declared or k in parts}
        if "preset" not in given:
            settings = defaults_of(version, algorithm, env) | settings
        if "base" in given:
            if not hasattr(algorithm, "base"):
                raise InputError(
                    f"{algorithm.name} takes no base policy; did you mean 'tpg-reinforce'?"
                )
            settings["base"] = _load_base(str(given["base"]), env, own.get("instructions"))
        if "start" in given:
            task = env.discrete() or env if algorithm is TPGReinforce else env
            instructions = _own_instructions(own.get("instructions"))
            settings["start"] = load_policy(
                str(given["start"]), task, instructions, head=own.get("head")
            )
        if "preset" in given:
            algo = algorithm.preset(given["preset"], env, **settings)
        else:
            algo = algorithm(env, **settings)
        check_budget(algo)
        if "head" in settings:  # now, and not once the policy has been trained
            check_head_name(settings["head"], env.action_space)
        runs = runs_of(given)
        seed = check_number("seed", given.get("seed", 0), int, 0, MAX_SEED + 1 - runs)
        if given["environment"] != env.name:
            names["environment"] = given["environment"]
        usual = (
            TEST_EPISODES
            if version == 1 and evaluator_for(env).on_host
            else default_test_episodes(env)
        )
        tests = check_number(
            "test_episodes", given.get("test_episodes", usual), int, 1, MAX_EPISODES
        )
        return Config(algo, range(seed, seed + runs), settings.get("base"), names, tests)

    @functools.cached_property
    def iterations(self) -> int:
        """How many generations a seed runs, those of an earlier stage too."""
        return sum(stage.iterations for stage in (self.algo.earlier_stage(), self.algo) if stage)

    @functools.cached_property
    def limits(self) -> dict[str, Any]:
        """All that ends a seed's run."""
        return {"generations": self.iterations} | self.algo.limits

    def toml(self) -> str:
        """Return every setting, defaults too, so that the text keeps its meaning if they change."""
        algo, seeds, base = self.algo, self.seeds, self.base
        head = {"version": VERSION, "environment": algo.env.name, "algorithm": algo.name}
        head |= {"seed": seeds.start, "runs": len(seeds)} | ({"base": BASE_FILE} if base else {})
        head |= {"start": START_FILE} if algo.start else {}
        head |= {"test_episodes": self.test_episodes}
        return tomli_w.dumps(head | algo.values() | self.names | {"env": algo.env.values()})


def runs_of(given: dict[str, Any]) -> int:
    return check_number("runs", given.get("runs", 1), int, 1, MAX_RUNS)


def _load_base(path: str, env: Environment, instructions: Any) -> Any:
    is_own = env.name not in envs_jax.ENVIRONMENTS
    task = env.discrete() or env if is_own else None
    return load_policy(path, task, _own_instructions(instructions))


def _own_instructions(instructions: Any) -> Any:
    return instructions if isinstance(instructions, list | tuple) else ()


def read_config(path: Path) -> dict[str, Any]:
    """Return a TOML file's flat keys and values."""
    with error_context(path):
        text = read_bytes(path, MAX_MEGABYTES).decode("utf-8-sig")
        if _ENDLESS_KEY.search(text):
            raise InputError("nested too deeply")
        _check_value(given := tomllib.loads(text))
        for key in given.keys() & {"base", "start"}:
            given[key] = path.parent / str(given[key])
        return flatten(given)


def _check_value(value: Any, depth: int = 0) -> None:
    """Refuse what even an error message could not print."""
    if depth > _DEEPEST:
        raise InputError("nested too deeply")
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError("a whole number in TOML has at most 64 bits")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_value(each, depth + 1)


def flatten(given: dict[str, Any]) -> dict[str, Any]:
    """Replace the table `env` with keys such as `env.gravity`."""
    if not isinstance(env := given.get("env", {}), dict):
        raise InputError(
            "env is the table of the environment's settings; did you mean 'environment'?"
        )
    others = {key: value for key, value in given.items() if key != "env"}
    return others | {f"env.{name}": value for name, value in env.items()}
