"""`tpgjax train`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from envs_jax import InputError
from tpgjax.algorithms import ALGORITHMS
from tpgjax.cli.training import Out, Plan, Seconds, Steps, Target, trains
from tpgjax.files.config import Config, read_config
from tpgjax.training.experiment import started


def epilog() -> str:
    """Name every setting: all of the first algorithm's, and what each other one has besides."""
    (first, known), *others = ((name, kind.settings()) for name, kind in ALGORITHMS.items())
    lines = [f"Settings of {first}: {', '.join(known)}."]
    for name, settings in others:
        if own := [each for each in settings if each not in known]:
            lines.append(f"Of {name}, and not of {first}: {', '.join(own)}.")
    lines.append("`tpgjax list NAME` explains the settings of an algorithm or an environment.")
    return "\n\n".join(lines)


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as roots=100, not {text!r}")
    for number in int, float:
        with contextlib.suppress(ValueError):
            return key, number(value)
    return key, {"true": True, "false": False}.get(value.lower(), value)


@trains
def command(
    env: Annotated[
        str | None,
        Argument(help="One of `tpgjax list`, gymnax:ID, gymnasium:ID, mjx:ID or module:Class."),
    ] = None,
    algorithm: Annotated[str | None, Option(help="By default, the best for the task.")] = None,
    preset: Annotated[str | None, Option(help="`paper` gives the published settings.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting; may be repeated.")
    ] = None,
    instructions: Annotated[str | None, Option(help="A set's name, or module:NAME.")] = None,
    generations: Annotated[int | None, Option(help="Run at most this many.")] = None,
    steps: Steps = None,
    seconds: Seconds = None,
    target: Target = None,
    test_episodes: Annotated[
        int | None, Option(help="By default 1,000, or 100 in a slow simulator.")
    ] = None,
    seed: Annotated[int | None, Option(help="The first seed; 0 by default.")] = None,
    runs: Annotated[int | None, Option(help="How many seeds to train; 1 by default.")] = None,
    base: Annotated[Path | None, Option(help="A policy whose bids to learn from.")] = None,
    start: Annotated[Path | None, Option(help="A policy to seed the population from.")] = None,
    out: Out = None,
) -> Plan:
    """Evolve a policy, test it, and save it."""
    flags = {
        "algorithm": algorithm,
        "preset": preset,
        "instructions": instructions,
        "generations": generations,
        "steps": steps,
        "seconds": seconds,
        "target": target,
        "test_episodes": test_episodes,
        "seed": seed,
        "runs": runs,
        "base": base,
        "start": start,
    }
    given = {"environment": env} | (read_config(config) if config else {})
    given |= dict(map(_assignment, assignments or []))
    given |= {key: value for key, value in flags.items() if value is not None}
    if given["environment"] is None:
        raise InputError("name an environment, as in `tpgjax train cartpole`, or give --config")
    if env not in (None, given["environment"]):
        raise InputError(f"the settings are for {given['environment']!r:.100}, not {env!r}")
    return started([Config.of(given)], None, out)
