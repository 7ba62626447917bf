"""A graph of teams, to and from its record in a policy file."""

import operator
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from envs_jax import Environment
from envs_jax.settings import LARGEST, check_number, look_up
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.policy import Policy
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.instructions import BUILT_IN, INSTRUCTION_SETS, Instruction
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.memory import MEMORIES
from tpgjax.programs.program import Machine, Program
from tpgjax.runs.files import blame
from tpgjax.runs.head_file import describe_head, read_head
from tpgjax.runs.policy_format import GraphRecord
from tpgjax.tables import roomy

_remove_introns = jax.jit(jax.vmap(remove_introns, (None, 0, None, None)), static_argnums=(2, 3))


def describe_graph(policy: Policy) -> dict[str, Any]:
    """Return the keys of a policy file that describe a graph and its head."""
    _, machine, graph, head = policy = policy.trimmed()
    teams = jax.device_get(graph.teams)
    names = {value: name for name, value in (INSTRUCTION_SETS | MEMORIES).items()}
    learners = _describe_learners(policy)
    return {
        **describe_head(head),
        "instructions": names.get(machine.arithmetic, [each.name for each in machine.arithmetic]),
        "registers": machine.registers,
        "lasting_registers": machine.lasting_registers,
        "memory": names.get(machine.memory, machine.memory),
        **_describe_scaling(policy, learners),
        "teams": [teams.members[i, : teams.size[i]].tolist() for i in range(graph.team_count)],
        "learners": learners,
    }


def _describe_scaling(policy: Policy, learners: list[dict[str, Any]]) -> dict[str, Any]:
    """List the inputs that are both scaled and read."""
    if policy.machine.scaling is None:
        return {}
    lines = (line for each in learners for line in each["program"] + each.get("action_program", []))
    read = {line.partition(" $")[2] for line in lines}
    pairs = zip(policy.env.input_names, np.asarray(policy.machine.scaling), strict=True)
    return {"scaling": {name: row for name, row in pairs if name in read and [*row] != [1, 0]}}


def _describe_learners(policy: Policy) -> list[dict[str, Any]]:
    env, machine, graph, head = policy
    bids, action, pointer, acts = graph.learners
    bids = _remove_introns(machine, bids, (0,), not machine.lasting_registers)
    if isinstance(head, ActionProgramHead):
        acts = _remove_introns(machine, acts, head.outputs(env.action_space), True)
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
    machine = _machine(record, instructions)
    graph = _graph(record, Assembler(machine, record.environment.inputs))
    return Policy(env, machine, graph, read_head(record, machine, graph, env.action_space, module))


def _machine(record: GraphRecord, own: Sequence[Instruction]) -> Machine:
    names, memory = record.instructions, record.memory
    if isinstance(names, list) and names:
        known = BUILT_IN | {each.name: each for each in own}
        with blame("pass your own instructions to load_policy, or as --instructions"):
            instructions = tuple(look_up("instruction", name, known) for name in names)
    else:
        instructions = look_up("instruction set", names, INSTRUCTION_SETS)
    chances = tuple(memory) if isinstance(memory, list) else look_up("memory", memory, MEMORIES)
    inputs = {name: i for i, name in enumerate(record.environment.inputs)}
    scaling = np.tile(np.array([1, 0], np.float32), (len(inputs), 1))
    for name, pair in record.scaling.items():
        numbers = [check_number("scaling", each, float, -LARGEST, LARGEST) for each in pair]
        scaling[look_up("input", name, inputs)] = numbers
    machine = Machine(
        instructions, record.registers, len(inputs), chances, record.lasting_registers
    )
    return machine.replace(scaling=jax.device_put(scaling)) if record.scaling else machine


def _graph(record: GraphRecord, assembler: Assembler) -> Graph:
    seats = roomy(max(map(len, record.teams)), 8)
    # Both kinds of program run in the same slots, so they get the same room.
    texts = [text or [] for each in record.learners for text in (each.program, each.action_program)]
    max_length = roomy(max(map(len, texts)), 32)

    def programs(texts: list[list[str]]) -> Program:
        rows = []
        for i, lines in enumerate(texts):
            with blame(f"learner {i}"):
                rows.append(assembler.read(lines, max_length))
        return jax.tree.map(lambda *arrays: np.stack(arrays), *rows)

    def column(values: Any) -> Array:
        return jax.device_put(np.array(values, np.int32))

    learners = Learner(
        programs([learner.program for learner in record.learners]),
        column([learner.action or 0 for learner in record.learners]),
        column([ATOMIC if learner.team is None else learner.team for learner in record.learners]),
        programs([learner.action_program or [] for learner in record.learners])
        if record.head not in ("atomic", "network")
        else None,
    )
    sizes = column([len(team) for team in record.teams])
    teams = Team(column([team + [0] * (seats - len(team)) for team in record.teams]), sizes, sizes)
    graph = Graph(learners, teams, column(len(record.learners)), column(len(sizes)))
    graph.refuse_cycles()
    return graph.trimmed()
