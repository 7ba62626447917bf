"""`tpgjax sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tpgjax.cli.training import Out, Plan, trains
from tpgjax.files.access import error_context
from tpgjax.files.sweep import Sweep
from tpgjax.training.experiment import started


@trains
def command(
    file: Annotated[Path, Argument(help="A config with a `grid` table of lists.")],
    out: Out = None,
) -> Plan:
    """Train each point of a grid of settings from each seed, and rank the points."""
    sweep, given = Sweep.read(file)
    with error_context(file):
        return started(sweep.configs(given), sweep, out)
