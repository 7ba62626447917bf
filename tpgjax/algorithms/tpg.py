"""Tangled Program Graphs (Wright 2020), as one recipe for each way of making an action."""

from typing import Any, ClassVar, final

from envs_jax import setting
from tpgjax.algorithms.evolution import Evolution
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import NetworkHead


@final
class TPG(Evolution):
    """Tangled Program Graphs: teams of bidding programs, which evolve into graphs of teams.

    >>> import envs_jax
    >>> algo = TPG(envs_jax.make("cartpole"), roots=100)
    >>> TPG.preset("paper", algo.env).episodes
    25
    """

    name = "tpg"

    def default_head(self) -> AtomicHead:
        return AtomicHead()


@final
class TPGActionPrograms(Evolution):
    """TPG whose winning learner computes the action. Actions are discrete, real or mixed."""

    name = "tpg-action-programs"

    def default_head(self) -> ActionProgramHead:
        return ActionProgramHead()


@final
class TPGMemory(Evolution):
    """TPG that acts through what it writes to memory. Actions are discrete, real or mixed.

    The head is linear and fixed (thesis section 4.3).
    """

    name = "tpg-memory"
    presets: ClassVar = {"paper": Evolution.presets["paper"] | {"generations": 100, "episodes": 5}}
    continuous_presets: ClassVar = {"paper": {"generations": 50}}

    params: Any = None  # of the head, in place of the fixed ones

    memory: str | tuple[float, ...] = Evolution.with_default("memory", "wright")
    noise: float = setting(0.1, "Standard deviation of a real action, on the scale of ±1.", 0)

    def default_head(self) -> NetworkHead:
        head = NetworkHead.on_memory(self._unscaled_machine, self.env.action_space, self.noise)
        return head if self.params is None else head.replace(params=self.params)
