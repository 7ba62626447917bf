"""`tpgjax eval`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from envs_jax import Classification, InputError
from tpgjax.cli.policies import Env, Instructions, OwnHead, PolicyFile, load, refuse_same
from tpgjax.cli.workers import Workers
from tpgjax.evaluation.scoring import key_of_test, score_on_test
from tpgjax.evaluation.tracing import checked_episodes
from tpgjax.evaluation.workers import use_workers
from tpgjax.export.text import score
from tpgjax.files.access import write_bytes
from tpgjax.files.folder import to_json
from tpgjax.report.animation import animation


def command(
    policy: PolicyFile,
    episodes: Annotated[int | None, Option(help="By default as many as in a run's test.")] = None,
    seed: Annotated[int, Option(help="Play the test episodes of this seed.")] = 0,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    gif: Annotated[Path | None, Option(help="Write the first episode to this GIF.")] = None,
    env: Env = None,
    instructions: Instructions = None,
    workers: Workers = None,
    head: OwnHead = None,
) -> None:
    """Score a saved policy in the environment that it was trained in, or in another."""
    loaded = load(policy, env, instructions, head)
    if gif is not None:
        if gif.suffix.lower() != ".gif":
            raise InputError(f"{gif}: an animation's name must end in .gif")
        refuse_same(policy, gif, "--gif")
        checked_episodes(
            loaded, loaded.env, key := key_of_test(seed), 1 if episodes is None else episodes
        )
        write_bytes(gif, animation(loaded, loaded.env, key))
    with use_workers(workers):
        scores = score_on_test(loaded, seed, episodes)
    mean, std, low, high = (scores[name] for name in ("mean", "std", "min", "max"))
    spread = f"std {score(std)}, min {low:g}, max {high:g}"
    text = f"Mean return: {score(mean)} over {scores['episodes']} episodes ({spread})"
    if isinstance(loaded.env, Classification):
        text = f"Accuracy: {score(mean)} on {scores['episodes']} samples of {env}"
    print(to_json(scores) if json else text)
