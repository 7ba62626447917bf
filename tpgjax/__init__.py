"""Evolve small, readable control policies in JAX."""

from envs_jax import InputError
from tpgjax.algorithms import ALGORITHMS
from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.algorithms.tpg import TPG, Candidates, Results, TPGInfo, TPGState
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.graphs.mutation import TeamRules, mutate_team
from tpgjax.graphs.selection import truncation
from tpgjax.heads.agent import Agent
from tpgjax.heads.atomic import AtomicActor
from tpgjax.heads.policy import Policy
from tpgjax.programs.instructions import CANONICAL, STABLE, Instruction
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.lowering import lower
from tpgjax.programs.mutation import ProgramRules, mutate_program, random_program
from tpgjax.programs.program import Line, Machine, Program
from tpgjax.programs.tape import Tape
from tpgjax.report.listing import listing
from tpgjax.rollout.episodes import Starts
from tpgjax.rollout.evaluate import evaluate
from tpgjax.rollout.schedule import play
from tpgjax.runs.devices import use_all_cores
from tpgjax.runs.policy_file import load_policy, save_policy
from tpgjax.runs.train import Result, train

__all__ = [
    "ALGORITHMS",
    "ATOMIC",
    "CANONICAL",
    "STABLE",
    "TPG",
    "Agent",
    "Algorithm",
    "AtomicActor",
    "Candidates",
    "Graph",
    "InputError",
    "Instruction",
    "Learner",
    "Line",
    "Machine",
    "Policy",
    "Program",
    "ProgramRules",
    "Result",
    "Results",
    "Starts",
    "TPGInfo",
    "TPGState",
    "Tape",
    "Team",
    "TeamRules",
    "evaluate",
    "listing",
    "load_policy",
    "lower",
    "mutate_program",
    "mutate_team",
    "play",
    "random_program",
    "remove_introns",
    "save_policy",
    "train",
    "truncation",
    "use_all_cores",
]
