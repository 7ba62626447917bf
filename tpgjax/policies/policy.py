"""A trained policy."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from jax import Array

from envs_jax import Classification, Environment, InputError
from envs_jax.adapters.absent import Absent
from envs_jax.settings import brief
from tpgjax.graphs.graph import Graph
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.head import Head
from tpgjax.policies.agent import Agent
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.programs.program import Machine

_NUMBERED = re.compile(r"x(\d+(_\d+)*(_is_-?\d+)?|_is_-?\d+)")  # as a space without names gives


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


def check_inputs(inputs: Sequence[str], env: Environment, exactly: bool = False) -> None:
    """Refuse an environment whose inputs are not a policy's. Mere numbers agree with any names."""
    ours, theirs = list(inputs), list(env.input_names)
    is_numbered = [all(map(_NUMBERED.fullmatch, names)) for names in (ours, theirs)]
    is_as_long = len(ours) == len(theirs)
    if ours == theirs or (is_as_long and sum(is_numbered) == 1 and not exactly):
        return
    message = f"this policy takes the inputs {ours!s:.200}, but {env.name} gives {theirs!s:.200}"
    if sorted(ours) == sorted(theirs):
        raise InputError(f"{message}; put them in the policy's order")
    raise InputError(message + "; if they mean the same, give it these input_names" * is_as_long)


def check_fit(trained: Environment, env: Environment) -> None:
    """Refuse an environment in which a policy that was trained in another would be wrong."""
    if isinstance(env, Absent):
        raise InputError(env.reason)
    has_samples = Classification.name in (trained.name, env.name)
    if has_samples and env.name != trained.name:
        raise InputError(
            f"this policy is for the environment {trained.name!r:.100}, not {env.name!r}"
        )
    check_inputs(trained.input_names, env, exactly=has_samples)
    pairs: list[tuple[Any, Any]] = [(trained.action_space, env.action_space)]
    if trained.action_names and env.action_names:
        pairs.append((list(trained.action_names), list(env.action_names)))
    if not has_samples:
        pairs.append((_numbering(trained), _numbering(env)))
    for ours, theirs in pairs:
        if ours != theirs:
            raise InputError(
                f"this policy's actions are {ours!s:.200}, but {env.name} takes {theirs!s:.200}"
            )


def _numbering(env: Environment) -> str:
    """Say how a library takes the actions, if not just as they are."""
    if not env.action_starts:
        return "as they are"
    if env.labels and env.labels != tuple(range(len(env.labels))):
        return str(env.labels)
    starts = f"numbered from {env.action_starts}" if any(env.action_starts) else "as they are"
    return starts + ", and rounded" * bool(env.rounded_actions)
