"""TPG whose actions come from its memory, through a fixed linear head (thesis section 4.3)."""

from typing import Any, ClassVar

from envs_jax import setting
from tpgjax.algorithms.tpg import TPG
from tpgjax.heads import actions
from tpgjax.heads.network import NetworkHead
from tpgjax.programs.program import MAX_REGISTERS


class TPGMemory(TPG):
    """TPG that acts through what it writes to memory. Actions are discrete, real or mixed."""

    name = "tpg-memory"
    presets: ClassVar = {"paper": TPG.presets["paper"] | {"generations": 100, "episodes": 5}}
    continuous_presets: ClassVar = {"paper": {"generations": 50}}

    params: Any = None  # of the head, in place of the fixed ones

    memory: str | tuple[float, ...] = TPG.with_default("memory", "wright")
    noise: float = setting(0.1, "Standard deviation of a real action, on the scale of ±1.", 0)

    def _defaults(self) -> dict[str, Any]:
        usual, outputs = self.settings()["registers"].default, actions.width(self.env.action_space)
        return super()._defaults() | {"registers": min(max(usual, outputs), MAX_REGISTERS)}

    @property
    def head(self) -> NetworkHead:
        head = NetworkHead.on_memory(self._unscaled, self.env.action_space, self.noise)
        return head if self.params is None else head.replace(params=self.params)
