"""A user's own objects, named as `package.module:NAME`."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from envs_jax.own_code import NAMED_PACKAGES, OwnCodeError, describe, locate


def imported(name: str) -> Any:
    """Import what a name stands for, from an installed module or one in the current folder."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # It stays, for the processes of a vector environment.
    NAMED_PACKAGES.add(str(name).replace(":", ".").partition(".")[0])
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # A module may raise anything.
        locate(error)
        message = f"cannot import {name!r:.100} as package.module:NAME ({describe(error)})"
        raise OwnCodeError(message) from error
