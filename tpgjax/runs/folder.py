"""The folder of a run: its config, metrics, policies and summary."""

import contextlib
import csv
import itertools
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from envs_jax import InputError
from tpgjax.chance import seed_key
from tpgjax.heads.policy import AnyPolicy
from tpgjax.rollout.evaluate import evaluate
from tpgjax.runs.config import BASE_FILE, Config
from tpgjax.runs.files import blame, write_text
from tpgjax.runs.policy_file import save_policy
from tpgjax.runs.train import Result

VERSION = 1
TEST_EPISODES = 1000
_TEST_STREAM = 2**31  # Training splits a seed's key, which folds in small numbers only.
_CONTENTS = "config.toml", "metrics.csv", "summary.json", "seed-*", BASE_FILE


def score_on_test(policy: AnyPolicy, seed: int, episodes: int = TEST_EPISODES) -> dict[str, Any]:
    """Sum up a policy's returns on episodes that training from that seed never sees."""
    key = jax.random.fold_in(seed_key(seed), np.uint32(_TEST_STREAM))
    returns = np.asarray(evaluate(policy, policy.env, key, episodes), float)
    with np.errstate(invalid="ignore"):
        scores = {name: float(getattr(returns, name)()) for name in ("mean", "std", "min", "max")}
    return scores | {"episodes": len(returns)}


def to_json(content: Any, indent: int | None = None) -> str:
    """Return standard JSON, in which a score that is not finite is null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=indent)


class RunFolder:
    """Claims a folder, and records each generation and each seed as soon as it is done."""

    def __init__(self, config: Config, path: Path | None = None) -> None:
        self.path = path or _new_folder(config.algo.env.name)
        self.runs: list[dict[str, Any]] = []
        with blame(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            if any(any(self.path.glob(pattern)) for pattern in _CONTENTS):
                raise InputError("already holds a run; choose another folder")
            with open(self.path / "config.toml", "x", encoding="utf-8") as file:
                file.write(config.toml())
        if config.base:
            save_policy(config.base, self.path / BASE_FILE)

    def policy_path(self, seed: int) -> Path:
        return self.path / f"seed-{seed}" / "policy.json"

    def record_generation(self, seed: int, generation: int, info: Any) -> None:
        path = self.path / "metrics.csv"
        with blame(path), path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            if file.tell() == 0:
                writer.writerow(["seed", "generation", *info._fields])
            writer.writerow([seed, generation, *map(_cell, info)])

    def record_run(self, seed: int, result: Result) -> dict[str, Any]:
        """Save and test a seed's champion. Returns its entry in the summary."""
        save_policy(result.policy, self.policy_path(seed))
        run = {
            "seed": seed,
            **{f"test_{name}": value for name, value in score_on_test(result.policy, seed).items()},
            "env_steps": int(result.history.env_steps.sum(dtype=float)),
            "train_seconds": result.train_seconds,
            "compile_seconds": result.compile_seconds,
        }
        self.runs.append(run)
        times = {
            key: sum(run[key] for run in self.runs) for key in ("train_seconds", "compile_seconds")
        }
        summary = {"version": VERSION, "runs": self.runs, **times}
        write_text(self.path / "summary.json", to_json(summary, indent=2) + "\n")
        return run


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else np.format_float_positional(value, trim="-")


def _new_folder(name: str) -> Path:
    with blame(parent := Path("runs")):
        parent.mkdir(exist_ok=True)
        for number in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                (path := parent / f"{name}-{number}").mkdir()
                break
    return path
