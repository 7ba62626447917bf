"""`tpgjax resume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpgjax.cli.training import Plan, trains
from tpgjax.training.experiment import resumed


@trains
def command(
    folder: Annotated[Path, Argument(help="The folder of a run or a sweep.")],
    generations: Annotated[int | None, Option(help="Extend it to this many in all.")] = None,
    rounds: Annotated[int | None, Option(help="Likewise, for tpg-reinforce's head.")] = None,
) -> Plan:
    """Go on with a run or a sweep that was stopped, or extend a finished one."""
    lengths = {"generations": generations, "rounds": rounds}
    return resumed(folder, {name: value for name, value in lengths.items() if value is not None})
