"""The stage that a run is in, and the checkpoint from which it goes on."""

import functools
from collections.abc import Sequence

import numpy as np

from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.evaluation.ranges import Ranges
from tpgjax.files.checkpoints import Checkpoints, Entry, Place
from tpgjax.files.identity import Identity, in_words
from tpgjax.files.migrations import VERSION, as_in
from tpgjax.files.names_1 import name_in_version_1


class Stage:
    """What an algorithm trains next: its groundwork, or else itself. Its seeds share one."""

    def __init__(self, whole: Algorithm) -> None:
        self.whole, self.algo = whole, whole.earlier_stage() or whole

    @functools.cached_property
    def identity(self) -> Identity:
        return Identity.of(self.algo)

    def places(self, checkpoints: Checkpoints, seed: int) -> list[Place]:
        """Return the points at which a seed of this very stage was saved."""
        places = checkpoints.named(self.identity.name(seed))
        if 1 in checkpoints.versions:
            places += checkpoints.named(name_in_version_1(self.algo, seed))
        return [place for place in places if not self._differences(place.entry, seed)]

    def begun(self, checkpoints: Checkpoints, seed: int) -> tuple["Stage", Place | None]:
        """Return the stage as a saved run began it, and the furthest point that is not past it."""
        for version in sorted(checkpoints.versions, reverse=True):
            stage = self if version == VERSION else self._earlier[version - 1]
            places = stage.places(checkpoints, seed)
            if any(place.saved.version == version for place in places):
                within = [place for place in places if place.generations <= stage.algo.steps]
                if within:
                    return stage, max(within, key=lambda place: place.generations)
        return self, None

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
        return in_words(min(known, key=len)) or "it has more generations"

    def _differences(self, entry: Entry, seed: int) -> list[str]:
        if entry.identity is None:
            return []
        seeds = [f"the seed is {seed}, and was {entry.seed}"] * (seed != entry.seed)
        return self.identity.differences(entry.identity) + seeds

    @functools.cached_property
    def _earlier(self) -> list["Stage"]:
        return [Stage(as_in(version, self.whole)) for version in range(1, VERSION)]
