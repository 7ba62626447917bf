"""A user's own code: importing it, and telling an exception in it from a bug in ours."""

import pkgutil
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import cloudpickle

from envs_jax.settings import InputError

_OURS = {"tpgjax", "envs_jax"}
_LIBRARIES = {"jax", "jaxlib", "numpy", "scipy", "chex", "flax", *sys.stdlib_module_names}
_LOCATION = "_own_code_location"
_named_packages: set[str] = set()  # A user has named these, so they are theirs even if installed.


class OwnCodeError(InputError):
    """Its message already says where a user's own code failed."""


def imported(name: str) -> Any:
    """Import `package.module:NAME`, from an installed module or one in the current folder."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # It stays, for the processes of a vector environment.
    _named_packages.add(str(name).replace(":", ".").partition(".")[0])
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # A module may raise anything.
        locate(error)
        message = f"cannot import {name!r:.100} as package.module:NAME ({describe(error)})"
        raise OwnCodeError(message) from error


def name_of(maker: Any) -> str | None:
    """Return the name of a class or a function, or of what a partial calls, if it has one."""
    name = getattr(getattr(maker, "func", maker), "__name__", "")
    return name if name.isidentifier() else None


def locate(error: BaseException) -> None:
    """Note that an error came out of a user's code, even if that is a library of their choice."""
    # Gymnasium raises a constructor's TypeError anew.
    first = error.__cause__ if type(error.__cause__) is type(error) else None
    locations = _locations(error, installed=False) or _locations(first or error, installed=False)
    locations = locations or _locations(first or error, installed=True)
    if isinstance(error, SyntaxError) and error.filename:
        locations.append(f"{error.filename}, line {error.lineno}")
    if locations:
        note_location(error, locations[-1])


def note_location(error: BaseException, location: str) -> None:
    """Keep a location with an error, whose traceback may not show it."""
    vars(error).setdefault(_LOCATION, location)


def location_of(error: BaseException) -> str | None:
    """Return the last file and line of a user's code that an error came through."""
    *_, location = None, *_locations(error, installed=False)
    return vars(error).get(_LOCATION, location)


def describe(error: BaseException) -> str:
    """Return an error's type, message and location, in one line."""
    message, location = " ".join(str(error).split()), location_of(error)
    details = f": {message:.300}" * bool(message) + f", in {location}" * bool(location)
    return type(error).__name__ + details


def own_failure(error: BaseException | None) -> str | None:
    """Return one line if a user's code raised an error, or the one that our error wraps."""
    while isinstance(error, InputError):
        if isinstance(error, OwnCodeError):
            return str(error)
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if _LOCATION in vars(error) or (frames and _is_own(frames[-1])):
            break
        error = error.__cause__
    return describe(error) if error is not None and location_of(error) else None


def is_known(package: str) -> bool:
    """Tell whether a package is ours or one that we build on, and so never a user's own."""
    return package in _OURS or package in _LIBRARIES


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _locations(error: BaseException, installed: bool) -> list[str]:
    return [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if _is_own(frame, installed)
    ]


def _is_own(frame: FrameType, installed: bool = False) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if is_known(package):
        return False
    path = Path(frame.f_code.co_filename)
    # Generated methods and templates have frames too.
    return installed or (
        path.suffix == ".py" and (package in _named_packages or not is_installed(path))
    )


class Failure:
    """An exception on its way out of a worker."""

    def __init__(self, error: Exception) -> None:
        self.line, self.trace = describe(error), "".join(traceback.format_exception(error))
        self.message, self.location = str(error), location_of(error)
        try:
            self.pickled = cloudpickle.dumps(error)
        except Exception:  # It may hold anything.
            self.pickled = b""

    def throw(self) -> NoReturn:
        try:
            error = cloudpickle.loads(self.pickled)
        except Exception:  # Unpickling calls its class with arguments that may not suit it.
            error = None
        if error is None or str(error) != self.message:
            error = OwnCodeError(self.line)
        elif self.location:
            note_location(error, self.location)
        error.add_note(f"In a worker process:\n{self.trace}")
        raise error
