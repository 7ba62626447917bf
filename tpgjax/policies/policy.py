"""A trained policy."""

from collections.abc import Sequence
from typing import NamedTuple

from jax import Array

from envs_jax import Environment, InputError, Space
from envs_jax.settings import brief
from tpgjax.graphs.graph import Graph
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.head import Head
from tpgjax.policies.agent import Agent
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.programs.program import Machine


class Policy(NamedTuple):
    """One root's graph, perhaps padded, its head, and the environment of its training. A pytree."""

    env: Environment
    machine: Machine
    graph: Graph
    head: Head

    def __repr__(self) -> str:
        teams, learners = brief(self.graph.team_count), brief(self.graph.learner_count)
        return (
            f"Policy({self.env!r}, {type(self.head).__name__}, teams={teams}, learners={learners})"
        )

    @property
    def root(self) -> Array:
        """The youngest team, since pointers lead to older ones."""
        return self.graph.team_count - 1

    def actor(self) -> GraphActor:
        """Return the policy lowered, ready to act on batches."""
        return self.head.actor(self.machine, self.graph, self.env.action_space)

    def agent(self, seed: int = 0) -> Agent:
        """Return a stateful callable from an observation to an action, with NumPy in and out."""
        return Agent(self, seed)

    def check(self) -> None:
        """Refuse a graph that could have a cycle."""
        self.graph.refuse_cycles()

    def trimmed(self) -> "Policy":
        """Return the policy, which must not be traced, with little padding."""
        return self._replace(graph=self.graph.trimmed())


AnyPolicy = Policy | FeaturePolicy


def check_policy(policy: AnyPolicy) -> None:
    """Refuse what is no policy, or a broken one."""
    if not hasattr(type(policy), "actor"):
        raise InputError(f"expected a policy, such as result.policy, not a {type(policy).__name__}")
    policy.check()


def check_graph(policy: Policy, purpose: str) -> None:
    """Refuse any other kind of policy."""
    check_policy(policy)
    if not isinstance(policy, Policy):
        raise InputError(f"a feature agent has no graph to {purpose}")


def check_inputs(inputs: Sequence[str], env: Environment) -> None:
    """Refuse an environment whose inputs are not those of a policy."""
    if tuple(env.input_names) != tuple(inputs):
        raise InputError(
            f"this policy takes the inputs {list(inputs)!s:.200}, "
            f"but {env.name} gives {list(env.input_names)!s:.200}"
        )


def check_fit(name: str, inputs: Sequence[str], space: Space, env: Environment) -> None:
    """Refuse an environment other than the one that a policy was made for."""
    if env.name != name:
        raise InputError(f"this policy is for the environment {name!r:.100}, not {env.name!r}")
    check_inputs(inputs, env)
    if env.action_space != space:
        raise InputError(
            f"this policy's actions are {space!s:.200}, but {name} takes {env.action_space}"
        )
