"""The settings that every algorithm on graphs has, and the values that they stand for."""

from typing import Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Environment, InputError, setting
from envs_jax.settings import check_number, derived, resolve
from tpgjax.algorithms.algorithm import MAX_SCORES, Algorithm, Info, StateT, part
from tpgjax.algorithms.budget import PLAY_OFF
from tpgjax.algorithms.variation import Operator
from tpgjax.evaluation.evaluator import Evaluator
from tpgjax.evaluation.ranges import Ranges
from tpgjax.graphs.graph import MAX_TEAM_SIZE
from tpgjax.graphs.mutation import TeamRules
from tpgjax.graphs.seeding import inputs_named, programs_of
from tpgjax.policies.policy import Policy, check_graph
from tpgjax.programs.instructions import CONSTANTS, INSTRUCTION_SETS, Instruction
from tpgjax.programs.memory import MEMORIES
from tpgjax.programs.mutation import ProgramRules
from tpgjax.programs.program import MAX_PROGRAM_LENGTH, MAX_REGISTERS, Machine
from tpgjax.programs.scaling import measured_scaling, unit_scaling
from tpgjax.selection import SELECTIONS
from tpgjax.selection.selection import Ranking, Selection

Stage = TypeVar("Stage", bound="GraphSettings")

_FEW_STEPS = {"generations": 20, "episodes": 4, "finalists": 10, "validation_episodes": 32}


