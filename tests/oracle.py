"""A slow, plain reading of the thesis in NumPy, which shares no logic with the library."""

import numpy as np

LARGEST = np.finfo(np.float32).max
OPERATIONS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "double": lambda a, b: b * 2,
    "halve": lambda a, b: b / 2,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: np.where(b == 0, LARGEST, a / b),
    "cos": lambda a, b: np.cos(b),
    "log": lambda a, b: np.where(b < 0, -LARGEST, np.log(b)),
    "exp": lambda a, b: np.exp(b),
    "flip": lambda a, b: np.where(a < b, -a, a),
}


WITH_CONSTANT = {"offset": lambda b, k: b + k, "scale": lambda b, k: k * b}


def lines_of(program, i=()):
    """Return [(op, target, mode, source, constant)] of a program, or of row i of a table."""
    fields = [np.asarray(field)[i].tolist() for field in program.lines]
    return list(zip(*fields, strict=True))[: np.asarray(program.length)[i]]


def run(machine, lines, inputs, start=None, noise=None, memory=None):
    """Return the registers, [registers, lanes], after every line has run.

    With a `noise` generator, each result is off by a few roundings, which shows how far two
    correct evaluations may differ.
    """
    registers = np.zeros((machine.registers, inputs.shape[1]), np.float32)
    if start is not None:
        registers[:] = start
    if machine.scaling is not None:
        gain, bias = np.asarray(machine.scaling).T
        inputs = gain[:, None] * inputs + bias[:, None]
    with np.errstate(all="ignore"):
        for op, target, mode, source, constant in lines:
            name, vector = machine.instructions[op].name, inputs if mode else registers
            if name == "write":
                memory.write(registers)
                continue
            if name == "read":
                registers[target] = memory.cells.reshape(-1, inputs.shape[1])[
                    source % machine.cells
                ]
                continue
            a, b = registers[target], vector[source % len(vector)]
            value = (
                OPERATIONS[name](a, b) if name in OPERATIONS else WITH_CONSTANT[name](b, constant)
            )
            if noise is not None:
                size = np.maximum(abs(value), name in ("cos", "offset"))
                value = np.float32(value + size * noise.uniform(-4e-7, 4e-7, value.shape))
            # XLA flushes subnormal numbers to zero.
            registers[target] = np.nan_to_num(np.where(abs(value) < 2.0**-126, 0, value))
    return registers


def decide(machine, graph, team, inputs, noise=None):
    """Return the action of each lane, by recursion from `team`."""
    members = graph.teams.members[team, : graph.teams.size[team]]
    programs = [lines_of(graph.learners.program, member) for member in members]
    bids = [run(machine, lines, inputs, noise=noise)[0] for lines in programs]
    winners = members[np.argmax(bids, axis=0)]
    actions = graph.learners.action[winners]
    for winner in set(winners):
        if (pointer := graph.learners.pointer[winner]) >= 0:
            lanes = winners == winner
            actions[lanes] = decide(machine, graph, pointer, inputs[:, lanes], noise)
    return actions


class Memory:
    """One episode's memory. `written(n)` gives bool[rows, columns] for a step's n-th write."""

    def __init__(self, machine):
        self.cells = np.zeros((len(machine.memory), machine.registers, 1), np.float32)
        self.written, self.writes = None, 0

    def write(self, registers):
        self.cells = np.where(self.written(self.writes)[..., None], registers, self.cells)
        self.writes += 1


class Player:
    """One episode of one root, a step at a time, with everything that it remembers."""

    def __init__(self, machine, graph, root):
        self.machine, self.graph, self.root = machine, graph, root
        self.memory, self.registers = Memory(machine), {}

    def step(self, obs, written=None):
        """Return the winning atomic learner, and the bids of each visited team."""
        self.memory.written, self.memory.writes = written, 0
        team, bids = self.root, {}
        while team >= 0:
            members = self.graph.teams.members[team, : self.graph.teams.size[team]]
            bids[team] = [self.bid(team, member, obs) for member in members]
            winner = members[np.argmax(bids[team])]
            team = self.graph.learners.pointer[winner]
        return winner, bids

    def bid(self, team, learner, obs):
        start = self.registers.get((team, learner)) if self.machine.lasting_registers else None
        lines = lines_of(self.graph.learners.program, learner)
        self.registers[team, learner] = run(
            self.machine, lines, obs[:, None], start, memory=self.memory
        )
        return self.registers[team, learner][0, 0]
