"""`tpgjax show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tpgjax.report.listing import listing
from tpgjax.runs.policy_file import load_policy


def command(policy: Annotated[Path, Argument(help="A policy file.")]) -> None:
    """Print a policy: a graph with its bids as formulas, or a set of features."""
    print(listing(load_policy(policy)))
