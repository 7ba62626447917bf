"""`tpgjax list`."""

import inspect
from typing import Annotated

from typer import Argument

from envs_jax import ENVIRONMENTS
from envs_jax.settings import look_up
from tpgjax.algorithms import ALGORITHMS
from tpgjax.report.settings import settings_table


def command(
    name: Annotated[str | None, Argument(help="An environment or an algorithm.")] = None,
) -> None:
    """List the environments and algorithms, or the settings of one."""
    if name is not None:
        print(settings_table(look_up("name", name, {**ENVIRONMENTS, **ALGORITHMS})))
        return
    for title, registry in ("Environments", ENVIRONMENTS), ("Algorithms", ALGORITHMS):
        print(title)
        for name, entry in registry.items():
            print(f"  {name:<21}{inspect.cleandoc(entry.__doc__ or '').splitlines()[0]}")
    print("\n`tpgjax list NAME` shows the settings of one.")
