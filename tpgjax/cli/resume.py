"""`tpgjax resume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from envs_jax import InputError
from tpgjax.cli.training import Plan, Seconds, Steps, Target, trains
from tpgjax.files.identity import LENGTHS
from tpgjax.training.experiment import resumed


@trains
def command(
    folder: Annotated[Path, Argument(help="The folder of a run or a sweep.")],
    generations: Annotated[int | None, Option(help="Extend it to this many in all.")] = None,
    rounds: Annotated[int | None, Option(help="Likewise, for tpg-reinforce's head.")] = None,
    steps: Steps = None,
    seconds: Seconds = None,
    target: Target = None,
    finish: Annotated[
        bool, Option("--finish", help="Train no further, but choose and test the champions.")
    ] = False,
) -> Plan:
    """Go on with a run or a sweep that was stopped, or extend a finished one."""
    given = zip(LENGTHS, (generations, rounds, steps, seconds, target), strict=True)
    changes = {name: value for name, value in given if value is not None}
    if finish and changes:
        raise InputError(f"--finish trains no further, so leave out --{min(changes)}")
    return resumed(folder, changes, finish)
