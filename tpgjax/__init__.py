"""Evolve small, readable control policies in JAX."""

from envs_jax import InputError
from tpgjax.algorithms import ALGORITHMS
from tpgjax.algorithms.action_programs import TPGActionPrograms
from tpgjax.algorithms.algorithm import Algorithm, Info
from tpgjax.algorithms.alternating import TPGAlternating
from tpgjax.algorithms.feature_discovery import FeatureDiscovery
from tpgjax.algorithms.memory import TPGMemory
from tpgjax.algorithms.precursors import SBB, BidGP, LinearGP
from tpgjax.algorithms.reinforce import TPGReinforce
from tpgjax.algorithms.sarsa import Sarsa, TabularSarsa
from tpgjax.algorithms.tpg import TPG, Candidates, Lineup, Results, TPGState
from tpgjax.cores import use_devices
from tpgjax.features.agents import Agents
from tpgjax.features.encoding import encode
from tpgjax.features.featurizers import FEATURIZERS, mutate_features
from tpgjax.features.groups import FeatureSet, Group
from tpgjax.features.measures import MEASURES, Measure
from tpgjax.features.notation import notation, parse_features
from tpgjax.features.online import OnlineSarsa
from tpgjax.features.policy import FeaturePolicy
from tpgjax.features.sarsa import SarsaRules
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.graphs.mutation import TeamRules, mutate_team
from tpgjax.graphs.selection import lexicase, tournament, truncation
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.agent import Agent
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.batches import act, predict
from tpgjax.heads.network import BidLayout, Linear, NetworkHead
from tpgjax.heads.policy import Policy
from tpgjax.loops import use_schedule
from tpgjax.programs.instructions import CANONICAL, CONSTANTS, READ, STABLE, WRITE, Instruction
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.lowering import lower
from tpgjax.programs.memory import MEMORIES
from tpgjax.programs.mutation import ProgramRules, mutate_program, random_program
from tpgjax.programs.program import Line, Machine, Program
from tpgjax.programs.tape import Tape
from tpgjax.report.listing import listing
from tpgjax.rollout.episodes import Starts
from tpgjax.rollout.evaluate import Trace, trace
from tpgjax.rollout.learning import learn
from tpgjax.rollout.schedule import play
from tpgjax.runs.devices import use_all_cores
from tpgjax.runs.hosts import join_hosts
from tpgjax.runs.policy_file import load_policy, save_policy
from tpgjax.runs.scoring import evaluate
from tpgjax.runs.train import train, train_many
from tpgjax.runs.trainer import Result

__all__ = [
    "ALGORITHMS",
    "ATOMIC",
    "CANONICAL",
    "CONSTANTS",
    "FEATURIZERS",
    "MEASURES",
    "MEMORIES",
    "READ",
    "SBB",
    "STABLE",
    "TPG",
    "WRITE",
    "ActionProgramHead",
    "Agent",
    "Agents",
    "Algorithm",
    "AtomicHead",
    "BidGP",
    "BidLayout",
    "Candidates",
    "FeatureDiscovery",
    "FeaturePolicy",
    "FeatureSet",
    "Graph",
    "Group",
    "Info",
    "InputError",
    "Instruction",
    "Learner",
    "Line",
    "Linear",
    "LinearGP",
    "Lineup",
    "Machine",
    "Measure",
    "NetworkHead",
    "OnlineSarsa",
    "Policy",
    "Program",
    "ProgramRules",
    "Result",
    "Results",
    "Sarsa",
    "SarsaRules",
    "Starts",
    "TPGActionPrograms",
    "TPGAlternating",
    "TPGMemory",
    "TPGReinforce",
    "TPGState",
    "TabularSarsa",
    "Tape",
    "Team",
    "TeamRules",
    "Trace",
    "act",
    "encode",
    "evaluate",
    "join_hosts",
    "learn",
    "lexicase",
    "listing",
    "load_policy",
    "lower",
    "mutate_features",
    "mutate_program",
    "mutate_team",
    "notation",
    "parse_features",
    "play",
    "predict",
    "random_program",
    "remove_introns",
    "save_policy",
    "tournament",
    "trace",
    "train",
    "train_many",
    "truncation",
    "use_all_cores",
    "use_devices",
    "use_schedule",
]
