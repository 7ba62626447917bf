"""`tpgjax report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from envs_jax import InputError
from tpgjax.cli.policies import Env, Instructions, OwnHead, load
from tpgjax.files.access import write_text


def command(
    folder: Annotated[Path, Argument(help="A run or a sweep, finished or not.")],
    out: Annotated[Path | None, Option(help="By default report.html in the folder.")] = None,
    env: Env = None,
    instructions: Instructions = None,
    head: OwnHead = None,
) -> None:
    """Write one HTML page with the learning curves, the test scores and the champion."""
    from tpgjax.report.page import page  # The other commands need not wait for matplotlib.

    out = out or folder / "report.html"
    # No file that a report reads has such a name, so none can be overwritten.
    if out.resolve().suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report's name must end in .html")
    strict = bool(env or instructions or head)  # Parts that were named must fit.
    html, notes = page(folder, lambda path: load(path, env, instructions, head), strict)
    write_text(out, html)
    for note in notes:
        print(note, file=sys.stderr)
    print(f"Report: {out}")
