"""The stage that a run is in, and the checkpoint from which it goes on."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Collection, Sequence
from types import FunctionType
from typing import Any

import jax
import numpy as np

from tpgjax.algorithms.algorithm import LIMITS, Algorithm
from tpgjax.algorithms.budget import OVERRUN
from tpgjax.evaluation.ranges import Ranges
from tpgjax.files.checkpoints import Checkpoints, Entry, Place
from tpgjax.files.identity import LENGTHS, Identity, in_words
from tpgjax.files.migrations import VERSION, added_since, as_in, removed_from


class Stage:
    """What an algorithm trains next: its earlier stage, or else itself. Its seeds share one."""

    def __init__(self, whole: Algorithm) -> None:
        self.whole, self.algo = whole, whole.earlier_stage() or whole

    @functools.cached_property
    def identity(self) -> Identity:
        return Identity.of(self.algo)

    def places(self, checkpoints: Checkpoints, seed: int) -> list[Place]:
        """Return the points at which a seed of this very stage was saved."""
        places = checkpoints.named(self.identity.name(seed))
        if 1 in checkpoints.versions:
            # Gymnasium's `copies` has no effect on a run, and its default was another.
            moved = {"copies": 64} if self.algo.env.on_host else {}
            for name in {name_in_version_1(self.algo, seed, **each) for each in ({}, moved)}:
                places += checkpoints.named(name)
        return [place for place in places if not self._differences(place.entry, seed)]

    def begun(
        self, checkpoints: Checkpoints, seed: int, swept: Collection[str] = ()
    ) -> tuple["Stage", Place | None]:
        """Return the stage as a saved run began it, and the furthest point that is not past it.

        Args:
            swept: The limits that tell the runs of one call apart, and so were not raised.
        """
        for version in sorted(checkpoints.versions, reverse=True):
            stage = self if version == VERSION else self._earlier[version - 1]
            places = stage.places(checkpoints, seed)
            if any(place.saved.version == version for place in places):
                within = [place for place in places if stage._is_within(place, swept)]
                if within:
                    return stage, max(within, key=lambda place: place.generations)
        return self, None

    def _is_within(self, place: Place, swept: Collection[str]) -> bool:
        algo, was = self.algo, place.entry.limits or {}
        now = algo.limits
        return (
            place.generations <= algo.iterations
            and all(was.get(name) == now.get(name) for name in swept)
            and all(was[name] <= now[name] for name in was.keys() & now)
            and (not algo.steps or place.entry.steps <= (1 + OVERRUN) * algo.steps)
        )

    def ranges(self, place: Place | None) -> Ranges | None:
        """Return the inputs' ranges. Measured again, a noisy simulator's would be others."""
        if place and place.entry.ranges:
            return Ranges(*np.array(place.entry.ranges, np.float32))
        return self.algo.input_ranges() if self.algo.measures_inputs else None

    def why_not(self, entries: Sequence[Entry], seed: int) -> str:
        """Say how this stage differs from the nearest of some saved runs."""
        known = [self._differences(entry, seed) for entry in entries if entry.identity]
        if not known:
            return "its settings, seed or task differ"
        return in_words(min(known, key=len)) or "it has more generations, or higher limits"

    def _differences(self, entry: Entry, seed: int) -> list[str]:
        if entry.identity is None:
            return []
        seeds = [f"the seed is {seed}, and was {entry.seed}"] * (seed != entry.seed)
        return self.identity.differences(entry.identity) + seeds

    @functools.cached_property
    def _earlier(self) -> list["Stage"]:
        return [Stage(as_in(version, self.whole)) for version in range(1, VERSION)]


def swept_limits(algos: Sequence[Algorithm]) -> list[str]:
    """Return the limits in which some algorithms differ."""
    return [name for name in LIMITS if len({getattr(algo, name) for algo in algos}) > 1]


def name_in_version_1(algo: Algorithm, seed: int, **env_values: Any) -> str:
    """Return the name by which a checkpoint of version 1 knows a run. It stored nothing else of it.

    The name is empty if no run of that version can be known to be this one.
    """
    values, added = algo.values() | removed_from(type(algo)), added_since(1)
    if any(values.pop(name, value) != value for name, value in added.items()):
        return ""
    if any(getattr(algo, name) for name in algo.part_names()):
        return ""
    if re.search(r"\.\.\.,|\s\.\.\.\s", repr(algo.env.values())):  # A long array was cut short.
        return ""
    settings = sorted((k, _outline(v)) for k, v in values.items() if k not in LENGTHS)
    settings += [("measures", _outline(own))] if (own := getattr(algo, "measures", ())) else []
    text = repr((algo.name, settings, algo.env.name, algo.env.values() | env_values, seed))
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", text).encode())
    given = getattr(algo, "base", None), getattr(algo, "params", None)
    fields = jax.tree.leaves_with_path(algo.env)
    unnamed = [leaf for (key, *_), leaf in fields if key.name not in algo.env.settings()]
    for leaf in [*jax.tree.leaves(given), *unnamed]:
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:32]


def _outline(value: Any, depth: int = 12) -> Any:
    """Look inside a user's objects: `optax.adam(0.1)` holds its rate in a closure."""
    if isinstance(value, FunctionType):
        code, cells = value.__code__, (cell.cell_contents for cell in value.__closure__ or ())
        value = code.co_code, code.co_names, code.co_consts, value.__defaults__, *cells
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = type(value).__name__, *(getattr(value, f.name) for f in dataclasses.fields(value))
    if isinstance(value, tuple):
        return tuple(_outline(each, depth - 1) for each in value) if depth else ()
    return value
