"""The `tpgjax` command."""

import sys
from collections.abc import Sequence

import typer

from envs_jax import InputError
from tpgjax.cli import eval, export, list, report, resume, show, sweep, train
from tpgjax.runs.devices import keep_compiled_code, use_all_cores

app = typer.Typer(help="Evolve small, readable control policies.", add_completion=False)
app.command("train", epilog=train.EPILOG)(train.command)
app.command("sweep")(sweep.command)
app.command("resume")(resume.command)
app.command("eval")(eval.command)
app.command("show")(show.command)
app.command("report")(report.command)
app.command("export")(export.command)
app.command("list")(list.command)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. A user's mistake is one line and status 2."""
    try:
        return app(arguments or ["--help"], "tpgjax", standalone_mode=False) or 0
    except typer.TyperException as error:
        message = error.format_message()
    except InputError as error:
        message = str(error)
    print("tpgjax:", *message.splitlines(), file=sys.stderr)
    return 2


def main() -> None:
    use_all_cores()
    keep_compiled_code()
    sys.exit(run(sys.argv[1:]))
