"""A trained policy."""

from typing import NamedTuple

from jax import Array

from envs_jax import Environment, InputError
from tpgjax.graphs.graph import Graph
from tpgjax.heads.agent import Agent
from tpgjax.heads.atomic import AtomicActor
from tpgjax.programs.program import Machine


class Policy(NamedTuple):
    """One root's graph, perhaps padded, and the environment that it was trained in. A pytree."""

    env: Environment
    machine: Machine
    graph: Graph

    @property
    def root(self) -> Array:
        """The youngest team, since pointers lead to older ones."""
        return self.graph.team_count - 1

    def actor(self) -> AtomicActor:
        """Return the policy lowered, ready to act on batches."""
        return AtomicActor.of(self.machine, self.graph)

    def agent(self, seed: int = 0) -> Agent:
        """Return a stateful callable from an observation to an action, with NumPy in and out."""
        self.graph.refuse_cycles()
        return Agent(self.actor(), self.root, self.machine.inputs, seed)


def check_fit(name: str, inputs: tuple[str, ...], actions: int, env: Environment) -> None:
    """Refuse an environment other than the one that a policy was made for."""
    if env.name != name:
        raise InputError(f"this policy is for the environment {name!r:.100}, not {env.name!r}")
    if tuple(env.input_names) != tuple(inputs):
        raise InputError(
            f"this policy takes the inputs {list(inputs)!s:.200}, "
            f"but {name} gives {list(env.input_names)!s:.200}"
        )
    if env.action_space.n != actions:
        raise InputError(
            f"this policy has {actions} actions, but {name} takes {env.action_space.n}"
        )
