"""Evaluation alone on one core, on populations that the C yardstick evolved.

Every root plays, even if another is alike, and the time includes lowering.
"""

import json
import time
from statistics import geometric_mean, median
from typing import Any

import jax
import numpy as np
from harness import SCRATCH, pin, read_options, yardstick

import envs_jax
import tpgjax

PLAIN = tpgjax.TPG.preset("paper", envs_jax.make("cartpole"))
MEMORY = tpgjax.TPGMemory.preset("paper", envs_jax.make("cartpole-continuous"))


def padded(rows: list, *shape: int) -> np.ndarray:
    table = np.zeros(shape, np.int32)
    for i, row in enumerate(rows):
        table[(i, slice(len(row))) if isinstance(row, list) else i] = row
    return table


def load(dump: dict) -> tuple:
    """Turn a dumped population into a graph, its roots, their number and the start states."""
    learners, teams, capacity = dump["learners"], dump["teams"], 1600
    code = [learner["code"] for learner in learners]
    lines = tpgjax.Line.of(padded(code, capacity, 128, 4), np.zeros((capacity, 128)))
    sizes = padded([len(team) for team in teams], 600)
    graph = tpgjax.Graph(
        tpgjax.Learner(
            tpgjax.Program(lines, padded([len(lines) for lines in code], capacity)),
            padded([learner.get("action", 0) for learner in learners], capacity),
            padded([learner.get("team", tpgjax.ATOMIC) for learner in learners], capacity),
        ),
        tpgjax.Team(padded(teams, 600, 8), sizes, sizes),
        len(learners),
        len(teams),
    )
    obs = np.float32(dump["starts"])
    states = envs_jax.CartPoleState(*obs.T, np.zeros(len(obs), np.int32))
    starts = tpgjax.Starts(jax.random.split(jax.random.key(0), len(obs)), states, obs)
    return jax.device_put((graph, padded(dump["roots"], 600), len(dump["roots"]), starts))


@jax.jit
def play(algo: tpgjax.TPG, graph: tpgjax.Graph, *work: Any) -> tuple:
    actor = algo.parts.head.actor(algo.machine, graph, algo.env.action_space, capacity=51_200)
    return tpgjax.play(algo.env, actor, *work), actor.overflow


def compare(algo: tpgjax.TPG, repeats: int, **options: int) -> tuple[float, float]:
    """Return our steps a second, and their ratio to the yardstick's."""
    dump, rates, ratios, memory = SCRATCH / "population.json", [], [], int(algo is MEMORY)
    for _ in range(repeats):
        c = yardstick(memory=memory, continuous=memory, dump=dump, **options)
        population = load(json.loads(dump.read_text()))
        jax.block_until_ready(play(algo, *population))
        start = time.process_time()
        outcome, overflow = jax.device_get(play(algo, *population))
        rates.append(outcome.steps / (time.process_time() - start))
        ratios.append(rates[-1] * c["last_generation_seconds"] / c["last_generation_steps"])
        # The dynamics amplify rounding and the random draws differ, so the two agree only closely.
        assert abs(outcome.steps / c["last_generation_steps"] - 1) < (0.2 if memory else 0.02)
        assert not overflow
    return median(rates), median(ratios)


if __name__ == "__main__":
    options = read_options(__doc__, "plain", "memory")
    pin(1)
    algo, plan = (
        (MEMORY, {32: [2, 20]})
        if options.case == "memory"
        else (PLAIN, {25: [2, 20, 100], 256: [2, 10]})
    )
    plan, seeds, repeats = ({32: [3]}, [1], 1) if options.quick else (plan, range(1, 6), 3)
    for episodes, generations in plan.items():
        every_ratio: list[float] = []
        for generation in generations:
            work = {"episodes": episodes, "generations": generation}
            rates, ratios = zip(
                *(compare(algo, repeats, seed=s, **work) for s in seeds), strict=True
            )
            every_ratio += ratios
            print(
                f"{episodes} episodes, generation {generation}: "
                f"{geometric_mean(rates) / 1e6:.1f} M steps/s, "
                f"{geometric_mean(ratios):.2f}x scalar C ({min(ratios):.2f} to {max(ratios):.2f})"
            )
        print(f"{episodes} episodes: {geometric_mean(every_ratio):.2f}x")
