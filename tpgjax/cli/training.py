"""What `train`, `sweep` and `resume` share: where they run, their progress and their results."""

import inspect
import shlex
import statistics
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from envs_jax import Classification, InputError
from envs_jax.settings import LARGEST, check_number
from tpgjax.backend.hosts import is_first_host, join_hosts
from tpgjax.backend.loops import use_schedule
from tpgjax.cli.progress import train_with_progress
from tpgjax.cli.workers import Scheduler, Workers, chosen_workers
from tpgjax.export.text import score, table
from tpgjax.files.access import write_text
from tpgjax.files.folder import score_name
from tpgjax.training.experiment import Experiment
from tpgjax.training.signals import Stopped, exit_on_second_signal

Plan = AbstractContextManager[Experiment]  # Entering it claims the folder.
Out = Annotated[Path | None, Option(help="The folder; by default a new one in runs/.")]
# A float, so that 1e6 will do
Steps = Annotated[float | None, Option(help="A budget of all steps before the test, such as 1e6.")]
Seconds = Annotated[float | None, Option(help="A limit on each seed's time of training.")]
Target = Annotated[float | None, Option(help="Stop once a champion validates at this mean.")]


def trains(plan: Callable[..., Plan]) -> Callable[..., None]:
    """Return a command that trains what `plan` returns. It has the options of `_train` too."""
    own = inspect.signature(plan).parameters
    _, *shared = inspect.signature(_train).parameters.values()

    def command(**options: Any) -> None:
        given = {name: options.pop(name) for name in own}
        _train(lambda: plan(**given), **options)

    command.__doc__ = plan.__doc__
    vars(command)["__signature__"] = inspect.Signature([*own.values(), *shared])  # for Typer
    return command


def _train(
    plan: Callable[[], Plan],
    schedule: Annotated[
        str, Option(help="auto, row-by-row (for CPUs) or lock-step (for GPUs).")
    ] = "auto",
    checkpoint_seconds: Annotated[
        float | None, Option(help="Between checkpoints; by default at least 30.")
    ] = None,
    hosts: Annotated[
        str | None, Option(help="For several processes, each one's host: a,b,c.")
    ] = None,
    port: Annotated[int, Option(help="Where the first of the hosts listens.")] = 29400,
    process: Annotated[int | None, Option(help="This process's place in --hosts, from 0.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train what is left of an experiment, and print its results. No option changes a setting."""
    check_number("--checkpoint-seconds", checkpoint_seconds or 0, float, 0, LARGEST)
    if hosts is not None and process is not None:
        join_hosts(hosts.split(","), port, process)  # before any JAX operation
    elif hosts is not None or process is not None:
        raise InputError("--hosts and --process go together")
    with use_schedule(schedule), chosen_workers(workers, scheduler), plan() as experiment:
        resume = ["tpgjax", "resume", str(experiment.path)]
        resume += ["--schedule", schedule] * (schedule != "auto")
        resume += ["--workers", str(workers)] * (workers is not None)
        resume += ["--scheduler", str(scheduler)] * (scheduler is not None)
        stopped = f"Stopped. To go on: {shlex.join(resume)}\n" * is_first_host()
        try:
            with exit_on_second_signal(stopped):
                train_with_progress(experiment, checkpoint_seconds)
        except Stopped as stop:
            sys.stderr.write(stopped)
            raise Exit(128 + stop.number) from None
        finally:
            if paths := experiment.rescued:
                more = f" and {len(paths) - 1} more" * (len(paths) > 1)
                note = "`resume --finish` would hold the play-off and the test"
                print(f"Best policy so far: {paths[0]}{more}; {note}.", file=sys.stderr)
        if not any(point.finished for point in experiment.points) and is_first_host():
            raise InputError(f"{experiment.path} has no checkpoint; resume it without --finish")
        if is_first_host():
            _print_results(experiment)
            experiment.check_scores()


def _print_results(experiment: Experiment) -> None:
    path, points, sweep = experiment.path, experiment.points, experiment.sweep
    scores = [[run["test_mean"] for run in point.finished.values()] for point in points]
    name = score_name(run for point in points for run in point.finished.values())
    if sweep:
        from tpgjax.report.ranking import ranked_rows  # Other commands need not wait for SciPy.

        write_text(path / "ranking.md", (ranked := table(ranked_rows(sweep, scores, name))) + "\n")
        print(f"{ranked}\nResults: {path / 'results.csv'}")
        return
    mean, seeds = score(statistics.fmean(scores[0])), [*points[0].finished]
    first, last = points[0].policy_path(seeds[0]), points[0].policy_path(seeds[-1])
    episodes = points[0].config.test_episodes
    what = f"{episodes} episodes"
    if isinstance(env := points[0].config.algo.env, Classification):
        name, what = ("training accuracy", f"{min(len(env.y), episodes)} samples")
    if len(seeds) == 1:
        print(f"{name.capitalize()}: {mean} over {what}\nPolicy: {first}")
    else:
        print(f"{name.capitalize()}: {mean} over {len(seeds)} runs of {what}")
        print(f"Policies: {first} to {last}")
    if isinstance(env, Classification):
        print("For held-out samples: tpgjax eval POLICY --env module:NAME")
