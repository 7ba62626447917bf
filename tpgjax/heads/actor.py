"""A head turns a graph into an actor, which is what the rollouts and the agent run."""

from typing import Any, Protocol

from flax.struct import PyTreeNode
from jax import Array, lax

from envs_jax import Space
from tpgjax.backend.loops import batch_max, in_lock_step
from tpgjax.graphs.branching_walk import BranchingWalk
from tpgjax.graphs.layout import BidLayout
from tpgjax.graphs.lock_step_walk import LockStepWalk
from tpgjax.graphs.lowered import LoweredGraph

Workspace = BranchingWalk | LockStepWalk


class Actor(Protocol):
    """A pytree that acts for some individuals, in many episodes (*lanes*) at once."""

    @property
    def space(self) -> Space: ...

    @property
    def inputs(self) -> int: ...

    def start(self, lanes: int, reuse: Any = None) -> Any:
        """Return the carry at the start of an episode. A `reuse` carry lends its space."""

    def act(
        self, who: Array, carry: Any, words: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        """Return individual `who`'s action, with the lanes on its last axis, and the next carry.

        Each lane may have its own `who`. In lock step, the action counts where it is not `busy`.

        Args:
            words: uint32[lanes], random, for this step of each episode.
            obs: float32[inputs, lanes].
            active: bool[lanes]. The actions of the other lanes are not used.
        """

    def busy(self, carry: Any) -> Array:
        """In lock step, mark the lanes that need another `act` on the same observation."""

    def restart(self, carry: Any, lanes: Array) -> Any:
        """Begin a new episode in the marked lanes."""


def decide(
    actor: Actor, who: Array, carry: Any, words: Array, obs: Array, active: Array
) -> tuple[Any, Any]:
    """`actor.act`, repeated until no lane is busy."""
    result = actor.act(who, carry, words, obs, active)
    if not in_lock_step():
        return result
    return lax.while_loop(
        lambda result: batch_max(actor.busy(result[1]).any()),
        lambda result: actor.act(who, result[1], words, obs, actor.busy(result[1])),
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
        """Whether lowering ran out of room, so that the actions must not be trusted."""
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
        """Where the walk notes its bids, if the head reads them."""
        return None

    def act(
        self, who: Array, carry: Any, words: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        action, workspace = self.choose(who, carry.observe(obs, words), words, active)
        return action, unloaded(workspace)

    def choose(
        self, who: Array, workspace: Workspace, words: Array, active: Array
    ) -> tuple[Any, Workspace]:
        """`act`, in a workspace that has the observation."""
        return workspace.walk(self.graph, who, active)[:2]


def unloaded(workspace: Workspace) -> Workspace:
    """Let go of the inputs, which a loop would copy from step to step."""
    return workspace._replace(scratch=workspace.scratch._replace(inputs=None))
