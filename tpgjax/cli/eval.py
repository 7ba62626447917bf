"""`tpgjax eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpgjax.runs.folder import TEST_EPISODES, score_on_test, to_json
from tpgjax.runs.policy_file import load_policy


def command(
    policy: Annotated[Path, Argument(help="A policy file.")],
    episodes: Annotated[int, Option(help="How many episodes to play.")] = TEST_EPISODES,
    seed: Annotated[int, Option(help="Play the test episodes of this seed.")] = 0,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a saved policy in the environment that it was trained in."""
    scores = score_on_test(load_policy(policy), seed, episodes)
    text = (
        "Mean return: {mean:.2f} over {episodes} episodes (std {std:.2f}, min {min:g}, max {max:g})"
    )
    print(to_json(scores) if json else text.format(**scores))
