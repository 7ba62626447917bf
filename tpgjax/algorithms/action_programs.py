"""TPG whose leaves carry a second program, which computes the action."""

from typing import Any

from tpgjax.algorithms.tpg import TPG
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.head import Head
from tpgjax.programs.program import MAX_REGISTERS


class TPGActionPrograms(TPG):
    """TPG whose winning learner computes the action. Actions are discrete, real or mixed."""

    name = "tpg-action-programs"

    def _defaults(self) -> dict[str, Any]:
        usual, wanted = self.settings()["registers"].default, self._outputs + 2
        return super()._defaults() | {"registers": min(max(usual, wanted), MAX_REGISTERS)}

    @property
    def head(self) -> Head:
        return ActionProgramHead()

    @property
    def _outputs(self) -> int:
        return self.head.min_registers(self.env.action_space)