class GraphSettings(Algorithm[StateT, Info, Policy]):
    """An algorithm that evolves a graph of teams, or has a stage that does."""

    presets: ClassVar = {
        "paper": {
            "generations": 20,
            "episodes": 25,
            "registers": 8,
            "min_length": 8,
            "max_length": 128,
            "change_action": 0.6,
            "finalists": 1,
            "constants": False,
            "scale_inputs": False,
            "ranges": "declared",
        }
    }
    task_defaults: ClassVar = {
        "many inputs": {
            "generations": 400,
            "episodes": 6,
            "constants": False,
            "max_team_size": 16,
            "mutate_learner": 0.6,
            "change_action": 0.3,
        },
        "classification": {
            "generations": 300,
            "episodes": 512,
            "validation_episodes": 4096,
            "remutations": 4,
            "max_team_size": 24,
            "mutate_learner": 0.1,
            "change_action": 0.3,
            "atomic_action": 0.8,
        },
        "gymnasium": _FEW_STEPS,
        "costly steps": _FEW_STEPS,
    }
    budget_shares: ClassVar = {
        ("roots", "episodes"): 0.25,
        ("finalists", "validation_episodes"): PLAY_OFF,
    }

    variation: tuple[Operator, ...] | None = part()
    evaluator: Evaluator | None = part()
    scaling: Array | None = derived()

    generations: int = Algorithm.with_default("generations", 120)
    roots: int = setting(200, "Root teams in each generation.", 2, 10**6, static=True)
    episodes: int = setting(32, "Episodes that a root plays for a score.", 1, 10**5, static=True)
    skip: int = setting(2, "Generations for which a survivor keeps its score.", 0, 10**7)
    averaging: bool = setting(False, "A survivor's score is its mean over all that it has played.")
    survival: float = setting(0.3, "Share of the roots that survive and breed.", 0, 1)
    selection: str | Ranking | Selection = setting(
        "truncation", "How roots are ranked.", choices=SELECTIONS
    )
    finalists: int = setting(
        20, "Top roots that play off for champion; 1 takes the fittest.", 1, 10**4, static=True
    )
    validation_episodes: int = setting(
        256, "Fresh episodes of the play-off.", 1, 10**5, static=True
    )

    instructions: str | tuple[Instruction, ...] = setting(
        "stable", "The instruction set.", choices=INSTRUCTION_SETS
    )
    constants: bool = setting(True, "Add two instructions with evolved constants.")
    scale_inputs: bool = setting(True, "Programs see each input centred and scaled.")
    registers: int = setting(4, "Registers of a program.", 1, MAX_REGISTERS, static=True)
    min_length: int = setting(2, "Fewest lines in a program.", 1, MAX_PROGRAM_LENGTH, static=True)
    max_length: int = setting(32, "Most lines in a program.", 1, MAX_PROGRAM_LENGTH, static=True)
    lasting_registers: bool = setting(False, "Registers keep their values for an episode.")
    memory: str | tuple[float, ...] = setting(
        "none", "Indexed memory, of 5 or 100 rows.", choices=MEMORIES
    )
    insert_line: float = setting(0.6, "Probability that a mutated program gains a line.", 0, 1)
    delete_line: float = setting(0.6, "Probability that it loses a line.", 0, 1)
    modify_line: float = setting(0.6, "Probability that one field of a line changes.", 0, 1)
    remutations: int = setting(
        0, "Most further mutations of a program that bids like another.", 0, 100, static=True
    )
    nudge_constant: float = setting(0.2, "Probability that each of its constants moves.", 0, 1)

    max_team_size: int = setting(8, "Most learners in a team.", 2, MAX_TEAM_SIZE, static=True)
    add_learner: float = setting(0.7, "A child gains learners at the rates p, p², p³...", 0, 1)
    remove_learner: float = setting(0.7, "A child loses learners at the rates p, p², p³...", 0, 1)
    mutate_learner: float = setting(0.3, "Probability that each learner of a child mutates.", 0, 1)
    change_action: float = setting(0.1, "How often a mutated learner draws a new action.", 0, 1)
    atomic_action: float = setting(0.5, "How often a new action is atomic, not a team.", 0, 1)

    def __post_init__(self) -> None:
        if not isinstance(self.evaluator, Evaluator | None):
            given = f"{self.evaluator!r:.100}"
            raise InputError(f"evaluator must be an instance of tpgjax.Evaluator, not {given}")
        if not isinstance(self.variation, tuple | None) or self.variation == ():
            raise InputError("variation is a tuple of operators, as in (tpgjax.breed, my_operator)")
        super().__post_init__()
        check_number(
            "min_length, which cannot exceed max_length,", self.min_length, int, 1, self.max_length
        )
        self._check_size("roots", "episodes", most=MAX_SCORES)
        self._check_size("finalists", "validation_episodes", most=MAX_SCORES)
        self._check_size("roots", "max_team_size", "max_length", most=2**26)
        if self.lasting_registers:
            self._check_size("roots", "max_team_size", "registers", most=2**22)
        if self.remutations:
            self._check_in_jax("remutations")
        if len(set(self.env.input_names)) < self._unscaled_machine.inputs:
            raise InputError(f"{self.env.name} has two inputs of the same name")

    def start_defaults(self) -> dict[str, Any]:
        assert self.start is not None
        check_graph(self.start, f"seed {self.name}")
        machine, graph = self.start.machine, jax.device_get(self.start.graph)
        lengths = [each.length[: graph.learner_count].max() for each in programs_of(graph)]
        values: dict[str, Any] = {
            "registers": machine.registers,
            "lasting_registers": machine.lasting_registers,
            "memory": next((k for k, v in MEMORIES.items() if v == machine.memory), machine.memory),
            "max_length": int(max(lengths)),
            "max_team_size": int(graph.teams.size[: graph.team_count].max()),
        }
        plain = tuple(each for each in machine.arithmetic if each not in CONSTANTS)
        sets = [name for name, each in INSTRUCTION_SETS.items() if each == plain]
        values |= {"constants": True} if plain != machine.arithmetic else {}
        return values | ({"instructions": sets[0]} if sets else {})

    def _stage(self, kind: type[Stage], env: Environment, *arguments: Any) -> Stage:
        """Return an algorithm of another kind, with the settings and parts that this one has."""
        names = [*kind.settings(), *GraphSettings.part_names()]
        return kind(env, *arguments, **{name: getattr(self, name) for name in names})

    @property
    def program_rules(self) -> ProgramRules:
        lines = self.insert_line, self.delete_line, self.modify_line
        return ProgramRules(self.min_length, *lines, self.nudge_constant)

    @property
    def team_rules(self) -> TeamRules:
        learners = self.add_learner, self.remove_learner, self.mutate_learner
        return TeamRules(*learners, self.change_action, self.atomic_action)

    @property
    def measures_inputs(self) -> bool:
        return self.scale_inputs and super().measures_inputs

    def fitted_to(self, ranges: Ranges) -> Self:
        scaling = self._keeping_start(measured_scaling(ranges.usual, self.env.ranges()))
        return self._with(scaling=jax.device_get(scaling))

    def _keeping_start(self, scaling: Array | None) -> Array | None:
        """Give the inputs that `start` reads the scaling that it knows."""
        if self.start is None or (scaling is None and self.start.machine.scaling is None):
            return scaling
        machine = self.start.machine
        plain = jnp.tile(jnp.float32([1, 0]), (machine.inputs, 1))
        known, own = (plain if each is None else each for each in (machine.scaling, scaling))
        return jnp.where(inputs_named(machine, self.start.graph)[:, None], known, own)

    def _measured(self) -> Self:
        return self._with(scaling=self.machine.scaling)

    @property
    def machine(self) -> Machine:
        scaling = self.scaling
        if scaling is None and self.measures_inputs:
            scaling = measured_scaling(self.input_ranges().usual, self.env.ranges())
        elif scaling is None and self.scale_inputs:
            scaling = unit_scaling(*self.env.ranges())
        scaling = self._keeping_start(scaling) if self.scaling is None else scaling
        return self._unscaled_machine.replace(scaling=scaling)

    @property
    def _unscaled_machine(self) -> Machine:
        instructions = resolve(self.instructions, INSTRUCTION_SETS)
        if not isinstance(instructions, tuple):
            raise InputError("instructions is a whole set, as in (*tpgjax.STABLE, my_instruction)")
        extra = [each for each in CONSTANTS if self.constants and each not in instructions]
        return Machine(
            (*instructions, *extra),
            self.registers,
            len(self.env.input_names),
            resolve(self.memory, MEMORIES),
            self.lasting_registers,
        )
