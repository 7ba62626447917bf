"""A graph, its head and its machine, to and from their records in a policy file."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from envs_jax import Environment, InputError, Space
from envs_jax.settings import LARGEST, check_number, look_up
from tpgjax.backend.tables import next_power_of_two
from tpgjax.files.access import error_context
from tpgjax.files.policy_format import GraphRecord, LearnerRecord, MachineRecord
from tpgjax.graphs.breeding import LeafSpec
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.heads import actions
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.head import Head
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.policies.policy import Policy
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.instructions import BUILT_IN, INSTRUCTION_SETS, Instruction
from tpgjax.programs.memory import MEMORIES
from tpgjax.programs.program import Machine, Program


def built_in_heads(space: Space, module: nn.Module | None = None) -> dict[str, Head]:
    """Return the heads that a file may name, each ready to `read` its record."""
    network = NetworkHead(Linear(actions.width(space)) if module is None else module, None, 0.0)
    heads = AtomicHead(), ActionProgramHead(), ActionProgramHead(one_each=True), network
    return {head.name: head for head in heads}


def check_head_name(head: Head, space: Space) -> None:
    """A file holds only the name, so a user's head would load as the built-in one."""
    namesake = built_in_heads(space).get(head.name, head)
    if head.name == "features" or type(namesake) is not type(head):
        raise InputError(f"{head.name} is a built-in head; give yours another name")


def describe_graph(policy: Policy) -> dict[str, Any]:
    """Return the keys of a policy file that describe a graph and its head."""
    env, machine, graph, head = policy
    graph, assembler = jax.device_get(graph), Assembler(machine, env.input_names)
    check_head_name(head, env.action_space)

    def describe(i: int) -> dict[str, Any]:
        learner: Learner = jax.tree.map(operator.itemgetter(i), graph.learners)
        zeroed = not machine.lasting_registers
        keys: dict[str, Any] = {"program": assembler.write(learner.program, zeroed=zeroed)}
        if learner.pointer != ATOMIC:
            keys["team"] = int(learner.pointer)
        elif head.leaf_key:
            keys[head.leaf_key] = head.write_leaf(learner, assembler, env.action_space)
        return {key: keys[key] for key in LearnerRecord.model_fields if key in keys}

    learners, teams = [*map(describe, range(graph.learner_count))], graph.teams
    # A leaf that is no program may read any input.
    reads_all = graph.learners.action_program is not None and not head.runs_programs
    read = env.input_names if reads_all else inputs_read(learners)
    return {
        "head": head.name,
        **({head.record_key: record} if (record := head.write()) else {}),
        **describe_machine(machine, env.input_names, read),
        "teams": [teams.members[i, : teams.size[i]].tolist() for i in range(graph.team_count)],
        "learners": learners,
    }


def read_graph(
    record: GraphRecord, env: Environment, instructions: Sequence[Instruction], head: Head
) -> Policy:
    """Build a file's graph, for the head that it names."""
    _check_keys(record, head)
    space, machine = env.action_space, read_machine(record, env.input_names, instructions)
    assembler = Assembler(machine, env.input_names)
    # Bids and action programs run in the same slots, so they get the same capacity.
    max_length = next_power_of_two(record.longest_program, 32)
    graph = _read_teams_and_bids(record, assembler, max_length)
    graph.refuse_cycles()
    head = head.read(getattr(record, head.record_key), machine, graph.trimmed(), space)
    if head.leaf_key:
        spec = LeafSpec(machine, head.width(space), max_length=max_length)
        leaves = {}
        for i, learner in enumerate(record.learners):
            if learner.team is None:
                with error_context(f"learner {i}"):
                    leaves[i] = head.read_leaf(getattr(learner, head.leaf_key), assembler, spec)
        # Without cycles, some learner is atomic. The others get zeros.
        unused = jax.tree.map(np.zeros_like, leaves[min(leaves)])
        table = _stack([leaves.get(i, unused) for i in range(len(record.learners))])
        graph = graph._replace(learners=graph.learners._replace(action_program=table))
    return Policy(env, machine, graph.trimmed(), head)


