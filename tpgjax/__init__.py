"""Evolve small, readable control policies in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from envs_jax import InputError
from tpgjax.algorithms import ALGORITHMS, best_for
from tpgjax.algorithms.algorithm import Algorithm, Info
from tpgjax.algorithms.alternating import TPGAlternating
from tpgjax.algorithms.feature_discovery import FeatureDiscovery
from tpgjax.algorithms.population import Candidates, Results, TPGState
from tpgjax.algorithms.precursors import SBB, BidGP, LinearGP
from tpgjax.algorithms.reinforce import TPGReinforce
from tpgjax.algorithms.result import Result
from tpgjax.algorithms.sarsa import Sarsa, TabularSarsa
from tpgjax.algorithms.tpg import TPG, TPGActionPrograms, TPGMemory
from tpgjax.algorithms.variation import breed, remutate
from tpgjax.backend.devices import use_all_cores, use_devices
from tpgjax.backend.hosts import join_hosts
from tpgjax.backend.loops import use_schedule
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.evaluator import Evaluation, Evaluator, Lineup, Moments
from tpgjax.evaluation.in_jax import play
from tpgjax.evaluation.scoring import evaluate
from tpgjax.evaluation.tracing import Trace, trace
from tpgjax.evaluation.usage import prune, wins
from tpgjax.evaluation.workers import use_workers
from tpgjax.export.listing import listing
from tpgjax.features.agents import Agents
from tpgjax.features.encoding import encode
from tpgjax.features.featurizers import FEATURIZERS, mutate_features
from tpgjax.features.groups import FeatureSet, Group
from tpgjax.features.measures import MEASURES, Measure
from tpgjax.features.notation import notation, parse_features
from tpgjax.files.policy_file import load_policy, save_policy
from tpgjax.graphs.breeding import LeafSpec
from tpgjax.graphs.graph import ATOMIC, Graph, Learner, Team
from tpgjax.graphs.layout import BidLayout
from tpgjax.graphs.mutation import TeamRules, mutate_team
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.head import Head
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.learning.online import OnlineSarsa
from tpgjax.learning.rollout import Starts
from tpgjax.learning.sarsa import SarsaRules
from tpgjax.learning.sarsa_episodes import learn
from tpgjax.policies.agent import Agent
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import Policy
from tpgjax.policies.prediction import act, predict
from tpgjax.programs.instructions import CANONICAL, CONSTANTS, READ, STABLE, WRITE, Instruction
from tpgjax.programs.introns import remove_introns
from tpgjax.programs.lowering import lower
from tpgjax.programs.memory import MEMORIES
from tpgjax.programs.mutation import ProgramRules, mutate_program, random_program
from tpgjax.programs.program import Line, Machine, Program
from tpgjax.programs.tape import Tape
from tpgjax.selection import lexicase, tournament, truncation
from tpgjax.selection.selection import Population, Selection
from tpgjax.training.train import train, train_many

if TYPE_CHECKING:
    from tpgjax.export.c_export import export_c
    from tpgjax.export.dot import to_dot
    from tpgjax.report.animation import animation
    from tpgjax.report.graph_plot import plot_graph
    from tpgjax.report.score_plots import plot_curves, plot_scores, plot_sweep
    from tpgjax.report.weight_plot import plot_weights

# Imported on first use, so that training never waits for matplotlib and the like.
_REPORTS = {
    "animation": "report.animation",
    "export_c": "export.c_export",
    "plot_curves": "report.score_plots",
    "plot_graph": "report.graph_plot",
    "plot_scores": "report.score_plots",
    "plot_sweep": "report.score_plots",
    "plot_weights": "report.weight_plot",
    "to_dot": "export.dot",
}


def __getattr__(name: str) -> Any:
    if name not in _REPORTS:
        raise AttributeError(f"module 'tpgjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tpgjax.{_REPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_REPORTS]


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
    "Evaluation",
    "Evaluator",
    "FeatureDiscovery",
    "FeaturePolicy",
    "FeatureSet",
    "Graph",
    "Group",
    "Head",
    "Info",
    "InputError",
    "Instruction",
    "LeafSpec",
    "Learner",
    "Line",
    "Linear",
    "LinearGP",
    "Lineup",
    "Machine",
    "Measure",
    "Moments",
    "NetworkHead",
    "OnlineSarsa",
    "Policy",
    "Population",
    "Program",
    "ProgramRules",
    "Result",
    "Results",
    "Sarsa",
    "SarsaRules",
    "Selection",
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
    "animation",
    "best_for",
    "breed",
    "encode",
    "evaluate",
    "evaluator_for",
    "export_c",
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
    "plot_curves",
    "plot_graph",
    "plot_scores",
    "plot_sweep",
    "plot_weights",
    "predict",
    "prune",
    "random_program",
    "remove_introns",
    "remutate",
    "save_policy",
    "to_dot",
    "tournament",
    "trace",
    "train",
    "train_many",
    "truncation",
    "use_all_cores",
    "use_devices",
    "use_schedule",
    "use_workers",
    "wins",
]
