"""`tpgjax show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tpgjax.report.listing import listing
from tpgjax.runs.policy_file import load_policy


def command(policy: Annotated[Path, Argument(help="A policy file.")]) -> None:
    """Print a policy's graph, and each learner's bid as a formula."""
    print(listing(load_policy(policy)))
