"""What a run gives."""

from typing import Any, Generic, NamedTuple, Self, cast

from tpgjax.algorithms.algorithm import Algorithm, InfoT, PolicyT, StateT
from tpgjax.evaluation.ranges import Ranges


class _Fields(NamedTuple, Generic[StateT, InfoT, PolicyT]):
    policy: PolicyT
    state: StateT
    history: InfoT  # the algorithm's diagnostics, each field as an array over the generations
    train_seconds: float  # all but compilation; in a batch, this run's share
    compile_seconds: float


class Result(_Fields[StateT, InfoT, PolicyT]):
    """What `train` returns: a named tuple, with some more attributes.

    Its types are those of the algorithm.
    """

    env_steps: int = 0  # all that were simulated: measuring, generations, validation and play-off
    ended_by: str = ""  # "generations", "steps", "seconds", "target" or "request"
    # What `train` needs to go on from the state
    algo: Algorithm | None = None
    ranges: Ranges | None = None

    def _replace(self, **changes: Any) -> Self:
        changed = super()._replace(**changes)
        vars(changed).update(vars(self))
        return changed

    def __repr__(self) -> str:
        best, seconds = cast(Any, self.history).best, f"train_seconds={self.train_seconds:.3g}"
        return f"Result({self.policy!r}, generations={len(best)}, best={best[-1]:g}, {seconds})"
