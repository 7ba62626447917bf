"""TPG whose leaves carry a second program, which computes the action."""

from typing import Any

from envs_jax import Space
from envs_jax.settings import check_number
from tpgjax.algorithms.tpg import TPG
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.actor import Head
from tpgjax.programs.program import MAX_REGISTERS


class TPGActionPrograms(TPG):
    """TPG whose winning learner computes the action. Actions are discrete, real or mixed."""

    name = "tpg-action-programs"

    def _defaults(self) -> dict[str, Any]:
        usual, wanted = self.settings()["registers"].default, self._outputs + 2
        return super()._defaults() | {"registers": min(max(usual, wanted), MAX_REGISTERS)}

    def _check_actions(self, space: Space) -> None:
        name = "registers, with one for each output,"
        check_number(name, self.registers, int, self._outputs, MAX_REGISTERS)

    @property
    def head(self) -> Head:
        return ActionProgramHead()

    @property
    def _outputs(self) -> int:
        head, space = self.head, self.env.action_space
        return len(head.outputs(space)) if isinstance(head, ActionProgramHead) else 1
