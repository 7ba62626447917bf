"""`tpgjax export`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import numpy as np
from typer import Option

from envs_jax import InputError
from tpgjax.backend.random import seed_key
from tpgjax.cli.policies import Env, Instructions, OwnHead, PolicyFile, load, refuse_same
from tpgjax.evaluation import usage
from tpgjax.evaluation.scoring import TEST_EPISODES, score_on_test
from tpgjax.export.c_export import c_paths, export_c
from tpgjax.export.dot import to_dot
from tpgjax.export.text import count, score
from tpgjax.files.access import write_text
from tpgjax.files.policy_file import save_policy
from tpgjax.policies.policy import Policy

_Format = Literal["c", "dot", "json"]
_SUFFIXES: dict[str, _Format] = {".c": "c", ".h": "c", ".dot": "dot", ".gv": "dot", ".json": "json"}


def command(
    policy: PolicyFile,
    out: Annotated[Path, Option(help="The file to write. C gets a header beside it.")],
    format: Annotated[
        _Format | None, Option(help="C99, Graphviz or a policy file; by default as --out ends.")
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Drop what never wins.")] = False,
    wins: Annotated[bool, Option("--wins", help="In DOT, weigh each edge by its use.")] = False,
    episodes: Annotated[int, Option(help="To count wins in, and to score on.")] = TEST_EPISODES,
    seed: Annotated[int, Option(help="The seed of those episodes.")] = 0,
    prefix: Annotated[str | None, Option(help="Of C's names; by default the file's name.")] = None,
    env: Env = None,
    instructions: Instructions = None,
    head: OwnHead = None,
) -> None:
    """Write a policy as C, as a graph for Graphviz, or as a policy file."""
    format = format or _format_of(out)
    loaded: Any = load(policy, env, instructions, head)
    targets = c_paths(out) if format == "c" else (out,)
    for target in targets:
        refuse_same(policy, target, "--out")
    if prefix is not None and format != "c":
        raise InputError("--prefix is for --format c")
    if wins and format != "dot":
        raise InputError("--wins is for --format dot")
    if prune:
        loaded = _pruned(loaded, seed, episodes)
    if format == "c":
        export_c(loaded, out, prefix)
    elif format == "dot":
        counts = usage.wins(loaded, loaded.env, _key(seed), episodes) if wins else None
        write_text(out, to_dot(loaded, counts))
    else:
        save_policy(loaded, out)
    print("Wrote", " and ".join(map(str, targets)))


def _format_of(out: Path) -> _Format:
    if (format := _SUFFIXES.get(out.suffix.lower())) is None:
        raise InputError(f"{out}: end the name in one of {', '.join(_SUFFIXES)}, or pass --format")
    return format


def _key(seed: int) -> jax.Array:
    """Return the key of episodes apart from those of training and of the test."""
    return jax.random.fold_in(seed_key(seed), np.uint32(2**31 + 1))


def _pruned(policy: Policy, seed: int, episodes: int) -> Policy:
    """Prune on some episodes, and say what that changes in others."""
    pruned = usage.prune(policy, policy.env, _key(seed), episodes)
    print(f"Pruned on {count(episodes, 'episode')}, and scored on {episodes} more.")
    for when, each in ("Before:", policy), ("After: ", pruned):
        teams, learners = each.graph.team_count, each.graph.learner_count
        mean = score(score_on_test(each, seed, episodes)["mean"])
        print(f"{when} {count(teams, 'team')}, {count(learners, 'learner')}, mean return {mean}")
    return pruned
