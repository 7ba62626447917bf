"""A run whose environment is not JAX code: ask and tell on the device, and play on the host."""

from typing import Any

import jax
import numpy as np
from jax import Array

from tpgjax.algorithms.tpg import TPG, Results, TPGState
from tpgjax.backend.tables import gather
from tpgjax.evaluation.simulator import Simulator
from tpgjax.training.batch import Batch


def _ask(algo: TPG, state: TPGState) -> tuple[Any, Any]:
    candidates = algo.ask(state)
    lineup, rows = algo.line_up(candidates)
    return (candidates, rows, lineup.actor.overflow), lineup


def _tell(algo: TPG, state: TPGState, asked: Any, returns: Array, steps: Array) -> tuple[Any, Any]:
    candidates, rows, overflow = asked
    state, info = algo.tell(state, Results(candidates, gather(returns, rows), steps, overflow))
    return state, (info, state.overflow)


def _play_off(algo: TPG, state: TPGState) -> tuple[None, Any]:
    return None, algo.play_off(state)


def _crown(algo: TPG, state: TPGState, returns: Array) -> tuple[None, Any]:
    return None, algo.champion(state, returns)


class HostBatch(Batch):
    """A batch of one run."""

    def __init__(self, algo: TPG, seed: int, simulator: Simulator) -> None:
        super().__init__([algo], [seed], 1)
        self._algo, self._simulator = algo, simulator

    def blank_info(self) -> Any:
        asked, _ = self._call(_ask, self._state)
        nothing = self._state.scores, np.zeros(1, np.float32)
        return self._call(_tell, self._state, asked, *nothing)[1][0]

    def champions(self) -> list[Any]:
        if self._algo.finalists == 1:
            return super().champions()
        returns, _ = self._play(
            self._call(_play_off, self._state)[1], self._algo.validation_episodes
        )
        return self._split(self._call(_crown, self._state, returns)[1])

    def _advance(self, due: np.ndarray) -> tuple[Any, Any]:
        asked, lineups = self._call(_ask, self._state)
        return self._call(_tell, self._state, asked, *self._play(lineups, self._algo.episodes))

    def _play(self, lineups: Any, episodes: int) -> tuple[np.ndarray, np.ndarray]:
        ((actor, teams, size, key),) = self._split(lineups)
        key = jax.device_put(key, jax.local_devices()[0])
        returns, steps = self._simulator.play(actor, teams[:size], key, episodes)
        return np.pad(returns, [(0, len(teams) - size), (0, 0)])[None], np.array(
            [steps], np.float32
        )
