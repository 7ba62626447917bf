"""A machine and its programs, to and from their record in a policy file."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from envs_jax.settings import LARGEST, check_number, look_up
from tpgjax.files.access import error_context
from tpgjax.files.policy_format import MachineRecord
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.instructions import BUILT_IN, INSTRUCTION_SETS, Instruction
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.memory import MEMORIES
from tpgjax.programs.program import Machine, Program

without_introns = jax.jit(jax.vmap(remove_introns, (None, 0, None, None)), static_argnums=(2, 3))


def describe_machine(
    machine: Machine, inputs: Sequence[str], lines: Iterable[str]
) -> dict[str, Any]:
    """Return a machine's keys, with the scaling of those inputs that the lines read."""
    names = {value: name for name, value in (INSTRUCTION_SETS | MEMORIES).items()}
    read = {line.partition(" $")[2] for line in lines}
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
    chances = tuple(memory) if isinstance(memory, list) else look_up("memory", memory, MEMORIES)
    machine = Machine(
        instructions, record.registers, len(inputs), chances, record.lasting_registers
    )
    pairs = dict.fromkeys(inputs, (1.0, 0.0))
    for name in record.scaling:
        look_up("input", name, pairs)
    scaling = read_scaling((pairs | record.scaling).values())
    return machine.replace(scaling=scaling) if record.scaling else machine


def read_scaling(pairs: Iterable[Sequence[float]]) -> jax.Array:
    rows = [[check_number("scaling", x, float, -LARGEST, LARGEST) for x in pair] for pair in pairs]
    return jax.device_put(np.array(rows, np.float32))


def read_programs(assembler: Assembler, texts: Mapping[str, list[str]], max_length: int) -> Program:
    """Return a table of programs. Each text's key is what an error calls it."""
    rows = []
    for name, lines in texts.items():
        with error_context(name):
            rows.append(assembler.read(lines, max_length))
    return jax.tree.map(lambda *arrays: np.stack(arrays), *rows)
