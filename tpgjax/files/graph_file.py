"""A graph of teams, to and from its record in a policy file."""

import operator
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from envs_jax import Environment
from tpgjax.backend.tables import next_power_of_two
from tpgjax.files.head_file import describe_head, read_head
from tpgjax.files.machine_file import describe_machine, read_machine, read_programs, without_introns
from tpgjax.files.policy_format import GraphRecord
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.policies.policy import Policy
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Program


def describe_graph(policy: Policy) -> dict[str, Any]:
    """Return the keys of a policy file that describe a graph and its head."""
    _, machine, graph, head = policy = policy.trimmed()
    teams = jax.device_get(graph.teams)
    learners = _describe_learners(policy)
    lines = (line for each in learners for line in each["program"] + each.get("action_program", []))
    return {
        **describe_head(head),
        **describe_machine(machine, policy.env.input_names, lines),
        "teams": [teams.members[i, : teams.size[i]].tolist() for i in range(graph.team_count)],
        "learners": learners,
    }


def _describe_learners(policy: Policy) -> list[dict[str, Any]]:
    env, machine, graph, head = policy
    bids, action, pointer, acts = graph.learners
    bids = without_introns(machine, bids, (0,), not machine.lasting_registers)
    if isinstance(head, ActionProgramHead):
        acts = without_introns(machine, acts, head.outputs(env.action_space), True)
    learners = jax.device_get(Learner(bids, action, pointer, acts))
    assembler = Assembler(machine, env.input_names)

    def describe(i: int) -> dict[str, Any]:
        learner: Learner = jax.tree.map(operator.itemgetter(i), learners)
        program = {"program": assembler.write(learner.program)}
        if learner.pointer != ATOMIC:
            return {"team": int(learner.pointer), **program}
        if isinstance(head, AtomicHead):
            return {"action": int(learner.action), **program}
        if isinstance(head, ActionProgramHead) and learner.action_program:
            return {**program, "action_program": assembler.write(learner.action_program)}
        return program

    return [describe(i) for i in range(graph.learner_count)]


def read_graph(
    record: GraphRecord,
    env: Environment,
    instructions: Sequence[Instruction],
    module: nn.Module | None,
) -> Policy:
    """Build a file's graph and its head."""
    machine = read_machine(record, record.environment.inputs, instructions)
    graph = _graph(record, Assembler(machine, record.environment.inputs))
    return Policy(env, machine, graph, read_head(record, machine, graph, env.action_space, module))


def _graph(record: GraphRecord, assembler: Assembler) -> Graph:
    seats = next_power_of_two(max(map(len, record.teams)), 8)
    # Both kinds of program run in the same slots, so they get the same room.
    max_length = next_power_of_two(record.longest_program, 32)

    def programs(key: str) -> Program:
        texts = {f"learner {i}": getattr(one, key) or [] for i, one in enumerate(record.learners)}
        return read_programs(assembler, texts, max_length)

    def column(values: Any) -> Array:
        return jax.device_put(np.array(values, np.int32))

    learners = Learner(
        programs("program"),
        column([learner.action or 0 for learner in record.learners]),
        column([ATOMIC if learner.team is None else learner.team for learner in record.learners]),
        None if record.head in ("atomic", "network") else programs("action_program"),
    )
    sizes = column([len(team) for team in record.teams])
    teams = Team(column([team + [0] * (seats - len(team)) for team in record.teams]), sizes, sizes)
    graph = Graph(learners, teams, column(len(record.learners)), column(len(sizes)))
    graph.refuse_cycles()
    return graph.trimmed()
