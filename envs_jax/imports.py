"""A user's own objects, named as `package.module:NAME`."""

import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any

from envs_jax.settings import InputError


def imported(name: str) -> Any:
    """Import what a name stands for, from an installed module or one in the current folder."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # It stays, for the processes of a vector environment.
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # A module may raise anything.
        cause = f"{type(error).__name__}: {error!s:.300}"
        if (last := traceback.extract_tb(error.__traceback__)[-1]).name == "<module>":
            cause += f", in {last.filename}, line {last.lineno}"
        raise InputError(f"cannot import {name!r:.100} as package.module:NAME ({cause})") from error
