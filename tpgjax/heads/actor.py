"""A head turns a graph into an actor, which is what the rollouts and the agent run."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from flax.struct import PyTreeNode
from jax import Array, lax

from envs_jax import Space
from tpgjax.backend.loops import batch_max, in_lock_step
from tpgjax.backend.tables import gather
from tpgjax.graphs.branching_walk import BranchingWalk
from tpgjax.graphs.layout import BidLayout
from tpgjax.graphs.lock_step_walk import LockStepWalk
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.tape import Tape

Workspace = BranchingWalk | LockStepWalk


class Actor(Protocol):
    """A pytree that acts for some individuals, in many episodes (*lanes*) at once."""

    @property
    def space(self) -> Space: ...

    @property
    def inputs(self) -> int: ...

    def start(self, lanes: int, reuse: Any = None) -> Any:
        """Return the carry at the start of an episode. It may `reuse` an old one's arrays."""

    def act(
        self, root: Array, carry: Any, bits: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        """Return the action of `root`, with the lanes on its last axis, and the next carry.

        Each lane may have its own `root`. In lock step, the action counts where it is not `busy`.

        Args:
            bits: uint32[lanes]: random bits for this step of each episode.
            obs: float32[inputs, lanes].
            active: bool[lanes]. The actions of the other lanes are not used.
        """

    def busy(self, carry: Any) -> Array:
        """In lock step, mark the lanes that need another `act` on the same observation."""

    def restart(self, carry: Any, lanes: Array) -> Any:
        """Begin a new episode in the marked lanes."""


def decide(
    actor: Actor, root: Array, carry: Any, bits: Array, obs: Array, active: Array
) -> tuple[Any, Any]:
    """`actor.act`, repeated until no lane is busy."""
    result = actor.act(root, carry, bits, obs, active)
    if not in_lock_step():
        return result
    return lax.while_loop(
        lambda result: batch_max(actor.busy(result[1]).any()),
        lambda result: actor.act(root, result[1], bits, obs, actor.busy(result[1])),
        result,
    )


class GraphActor(PyTreeNode):
    """An actor whose individuals are the teams of a graph, and whose actions are its leaves."""

    graph: LoweredGraph
    space: Space

    @property
    def inputs(self) -> int:
        return self.graph.tape.machine.inputs

    @property
    def overflow(self) -> Array:
        """Whether lowering ran out of capacity, so that the actions must not be trusted."""
        return self.graph.tape.overflow

    def start(self, lanes: int, reuse: Any = None) -> Any:
        if in_lock_step():
            return LockStepWalk.start(self.graph, lanes, self.layout)
        return BranchingWalk.start(self.graph, lanes, reuse)

    def busy(self, carry: Any) -> Array:
        return carry.busy

    def restart(self, carry: Any, lanes: Array) -> Any:
        return carry.restart(lanes)

    @property
    def layout(self) -> BidLayout | None:
        """Where the walk records its bids, if the head reads them."""
        return None

    def act(
        self, root: Array, carry: Any, bits: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        action, workspace = self.choose(root, carry.observe(obs, bits), bits, active)
        return action, drop_inputs(workspace)

    def choose(
        self, root: Array, workspace: Workspace, bits: Array, active: Array
    ) -> tuple[Any, Workspace]:
        """`act`, in a workspace that has the observation."""
        return workspace.walk(self.graph, root, active)[:2]


def drop_inputs(workspace: Workspace) -> Workspace:
    """Drop the inputs, which a loop would otherwise copy from step to step."""
    return workspace._replace(scratch=workspace.scratch._replace(inputs=None))


def full_precision() -> AbstractContextManager[Any]:
    """Return a context whose matrix products keep all of float32. A GPU would round to TF32."""
    return jax.default_matmul_precision("highest")


def programs_with(tape: Tape, trait: Callable[[Instruction], bool]) -> Array:
    """Mark the programs in which an instruction with that trait is no intron."""
    nodes = tape.nodes[jnp.arange(len(tape.nodes.words))]
    entries = tape.entries[jnp.arange(len(tape.entries.words))]
    marked = tape.machine.lookup(nodes.op, trait)
    before = jnp.cumulative_sum(jnp.int32(marked), include_initial=True)
    return gather(before, entries.stop) > gather(before, entries.start)
