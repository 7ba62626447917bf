"""A budget of steps, and what the parts of a run can cost.

Episodes lengthen as policies improve, so only their time limit says what is sure to fit.
"""

from typing import TYPE_CHECKING, NamedTuple

from envs_jax import InputError
from tpgjax.evaluation.ranges import max_measuring_steps

if TYPE_CHECKING:
    from tpgjax.algorithms.algorithm import Algorithm

# Shares of the budget
OVERRUN = 0.04  # by which a run may pass it
MEASURING = 0.05
PLAY_OFF = 0.1


class Costs(NamedTuple):
    """The most episodes that an algorithm plays."""

    step: int = 0  # 0 if that is not known
    final: int = 0  # in `final_policy`
    least: int | None = None  # If it keeps within an `allowance`: the fewest that a step needs.


def reserve(algo: "Algorithm") -> float:
    """Return the steps that are kept back for `final_policy`."""
    costs = algo.costs
    steps = costs.final * algo.env.max_steps
    return steps if costs.least is None else min(steps, PLAY_OFF * algo.steps)


def least_steps(algo: "Algorithm") -> int:
    """Return the steps that must be left for another generation to start."""
    return (algo.costs.least or algo.costs.step) * algo.env.max_steps


def check_budget(algo: "Algorithm", whole: int = 0) -> None:
    """Refuse a budget that even one generation could pass. A stage has a part of the `whole`."""
    if not algo.steps:
        return
    need = least_steps(algo) + reserve(algo)
    if earlier := algo.earlier_stage():
        check_budget(earlier, algo.steps)
        need += (1 + OVERRUN) * earlier.steps
    if algo.measures_inputs:
        need += max_measuring_steps(algo.env, int(MEASURING * algo.steps))
    if need > (1 + OVERRUN) * algo.steps:
        sizes = {name: None for names in algo.budget_shares for name in names}
        fixes = [name for name in sizes if name in algo.settings() and getattr(algo, name) > 1]
        raise InputError(
            f"steps = {whole or algo.steps:,} is too few: in episodes of {algo.env.max_steps:,} "
            f"steps, a run of one generation could pass it {need / algo.steps:.2f} times over. "
            f"Raise steps, or lower {' or '.join([*fixes, 'env.max_steps'])}"
        )
