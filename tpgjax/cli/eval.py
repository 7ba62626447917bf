"""`tpgjax eval`."""

from typing import Annotated

from typer import Option

from tpgjax.cli.policies import Env, Instructions, PolicyFile, load
from tpgjax.report.text import score
from tpgjax.runs.folder import to_json
from tpgjax.runs.scoring import TEST_EPISODES, score_on_test


def command(
    policy: PolicyFile,
    episodes: Annotated[int, Option(help="How many episodes to play.")] = TEST_EPISODES,
    seed: Annotated[int, Option(help="Play the test episodes of this seed.")] = 0,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    env: Env = None,
    instructions: Instructions = None,
) -> None:
    """Score a saved policy in the environment that it was trained in."""
    scores = score_on_test(load(policy, env, instructions), seed, episodes)
    mean, std, low, high = (scores[name] for name in ("mean", "std", "min", "max"))
    spread = f"std {score(std)}, min {low:g}, max {high:g}"
    text = f"Mean return: {score(mean)} over {episodes} episodes ({spread})"
    print(to_json(scores) if json else text)
