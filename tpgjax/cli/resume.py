"""`tpgjax resume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpgjax.cli.training import PORT, Hosts, Port, Process, Schedule, Seconds, Venue
from tpgjax.runs.experiment import resumed


def command(
    folder: Annotated[Path, Argument(help="The folder of a run or a sweep.")],
    generations: Annotated[int | None, Option(help="Extend it to this many in all.")] = None,
    rounds: Annotated[int | None, Option(help="Likewise, for tpg-reinforce's head.")] = None,
    schedule: Schedule = "auto",
    checkpoint_seconds: Seconds = None,
    hosts: Hosts = None,
    port: Port = PORT,
    process: Process = None,
) -> None:
    """Go on with a run or a sweep that was stopped, or extend a finished one."""
    lengths = {"generations": generations, "rounds": rounds}
    changes = {name: value for name, value in lengths.items() if value is not None}
    venue = Venue(schedule, checkpoint_seconds, hosts, port, process)
    with venue.enter(), resumed(folder, changes) as experiment:
        venue.run(experiment)
