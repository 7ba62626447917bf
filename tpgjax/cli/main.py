"""The `tpgjax` command."""

import importlib.metadata
import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from envs_jax import InputError
from envs_jax.own_code import own_failure
from tpgjax.backend.compile_cache import keep_compiled_code
from tpgjax.backend.devices import use_all_cores
from tpgjax.cli import eval, export, list, report, resume, show, sweep, train


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        # Here, since Typer would take a simulator's EOFError or broken pipe for the terminal's.
        try:
            return super().invoke(ctx)
        except Exception as error:
            if line := own_failure(error):
                raise InputError(line) from error
            raise


def _print_version(wanted: bool) -> None:
    if wanted:
        print("tpgjax", importlib.metadata.version("tpgjax"))
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version and exit.")


def _options(version: Annotated[bool, _VERSION] = False) -> None:
    """Evolve small, readable control policies."""


app = typer.Typer(cls=_Commands, callback=_options, add_completion=False)
app.command("train", epilog=train.epilog())(train.command)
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack λ, or a user's names.
        sys.stdout.reconfigure(errors="backslashreplace")
    use_all_cores()
    keep_compiled_code()
    sys.exit(run(sys.argv[1:]))
