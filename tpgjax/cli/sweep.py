"""`tpgjax sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpgjax.cli.training import PORT, Hosts, Port, Process, Schedule, Seconds, Venue
from tpgjax.runs.experiment import started
from tpgjax.runs.files import blame
from tpgjax.runs.sweep import Sweep


def command(
    file: Annotated[Path, Argument(help="A config with a `grid` table of lists.")],
    out: Annotated[Path | None, Option(help="The folder; by default a new one in runs/.")] = None,
    schedule: Schedule = "auto",
    checkpoint_seconds: Seconds = None,
    hosts: Hosts = None,
    port: Port = PORT,
    process: Process = None,
) -> None:
    """Train each point of a grid of settings from each seed, and rank the points."""
    venue = Venue(schedule, checkpoint_seconds, hosts, port, process)
    with venue.enter():
        sweep, given = Sweep.read(file)
        with blame(file):
            configs = sweep.configs(given)
        with started(configs, sweep, out) as experiment:
            venue.run(experiment)
