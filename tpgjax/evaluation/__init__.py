"""Evaluators, which have a population play its episodes, and the scoring of one policy."""

from envs_jax import Environment
from tpgjax.evaluation.evaluator import Evaluator
from tpgjax.evaluation.in_batches import InBatches
from tpgjax.evaluation.in_jax import InJax
from tpgjax.evaluation.physics import is_costly
from tpgjax.evaluation.simulator import InSimulator


def evaluator_for(
    env: Environment, moments: bool = False, typical_size: int | None = None
) -> Evaluator:
    """Return the built-in evaluator for an environment, which plays every episode.

    It is `on_host` for a simulator outside JAX, and for one in JAX whose step is costly.

    Args:
        moments: Whether to gather those of the inputs, which slows down each step.
        typical_size: How many teams tend to play, if far fewer than all. It affects only speed.

    >>> import envs_jax
    >>> evaluator_for(envs_jax.make("cartpole")).on_host
    False
    """
    if env.on_host:
        return InSimulator(moments)
    return (InBatches if is_costly(env) else InJax)(moments, typical_size)
