"""Action programs: the winning learner runs a second program, whose registers give the action."""

from typing import Any, final

from flax.struct import field
from jax import Array

from envs_jax import Discrete, Space
from envs_jax.settings import check_number
from tpgjax.backend.fingerprints import first_equal
from tpgjax.graphs.breeding import LeafSpec
from tpgjax.graphs.graph import Graph, Learner
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, Workspace, programs_with
from tpgjax.heads.head import Head, Readout
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.expressions import from_tape
from tpgjax.programs.lowering import lower
from tpgjax.programs.mutation import mutate_program, random_program
from tpgjax.programs.program import MAX_REGISTERS, Machine, Program
from tpgjax.programs.tape import Tape


class _Actor(GraphActor):
    tape: Tape

    @property
    def overflow(self) -> Array:
        return self.graph.tape.overflow | self.tape.overflow

    def choose(
        self, root: Array, workspace: Workspace, bits: Array, active: Array
    ) -> tuple[Any, Workspace]:
        leaves, workspace, _ = workspace.walk(self.graph, root, active)
        outputs, workspace = workspace.run(self.tape, leaves, active)
        return actions.decode(self.space, outputs), workspace


@final
class ActionProgramHead(Head):
    """Runs the action program of the learner at which the walk ends.

    Its registers start at zero, and the first are the outputs.
    """

    runs_programs = True
    leaf_key = "action_program"

    # Even a choice of two has an output for each option, as in linear GP.
    one_each: bool = field(pytree_node=False, default=False)

    @property
    def name(self) -> str:
        return "linear-gp" if self.one_each else "action-programs"

    def make_leaf(self, key: Array, spec: LeafSpec) -> Program:
        return random_program(key, spec.machine, spec.rules.min_length, spec.max_length)

    def mutate_leaf(self, key: Array, leaf: Program, spec: LeafSpec) -> Program:
        return mutate_program(key, spec.machine, leaf, spec.rules)

    def width(self, space: Space) -> int:
        return 2 if self.one_each and space == Discrete(2) else actions.width(space)

    def outputs(self, space: Space) -> tuple[int, ...]:
        """Return the output registers."""
        return tuple(range(self.width(space)))

    def min_registers(self, space: Space) -> int:
        return self.width(space)

    def check(self, machine: Machine, space: Space) -> None:
        name = "registers, with one for each output,"
        check_number(name, machine.registers, int, self.width(space), MAX_REGISTERS)

    def actor(
        self, machine: Machine, graph: Graph, space: Space, capacity: int | None = None
    ) -> GraphActor:
        programs, outputs = graph.learners.action_program, self.outputs(space)
        tape = lower(machine, programs, graph.learner_count, outputs=outputs, room=capacity)
        # Programs that lower to the same code are one leaf, so that equal teams are found too.
        leaves = first_equal(tape.fingerprints, graph.live_learners)
        return _Actor(LoweredGraph.of(machine, graph, leaves, capacity), space, tape)

    def readout(self, graph: Graph, actor: _Actor) -> Readout:
        return Readout(from_tape(actor.tape, int(graph.learner_count)))

    def write_leaf(self, learner: Learner, assembler: Assembler, space: Space) -> list[str]:
        return assembler.write(learner.action_program, self.outputs(space))

    def read_leaf(self, record: list[str], assembler: Assembler, spec: LeafSpec) -> Program:
        return assembler.read(record, spec.max_length)

    def reads_memory(self, actor: _Actor) -> Array:
        return programs_with(actor.tape, lambda each: "m" in each.reads)
