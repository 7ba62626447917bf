"""Evaluation alone on one core, on populations that the C yardstick evolved.

Every root plays, even if another is alike, and the time includes lowering.
"""

import json
import time
from statistics import geometric_mean, median

import jax
import numpy as np
from harness import SCRATCH, is_quick, pin, yardstick

import envs_jax
import tpgjax

MACHINE = tpgjax.Machine(tpgjax.STABLE, registers=8, inputs=4)


def padded(rows: list, *shape: int) -> np.ndarray:
    table = np.zeros(shape, np.int32)
    for i, row in enumerate(rows):
        table[(i, slice(len(row))) if isinstance(row, list) else i] = row
    return table


def load(dump: dict) -> tuple:
    """Turn a dumped population into a graph, its roots, their number and the start states."""
    learners, teams, room = dump["learners"], dump["teams"], 1600
    code = [learner["code"] for learner in learners]
    lines = tpgjax.Line.of(padded(code, room, 128, 4), np.zeros((room, 128)))
    sizes = padded([len(team) for team in teams], 600)
    graph = tpgjax.Graph(
        tpgjax.Learner(
            tpgjax.Program(lines, padded([len(lines) for lines in code], room)),
            padded([learner.get("action", 0) for learner in learners], room),
            padded([learner.get("team", tpgjax.ATOMIC) for learner in learners], room),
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
def play(graph: tpgjax.Graph, roots: jax.Array, count: jax.Array, starts: tpgjax.Starts) -> tuple:
    actor = tpgjax.AtomicActor.of(MACHINE, graph, room=25_600)
    return tpgjax.play(
        envs_jax.make("cartpole"), actor, roots, count, starts
    ), actor.graph.tape.overflow


def compare(episodes: int, generation: int, seed: int, repeats: int) -> tuple[float, float]:
    """Return our steps a second, and their ratio to the yardstick's."""
    dump, rates, ratios = SCRATCH / "population.json", [], []
    for _ in range(repeats):
        c = yardstick(seed=seed, generations=generation, episodes=episodes, dump=dump)
        population = load(json.loads(dump.read_text()))
        jax.block_until_ready(play(*population))
        start = time.process_time()
        outcome, overflow = jax.device_get(play(*population))
        rates.append(outcome.steps / (time.process_time() - start))
        ratios.append(rates[-1] * c["last_generation_seconds"] / c["last_generation_steps"])
        # The dynamics amplify rounding, so the two agree closely but not exactly.
        assert abs(outcome.steps / c["last_generation_steps"] - 1) < 0.02
        assert not overflow
    return median(rates), median(ratios)


if __name__ == "__main__":
    quick = is_quick(__doc__)
    pin(1)
    seeds, repeats = ([1], 1) if quick else (range(1, 6), 3)
    for episodes, generations in ({25: [3]} if quick else {25: [2, 20, 100], 256: [2, 10]}).items():
        every_ratio: list[float] = []
        for generation in generations:
            rates, ratios = zip(
                *(compare(episodes, generation, s, repeats) for s in seeds), strict=True
            )
            every_ratio += ratios
            print(
                f"{episodes} episodes, generation {generation}: "
                f"{geometric_mean(rates) / 1e6:.0f} M steps/s, "
                f"{geometric_mean(ratios):.2f}x scalar C "
                f"({min(ratios):.2f} to {max(ratios):.2f})"
            )
        print(f"{episodes} episodes: {geometric_mean(every_ratio):.2f}x")
