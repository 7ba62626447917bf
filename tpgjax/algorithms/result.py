"""What a run gives."""

from typing import Any, Generic, NamedTuple, cast

from tpgjax.algorithms.algorithm import InfoT, PolicyT, StateT


class Result(NamedTuple, Generic[StateT, InfoT, PolicyT]):
    """What `train` returns. Its types are those of the algorithm."""

    policy: PolicyT
    state: StateT
    history: InfoT  # the algorithm's diagnostics, each field as an array over the generations
    train_seconds: float  # all but compilation; in a batch, this run's share
    compile_seconds: float

    def __repr__(self) -> str:
        best, seconds = cast(Any, self.history).best, f"train_seconds={self.train_seconds:.3g}"
        return f"Result({self.policy!r}, generations={len(best)}, best={best[-1]:g}, {seconds})"