def _check_keys(record: GraphRecord, head: Head) -> None:
    """Refuse the keys of other kinds of head."""
    for key in {"network", "parameters"} - {head.record_key}:
        if getattr(record, key) is not None:
            raise InputError(f"the key {key!r} does not belong with the head {head.name!r}")
    for i, learner in enumerate(record.learners):
        keys = {key for key, value in learner if value is not None} - {"program"}
        if keys not in ({"team"}, {head.leaf_key} - {None}):
            other = head.leaf_key or "nothing else"
            raise InputError(f"with this head, learner {i} needs either team or {other}")


def _read_teams_and_bids(record: GraphRecord, assembler: Assembler, max_length: int) -> Graph:
    def column(values: Any) -> Any:
        return np.array(values, np.int32)

    bids = {f"learner {i}": learner.program for i, learner in enumerate(record.learners)}
    learners = Learner(
        read_programs(assembler, bids, max_length),
        column([learner.action or 0 for learner in record.learners]),
        column([ATOMIC if learner.team is None else learner.team for learner in record.learners]),
    )
    sizes = column([len(team) for team in record.teams])
    capacity = next_power_of_two(int(sizes.max()), 8)
    members = column([team + [0] * (capacity - len(team)) for team in record.teams])
    return Graph(learners, Team(members, sizes, sizes), column(len(bids)), column(len(sizes)))


def inputs_read(records: Any) -> set[str]:
    """Return the names of the inputs that the programs anywhere in some records read."""
    return {line.partition(" $")[2] for line in jax.tree.leaves(records) if isinstance(line, str)}


def describe_machine(
    machine: Machine, inputs: Sequence[str], read: Collection[str]
) -> dict[str, Any]:
    """Return a machine's keys, with the scaling of those inputs that are `read`."""
    names = {value: name for name, value in (INSTRUCTION_SETS | MEMORIES).items()}
    rows = () if machine.scaling is None else zip(inputs, np.asarray(machine.scaling), strict=True)
    scaling = {name: row for name, row in rows if name in read and [*row] != [1, 0]}
    return {
        "instructions": names.get(machine.arithmetic, [each.name for each in machine.arithmetic]),
        "registers": machine.registers,
        "lasting_registers": machine.lasting_registers,
        "memory": names.get(machine.memory, machine.memory),
    } | ({"scaling": scaling} if scaling else {})


def read_machine(
    record: MachineRecord, inputs: Sequence[str], own: Sequence[Instruction]
) -> Machine:
    names, memory = record.instructions, record.memory
    if isinstance(names, list) and names:
        known = BUILT_IN | {each.name: each for each in own}
        with error_context("pass your own instructions to load_policy, or as --instructions"):
            instructions = tuple(look_up("instruction", name, known) for name in names)
    else:
        instructions = look_up("instruction set", names, INSTRUCTION_SETS)
    probabilities = (
        tuple(memory) if isinstance(memory, list) else look_up("memory", memory, MEMORIES)
    )
    machine = Machine(
        instructions, record.registers, len(inputs), probabilities, record.lasting_registers
    )
    pairs = dict.fromkeys(inputs, (1.0, 0.0))
    for name in record.scaling:
        look_up("input", name, pairs)
    scaling = read_scaling((pairs | record.scaling).values())
    return machine.replace(scaling=scaling) if record.scaling else machine


def read_scaling(pairs: Iterable[Sequence[float]]) -> Array:
    rows = [[check_number("scaling", x, float, -LARGEST, LARGEST) for x in pair] for pair in pairs]
    return jax.device_put(np.array(rows, np.float32))


def read_programs(assembler: Assembler, lines: Mapping[str, list[str]], max_length: int) -> Program:
    """Return a table of programs. Each one's key is what an error calls it."""
    rows = []
    for name, own in lines.items():
        with error_context(name):
            rows.append(assembler.read(own, max_length))
    return _stack(rows)


def _stack(rows: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *rows)
