"""The first teams, and the children of each generation (thesis section 2.4.3)."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax.struct import PyTreeNode, field
from jax import Array, lax

from envs_jax import Discrete, Space
from tpgjax.backend.loops import fill_rows, map_rows
from tpgjax.backend.random import randint, random_bits
from tpgjax.backend.tables import positions, take
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.graphs.mutation import Mutant, TeamRules, add_learners, mutate_team
from tpgjax.programs.mutation import ProgramRules, mutate_program, random_program
from tpgjax.programs.program import Machine

_LEAF_STREAM = 2**16  # folded into a learner's key; a program's mutation folds in small numbers


class LeafSpec(NamedTuple):
    """What a head may need to know to make a leaf, or to mutate one."""

    machine: Machine
    outputs: int  # that make an action
    rules: ProgramRules = ProgramRules()
    max_length: int = 32  # of a program

    @property
    def inputs(self) -> int:
        return self.machine.inputs


class LeafMaker(Protocol):
    """The part of `tpgjax.Head` that breeding uses."""

    @property
    def runs_programs(self) -> bool: ...

    def width(self, space: Space) -> int: ...

    def make_leaf(self, key: Array, spec: LeafSpec) -> Any: ...

    def mutate_leaf(self, key: Array, leaf: Any, spec: LeafSpec) -> Any: ...


class Breeder(PyTreeNode):
    """All that is needed to make learners and teams."""

    machine: Machine
    head: LeafMaker
    space: Space = field(pytree_node=False)
    program_rules: ProgramRules
    team_rules: TeamRules
    max_length: int = field(pytree_node=False)
    max_team_size: int = field(pytree_node=False)

    @property
    def actions(self) -> int:
        """The number of atomic actions."""
        return self.space.n if isinstance(self.space, Discrete) else 1

    @property
    def leaf_spec(self) -> LeafSpec:
        outputs = self.head.width(self.space)
        return LeafSpec(self.machine, outputs, self.program_rules, self.max_length)

    def first_graph(
        self, key: Array, teams: Array, learner_capacity: int, team_capacity: int
    ) -> Graph:
        """Make teams of two new atomic learners each, then fill each team up to its limit."""
        program_key, action_key, team_key = jax.random.split(key, 3)
        first_size = min(2, self.max_team_size)

        def make_learner(i: Array) -> Learner:
            own_key, min_length = jax.random.fold_in(action_key, i), self.program_rules.min_length
            bid_key = jax.random.fold_in(program_key, i)
            bids = random_program(bid_key, self.machine, min_length, self.max_length)
            return Learner(
                bids if self._has_bids else bids._replace(length=jnp.int32(0)),
                randint(random_bits(own_key), self.actions),
                jnp.int32(ATOMIC),
                self.head.make_leaf(own_key, self.leaf_spec),
            )

        def make_team(i: Array) -> Team:
            draws = random_bits(jax.random.fold_in(team_key, i), self.max_team_size + 1)
            places = jnp.arange(self.max_team_size, dtype=jnp.int32)
            limit = first_size + randint(draws[-1], self.max_team_size - 1)
            members = jnp.where(places < first_size, first_size * jnp.int32(i) + places, 0)
            return add_learners(
                draws, Team(members, jnp.int32(first_size), limit), limit, first_size * teams
            )

        learners = map_rows(make_learner, first_size * teams, learner_capacity)
        return Graph(learners, map_rows(make_team, teams, team_capacity), first_size * teams, teams)

    @property
    def _has_bids(self) -> bool:
        """A lone learner with an action program has no use for a bid."""
        return self.max_team_size > 1 or not self.head.runs_programs

    def replenish(
        self, key: Array, graph: Graph, parents: Array, count: Array, roots: int
    ) -> Graph:
        """Add children of the first `count` of `parents` until there are `roots` roots.

        A child's new pointers can cost other teams their place as roots, so this takes some rounds.
        It stops early if a pool overflows.
        """

        def missing(graph: Graph) -> Array:
            return jnp.where(graph.overflow, 0, roots - graph.roots().sum(dtype=jnp.int32))

        def add_round(carry: tuple[Array, Graph, Array]) -> tuple[Array, Graph, Array]:
            key, graph, child_count = carry
            key, parent_key, team_key, program_key = jax.random.split(key, 4)

            def make_child(i: Array) -> Mutant:
                choice = randint(random_bits(jax.random.fold_in(parent_key, i)), count)
                parent = take(graph.teams, take(parents, choice))
                key = jax.random.fold_in(team_key, i)
                return mutate_team(key, parent, graph, self.actions, self.team_rules)

            mutants = map_rows(make_child, child_count, roots)
            graph = self._add_children(program_key, graph, mutants, child_count)
            return key, graph, missing(graph)

        return lax.while_loop(lambda c: c[2] > 0, add_round, (key, graph, missing(graph)))[1]

    def _add_children(self, key: Array, graph: Graph, mutants: Mutant, count: Array) -> Graph:
        """Append the mutant teams, and a copy with mutated programs of each learner they mark."""
        copied, members = mutants.copied.ravel(), mutants.team.members.ravel()
        by_place = members, mutants.action.ravel(), mutants.pointer.ravel()
        copied_places = positions(copied)

        def make_copy(learners: Learner, i: Array) -> Learner:
            place = take(copied_places, i - jnp.uint32(graph.learner_count))
            original, action, pointer = take(by_place, place)
            bids, leaf = take((learners.program, learners.action_program), original)
            key_i, rules = jax.random.fold_in(key, i), self.program_rules
            bids = mutate_program(key_i, self.machine, bids, rules) if self._has_bids else bids
            if leaf is not None:
                leaf = self.head.mutate_leaf(
                    jax.random.fold_in(key_i, _LEAF_STREAM), leaf, self.leaf_spec
                )
            return Learner(bids, action, pointer, leaf)

        # Each copy takes the next free row of the pool.
        ends = graph.learner_count + jnp.cumsum(copied, dtype=jnp.int32)
        members = jnp.where(copied, ends - 1, members).reshape(mutants.copied.shape)
        children = mutants.team._replace(members=members)
        rows = graph.team_count + jnp.arange(len(members))
        return Graph(
            fill_rows(make_copy, graph.learners, graph.learner_count, ends[-1]),
            jax.tree.map(
                lambda old, new: old.at[rows].set(new, mode="drop"), graph.teams, children
            ),
            ends[-1],
            graph.team_count + count,
        )
