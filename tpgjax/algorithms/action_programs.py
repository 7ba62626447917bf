"""TPG whose leaves carry a second program, which computes the action."""

from envs_jax import Space
from envs_jax.settings import check_number
from tpgjax.algorithms.tpg import TPG
from tpgjax.heads import actions
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.programs.program import MOST_REGISTERS


class TPGActionPrograms(TPG):
    """TPG whose winning learner computes the action. Actions are discrete, real or mixed."""

    name = "tpg-action-programs"

    def _check_actions(self, space: Space) -> None:
        name = "registers, with one for each output,"
        check_number(name, self.registers, int, actions.width(space), MOST_REGISTERS)

    @property
    def head(self) -> ActionProgramHead:
        return ActionProgramHead()
