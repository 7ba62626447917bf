"""Policies as JSON files that a person can read and edit."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

import envs_jax
from envs_jax import Environment
from envs_jax.settings import look_up
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.heads.policy import Policy, check_fit
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.instructions import CANONICAL, INSTRUCTION_SETS, STABLE, Instruction
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.program import Machine
from tpgjax.runs.files import blame, read_bytes, write_text
from tpgjax.runs.policy_format import MOST_MEGABYTES, VERSION, PolicyRecord

_NUMBERS = re.compile(r"\[\n[\d\s,]+\]")  # a team, which reads best on one line
_remove_introns = jax.jit(jax.vmap(remove_introns, (None, 0)))


def save_policy(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Write a policy without its padding and its introns. An older file is replaced."""
    env, machine, graph = policy.env, policy.machine, policy.graph.trimmed()
    graph.refuse_cycles()
    learners = graph.learners._replace(program=_remove_introns(machine, graph.learners.program))
    learners, teams = jax.device_get((learners, graph.teams))
    assembler = Assembler(machine, env.input_names)

    def describe(i: int) -> dict[str, Any]:
        program, action, pointer = jax.tree.map(lambda array: array[i], learners)
        edge = {"action": int(action)} if pointer == ATOMIC else {"team": int(pointer)}
        return edge | {"program": assembler.write(program)}

    set_names = {instructions: name for name, instructions in INSTRUCTION_SETS.items()}
    content = {
        "format": "tpgjax-policy",
        "version": VERSION,
        "environment": {
            "name": env.name,
            "inputs": list(env.input_names),
            "actions": env.action_space.n,
            "settings": env.values(),
        },
        "head": "atomic",
        "instructions": set_names.get(machine.instructions, [i.name for i in machine.instructions]),
        "registers": machine.registers,
        "teams": [teams.members[i, : teams.size[i]].tolist() for i in range(graph.team_count)],
        "learners": [describe(i) for i in range(graph.learner_count)],
    }
    with blame(Path(path)):
        text = json.dumps(content, indent=2, ensure_ascii=False, default=_shortest) + "\n"
        text = _NUMBERS.sub(lambda numbers: json.dumps(json.loads(numbers[0])), text)
        PolicyRecord.parse(text.encode())
    write_text(Path(path), text)


def _shortest(number: Any) -> Any:
    """Write the float32 nearest to 9.8 as 9.8."""
    return json.loads(str(np.asarray(number)[()]))


def load_policy(
    path: str | os.PathLike[str],
    env: Environment | None = None,
    instructions: Sequence[Instruction] = (),
) -> Policy:
    """Read a policy file. It never imports code: pass in your own environment or instructions."""
    with blame(Path(path)):
        record = PolicyRecord.parse(read_bytes(Path(path), MOST_MEGABYTES))
        saved = record.environment
        env = envs_jax.make(saved.name, **saved.settings) if env is None else env
        check_fit(saved.name, tuple(saved.inputs), saved.actions, env)
        machine = Machine(
            _instructions(record.instructions, instructions), record.registers, len(saved.inputs)
        )
        return Policy(env, machine, _graph(record, Assembler(machine, saved.inputs)))


def _instructions(names: Any, own: Sequence[Instruction]) -> tuple[Instruction, ...]:
    if not isinstance(names, list) or not names:
        return look_up("instruction set", names, INSTRUCTION_SETS)
    known = {each.name: each for each in (*STABLE, *CANONICAL, *own)}
    return tuple(dict.fromkeys(look_up("instruction", name, known) for name in names))


def _room(needed: int, least: int) -> int:
    """Round a size up to a power of two, so that most policies share compiled code."""
    return max(least, 2 ** (needed - 1).bit_length())


def _graph(record: PolicyRecord, assembler: Assembler) -> Graph:
    max_length = _room(max(len(learner.program) for learner in record.learners), 32)
    seats = _room(max(map(len, record.teams)), 8)
    programs = []
    for i, learner in enumerate(record.learners):
        with blame(f"learner {i}"):
            programs.append(assembler.read(learner.program, max_length))

    def column(values: Any) -> Array:
        return jax.device_put(np.array(values, np.int32))

    learners = Learner(
        jax.tree.map(lambda *arrays: np.stack(arrays), *programs),
        column([learner.action or 0 for learner in record.learners]),
        column([ATOMIC if learner.team is None else learner.team for learner in record.learners]),
    )
    sizes = column([len(team) for team in record.teams])
    teams = Team(column([team + [0] * (seats - len(team)) for team in record.teams]), sizes, sizes)
    graph = Graph(learners, teams, column(len(programs)), column(len(sizes)))
    graph.refuse_cycles()
    return graph.trimmed()
