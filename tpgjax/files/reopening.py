"""Opening a run folder again: is it still the same run, and is what it calls finished whole?"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pydantic

from envs_jax import InputError
from tpgjax.algorithms.algorithm import LIMITS
from tpgjax.files.access import check_version, error_context, read_bytes, read_object
from tpgjax.files.checkpoints import Checkpoints
from tpgjax.files.config import Config, read_config
from tpgjax.files.environment_file import check_savable
from tpgjax.files.folder import (
    CONFIG_FILE,
    IDENTITY_FILE,
    METRICS_FILE,
    RunFolder,
    policy_digest,
    read_summary,
)
from tpgjax.files.identity import LENGTHS, Identity, in_words
from tpgjax.files.migrations import VERSION, added_since
from tpgjax.files.policy_format import MAX_MEGABYTES, EnvironmentRecord, parse_record
from tpgjax.files.stages import Stage

_LOG = logging.getLogger("tpgjax")
_IDENTITY = pydantic.TypeAdapter(Identity)


def reopen(path: Path, changes: dict[str, Any]) -> RunFolder:
    """Read a folder that is to be resumed, perhaps with higher limits. It changes nothing."""
    given = read_config(path / CONFIG_FILE)
    with error_context(path / CONFIG_FILE):
        before = Config.of(given)
        _refuse_cut(given, before)
    old = before.algo
    if changes.keys() & LIMITS and not old.limits:  # A first limit lifts the generations.
        changes = {old.length_name: old.settings()[old.length_name].high} | changes
    with error_context(path):
        folder = RunFolder(path, Config.of(given | changes) if changes else before)
    for name, value in changes.items():
        if (planned := getattr(old, name)) != LIMITS.get(name) and value < planned:
            what = f"the target {planned:g}" if name == "target" else f"{planned} {name}"
            raise InputError(
                f"{path} has {what}, and cannot be cut to {value}; --finish ends it where it is"
            )
    if changes.get("steps") and not old.steps:
        curves = folder.metrics.curves("env_steps").get("env_steps", {})
        if (spent := max(map(sum, curves.values()), default=0)) > changes["steps"]:
            raise InputError(
                f"{path} has already taken {spent:,.0f} steps; --steps counts them too"
            )
    folder.runs = read_summary(path)
    has_identity = (path / IDENTITY_FILE).exists()
    differences = _from_identity(folder) if has_identity else _from_policies(folder)
    for seed, run in folder.runs.items():
        if seed not in folder.config.seeds or run["generations"] > folder.config.iterations:
            differences.append(f"it has seed {seed} with {run['generations']} generations")
    if differences:
        raise InputError(
            f"{path} began as another run: {in_words(differences)}. "
            "Undo the change, or train into a new folder"
        )
    _forget_damaged(folder)
    return folder


def refuse_others(checkpoints: Checkpoints, points: Sequence[RunFolder]) -> None:
    """Refuse checkpoints of runs that are none of a folder's."""
    # The later stage's base is not known yet, and version 1 named a base by its rounding.
    if not checkpoints.saved or any(p.config.base or p.config.algo.earlier_stage() for p in points):
        return
    stages = [(Stage(point.config.algo), point.config.seeds) for point in points]
    places = (stage.places(checkpoints, seed) for stage, seeds in stages for seed in seeds)
    for other in checkpoints.others(place for each in places for place in each)[:1]:
        reasons = (stage.why_not([other], other.seed or 0) for stage, _ in stages)
        raise InputError(
            f"{checkpoints.path} holds another run than {CONFIG_FILE} describes: "
            f"{min(reasons, key=len)}. Undo the change, or delete the checkpoints"
        )


def _refuse_cut(given: dict[str, Any], config: Config) -> None:
    """Refuse a config that lacks its last settings, whose defaults would make another run."""
    later, algo = added_since(given.get("version", VERSION)), config.algo
    *_, last = (name for name in algo.values() if name not in later)
    for name in [last, *(f"env.{name}" for name in algo.env.values())]:
        if name not in given:
            raise InputError(f"it lacks {name}, so it may have been cut short")


def _from_identity(folder: RunFolder) -> list[str]:
    algo, seeds = folder.config.algo, folder.config.seeds
    with error_context(path := folder.path / IDENTITY_FILE):
        content = read_object(path)
        check_version(content.get("version"), VERSION)
        stored = _IDENTITY.validate_python([content.get(name) for name in Identity._fields])
    differences = Identity.of(algo).differences(stored)
    if content.get("seed") != seeds.start:
        differences.append(f"seed is {seeds.start}, and was {content.get('seed')}")
    for name in LENGTHS:
        if isinstance(was := content.get(name), int) and (now := getattr(algo, name, 0)) < was:
            differences.append(f"{name} is {now}, and was {was}")
    return differences


def _from_policies(folder: RunFolder) -> list[str]:
    """A folder of version 1 has no identity, but its policies know their environment."""
    now = check_savable(folder.config.algo.env).settings
    records = (_environment_in(folder.policy_path(seed)) for seed in folder.runs)
    was = next((record.settings for record in records if record), now)
    changed = [name for name in was | now if str(was.get(name)) != str(now.get(name))]
    return [
        f"env.{name} is {now.get(name)!s:.60}, and was {was.get(name)!s:.60}" for name in changed
    ]


def _environment_in(path: Path) -> EnvironmentRecord | None:
    """Return a policy file's environment, or None if the file is lost or damaged."""
    try:
        with error_context(path):
            return parse_record(read_bytes(path, MAX_MEGABYTES)).environment
    except InputError:
        return None


def _forget_damaged(folder: RunFolder) -> None:
    lengths = folder.metrics.whole_generations()
    for seed, run in folder.finished.items():
        path = folder.policy_path(seed)
        with error_context(path):
            content = read_bytes(path, MAX_MEGABYTES) if path.exists() else b""
        # A file that still has its end was edited, and must not be written over.
        is_whole = content.rstrip().endswith(b"\n}") or _environment_in(path) is not None
        if is_whole and run.get("policy_digest", now := policy_digest(path)) != now:
            raise InputError(
                f"{path} is not the policy that was tested; move it, to train it again"
            )
        if not is_whole or lengths.get(seed, 0) < run["generations"]:
            damaged = folder.path / METRICS_FILE if is_whole else path
            _LOG.warning("%s is incomplete, so seed %d is not finished.", damaged, seed)
            folder.forget(seed)
