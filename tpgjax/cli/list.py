"""`tpgjax list`."""

import inspect
import re
import textwrap
from typing import Annotated

from typer import Argument

import envs_jax
from envs_jax import ENVIRONMENTS
from envs_jax.settings import look_up
from tpgjax.algorithms import ALGORITHMS
from tpgjax.report.settings import settings_table, task_defaults_table


def command(
    name: Annotated[str | None, Argument(help="An environment or an algorithm.")] = None,
) -> None:
    """List the environments and algorithms, or the settings of one."""
    env = envs_jax.make(name) if name is not None and re.search(r":|-v\d+$", name) else None
    if env and env.action_starts:
        for key, value in env.values().items():
            print(f"env.{key} = {value}")
        for title, names in ("Inputs", env.input_names), ("Actions", env.action_names):
            if names:
                print(f"{title}: {textwrap.shorten(', '.join(names), 2000)}")
        return
    if name is not None:
        known = {name: type(env)} if env else ENVIRONMENTS
        print(settings_table(look_up("name", name, {**known, **ALGORITHMS})))
        if name in ALGORITHMS and ALGORITHMS[name].task_defaults:
            print(f"\n{task_defaults_table(ALGORITHMS[name])}")
        return
    for title, registry in ("Environments", ENVIRONMENTS), ("Algorithms", ALGORITHMS):
        print(title)
        for name, entry in registry.items():
            print(f"  {name:<25}{inspect.cleandoc(entry.__doc__ or '').splitlines()[0]}")
    print("\nAn environment may also be gymnax:ID, gymnasium:ID, mjx:ID or package.module:NAME.")
    print("`tpgjax list NAME` shows the settings of one.")
