"""One run on its way: what it has spent, when its champion is validated, and when it ends.

But for the limit on seconds, all follows from the history, so a resumed run decides alike.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpgjax.algorithms import budget
from tpgjax.algorithms.algorithm import LIMITS, Algorithm
from tpgjax.evaluation.ranges import Ranges
from tpgjax.evaluation.scoring import default_test_episodes
from tpgjax.files.checkpoints import Entry, Place, Validation
from tpgjax.files.folder import BY_REQUEST
from tpgjax.files.stages import Stage

# Steps of training between two validations, for each step that the last one took
_SPACING, _SPACING_IN_BUDGET, _SPACING_NEAR_TARGET = 100, 50, 8
# The most that one validation may take of a budget
_SHARE, _SHARE_WITH_TARGET = 0.004, 0.05
_EPISODES_ON_HOST = 16  # of a validation that decides nothing
_MAX_ALLOWANCE = 2**30


@dataclasses.dataclass(eq=False)
class Run:
    """An algorithm and a seed, on their way through the algorithm's stages."""

    index: int
    stage: Stage
    seed: int
    history: list[Any] = dataclasses.field(default_factory=list)
    before: int = 0  # generations before this stage
    # of training, and of compilation
    seconds: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))
    place: Place | None = None  # from which it goes on
    state: Any = None  # from which it goes on, in place of a checkpoint
    ranges: Ranges | None = None
    first_steps: int = 0  # before this stage's first generation
    validations: list[Validation] = dataclasses.field(default_factory=list)
    stop: str = ""  # a reason to end that the history does not show
    # The steps of this stage's generations so far, after each of them
    totals: list[int] = dataclasses.field(default_factory=lambda: [0])

    @staticmethod
    def each(algos: Sequence[Algorithm], seeds: Sequence[int]) -> list["Run"]:
        stages = {key: Stage(algo) for key, algo in {id(algo): algo for algo in algos}.items()}
        return [Run(i, stages[id(algo)], seeds[i]) for i, algo in enumerate(algos)]

    @functools.cached_property
    def algo(self) -> Algorithm:
        """The algorithm of this stage, fitted to the inputs. Its limits stay on the host."""
        algo = self.stage.algo.fitted_to(self.ranges) if self.ranges else self.stage.algo
        allowance = np.int32(0) if algo.steps and algo.costs.least else None
        return algo._with(**LIMITS, allowance=allowance)

    @property
    def generations(self) -> int:
        """Those of this stage."""
        return len(self.totals) - 1

    @property
    def steps(self) -> int:
        """All that have been simulated so far."""
        return self.first_steps + self.totals[-1] + sum(each.steps for each in self.validations)

    @property
    def best_validated(self) -> float | None:
        return max((each.mean for each in self.validations), default=None)

    def note(self, info: Any) -> None:
        self.history.append(info)
        self.totals.append(self.totals[-1] + int(info.env_steps))

    def following(self, policy: Any, steps: int) -> "Run":
        """Return the run in its next stage, after this one has ended with so many steps in all."""
        stage, done = Stage(self.stage.whole.after(policy)), self.history
        stop = self.stop if self.stop == BY_REQUEST else ""
        return Run(
            self.index,
            stage,
            self.seed,
            done,
            len(done),
            self.seconds,
            first_steps=steps,
            stop=stop,
        )

    def entry(self) -> Entry:
        """Return what a checkpoint holds beside the state."""
        history = [[value.item() for value in info] for info in self.history[self.before :]]
        identity, ranges = self.stage.identity, self.ranges and np.array(self.ranges).tolist()
        return Entry(
            *(identity.name(self.seed), history, self.seconds.tolist(), self.seed, identity),
            *(ranges, self.stage.algo.limits, self.first_steps, self.steps, self.validations),
        )

    # When it ends

    @property
    def ended_by(self) -> str:
        """Why no generation follows; empty if one does. Each stage has at least one."""
        algo = self.stage.algo
        if not self.generations:
            return ""
        if self.validations and self.validations[-1].mean >= algo.target:
            return "target"
        if self.generations >= algo.iterations:
            return "generations"
        if algo.steps:
            least = budget.least_steps(algo) or np.diff(self.totals).max()
            if self._left <= 0 or least > self._left + budget.OVERRUN * algo.steps:
                return "steps"
        return self.stop

    @property
    def is_out_of_time(self) -> bool:
        """Whether the run ends nearer to its limit on seconds without another generation."""
        algo, spent = self.stage.algo, self.seconds[0]
        if not algo.seconds or not self.generations:
            return False
        each, costs = spent / (len(self.history)), algo.costs
        play_off = min(each * costs.final / (costs.step or 1), algo.seconds / 4)
        return bool(spent + each / 2 + play_off > algo.seconds)

    @property
    def progress(self) -> float:
        """The share of the run that is done, by the limit that is nearest."""
        whole, earlier = self.stage.whole, self.stage.algo is not self.stage.whole
        planned = whole.iterations + (self.stage.algo.iterations if earlier else self.before)
        limits = planned, whole.steps, whole.seconds
        spent = len(self.history), self.steps, self.seconds[0]
        return min(1, max(a / b for a, b in zip(spent, limits, strict=True) if b))

    @property
    def _left(self) -> float:
        """The steps that generations and validations may still take."""
        algo = self.stage.algo
        return algo.steps - budget.reserve(algo) - self.steps if algo.steps else math.inf

    def allowance(self, is_final: bool) -> int:
        """Return how many episodes the next generation, or the play-off, may play."""
        algo = self.stage.algo
        if is_final:
            steps = budget.reserve(algo) + max(self._left, 0)
        else:  # The overrun spares a run with short episodes many tiny generations at its end.
            steps = max(self._left, budget.least_steps(algo), budget.OVERRUN / 2 * algo.steps)
        return int(min(steps / algo.env.max_steps, _MAX_ALLOWANCE))

    # Validation

    def validation_episodes(self) -> int:
        """Return on how many episodes the champion is to be validated now, if at all."""
        algo, last = self.stage.algo, self.validations[-1] if self.validations else None
        if self.ended_by or self.generations == (last.generation if last else 0):
            return 0
        has_target, length = algo.target < math.inf, algo.env.max_steps
        episodes = default_test_episodes(algo.env)
        if algo.on_host and not has_target:
            episodes = min(episodes, _EPISODES_ON_HOST)
        if algo.steps:
            share = _SHARE_WITH_TARGET if has_target else _SHARE
            episodes = min(episodes, math.ceil(share * algo.steps / length))
        # An algorithm that explores scores less than its champion would.
        is_near = has_target and (algo.explores or self.history[-1].best >= algo.target)
        spacing = (
            _SPACING_NEAR_TARGET if is_near else _SPACING_IN_BUDGET if algo.steps else _SPACING
        )
        # A short run in JAX is spared the compilation.
        first = 0 if algo.limits or algo.on_host else episodes * length
        since = self.totals[-1] - self.totals[last.generation if last else 0]
        is_due = since >= spacing * (last.steps if last else first)
        return episodes if is_due and episodes * length <= self._left else 0
