"""`tpgjax export`."""

from pathlib import Path
from typing import Annotated, Literal

import jax
import numpy as np
from typer import Option

from envs_jax import InputError
from tpgjax.chance import seed_key
from tpgjax.cli.policies import Env, Instructions, PolicyFile, load, refuse_same
from tpgjax.heads.policy import Policy
from tpgjax.report.c_export import c_paths, export_c
from tpgjax.report.dot import to_dot
from tpgjax.report.text import count, score
from tpgjax.runs import usage
from tpgjax.runs.files import write_text
from tpgjax.runs.policy_file import save_policy
from tpgjax.runs.scoring import TEST_EPISODES, score_on_test

_PRUNING_STREAM = 2**31 + 1  # apart from the episodes of training and of the test


def command(
    policy: PolicyFile,
    format: Annotated[Literal["c", "dot", "json"], Option(help="C99, Graphviz or a policy file.")],
    out: Annotated[Path, Option(help="The file to write. C gets a header beside it.")],
    prune: Annotated[bool, Option("--prune", help="Drop what never wins.")] = False,
    episodes: Annotated[int, Option(help="Episodes to prune on, and to score on.")] = TEST_EPISODES,
    seed: Annotated[int, Option(help="The seed of those episodes.")] = 0,
    prefix: Annotated[str | None, Option(help="Of C's names; by default the file's name.")] = None,
    env: Env = None,
    instructions: Instructions = None,
) -> None:
    """Write a policy as C, as a graph for Graphviz, or as a policy file."""
    loaded = load(policy, env, instructions)
    targets = c_paths(out) if format == "c" else (out,)
    for target in targets:
        refuse_same(policy, target, "--out")
    if prefix is not None and format != "c":
        raise InputError("--prefix is for --format c")
    if prune:
        loaded = _pruned(loaded, seed, episodes)  # type: ignore[arg-type]
    if format == "c":
        export_c(loaded, out, prefix)
    elif format == "dot":
        write_text(out, to_dot(loaded))  # type: ignore[arg-type]
    else:
        save_policy(loaded, out)
    print("Wrote", " and ".join(map(str, targets)))


def _pruned(policy: Policy, seed: int, episodes: int) -> Policy:
    """Prune on some episodes, and say what that changes in others."""
    key = jax.random.fold_in(seed_key(seed), np.uint32(_PRUNING_STREAM))
    pruned = usage.prune(policy, policy.env, key, episodes)
    print(f"Pruned on {count(episodes, 'episode')}, and scored on {episodes} more.")
    for when, each in ("Before:", policy), ("After: ", pruned):
        teams, learners = each.graph.team_count, each.graph.learner_count
        mean = score(score_on_test(each, seed, episodes)["mean"])
        print(f"{when} {count(teams, 'team')}, {count(learners, 'learner')}, mean return {mean}")
    return pruned
