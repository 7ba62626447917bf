"""Each idea beyond the papers against their methods, at equal numbers of environment steps."""

import argparse
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from budget import champion, generations, score, train_within
from scipy import stats

import envs_jax
import tpgjax

Trial = Callable[[envs_jax.Environment, int, float], float]  # from a seed and a budget to a score

# About the steps of one run of the papers.
DOMAINS = {"knight-joust": 6.3e6, "keepaway": 6.4e6, "mini-soccer": 9.4e6}
CONTROL = {"cartpole": 2e6, "acrobot": 6e6, "mountain-car": 6e6}


def within(make: Callable[[envs_jax.Environment], tpgjax.Algorithm]) -> Trial:
    return lambda env, seed, budget: score(train_within(make(env), seed, budget), EPISODES)


def paper(kind: type[tpgjax.Algorithm], **settings: Any) -> Trial:
    return within(lambda env: kind.preset("paper", env, **settings))


def interval(values: Sequence[float]) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    digits = 1 if abs(np.mean(values)) > 50 else 2 if abs(np.mean(values)) > 1 else 3
    return f"{np.mean(values):.{digits}f} ± {half:.{digits}f}"


def compare(trials: Mapping[str, Trial], budgets: Mapping[str, float]) -> None:
    """Print a table. Bold marks a row whose seeds differ from the first row's, at p < 0.05."""
    if options.quick:
        trials, budgets = dict(list(trials.items())[:1]), {min(budgets): 1.0}
    print("\n| |", " | ".join(f"{name}, {steps / 1e6:g} M" for name, steps in budgets.items()), "|")
    print("|---" * (len(budgets) + 1) + "|")
    first = None
    for title, trial in trials.items():
        envs = map(envs_jax.make, budgets)
        rows = [[trial(env, seed, budgets[env.name]) for seed in SEEDS] for env in envs]
        differ = stats.ttest_rel(rows, first, axis=1).pvalue < 0.05 if first else [0] * len(rows)
        cells = [
            f"**{interval(r)}**" if d else interval(r) for r, d in zip(rows, differ, strict=True)
        ]
        print(f"| {title} |", " | ".join(cells), "|", flush=True)
        first = first or rows


def search() -> None:
    vary = functools.partial(paper, tpgjax.TPG)
    trials = {
        "The thesis": vary(),
        "`remutations = 4`": vary(remutations=4),
        "`tournament`": vary(selection="tournament"),
        "`lexicase`, `skip = 0`": vary(selection="lexicase", skip=0),
        "`averaging`": vary(averaging=True),
        "5 episodes, `skip = 0`": vary(episodes=5, skip=0),
        "The same with `averaging`": vary(episodes=5, skip=0, averaging=True),
        "The defaults": within(tpgjax.TPG),
    }
    compare(trials, {"cartpole": 2e6, "knight-joust": 6.3e6})


def heads() -> None:
    def after_evolution(env: envs_jax.Environment, seed: int, budget: float) -> float:
        """Evolve on 70% of the steps. Training the head once takes at most about the rest."""
        plain = tpgjax.TPGAlternating.preset("paper", env, phase=10**6)
        phase = next(s.generation for s, spent in generations(plain, seed) if spent > 0.7 * budget)
        algo = plain.replace(phase=max(1, int(phase) - 1))
        state = next(s for s, _ in generations(algo, seed) if s.generation == algo.phase)
        return score(champion(algo, state).trimmed(), EPISODES)

    trials = {
        "The thesis: a fixed head": paper(tpgjax.TPGAlternating, phase=10**6),
        "Trained after evolution": after_evolution,
        "Trained every 5 generations, for 10 updates": paper(
            tpgjax.TPGAlternating, phase=5, updates=10
        ),
    }
    compare(trials, {"cartpole-continuous": 1.7e6, "pendulum": 1.7e6})


@functools.cache
def evolved(name: str, seed: int) -> tpgjax.Policy:
    env = envs_jax.make(name)
    algo = tpgjax.TPG(env)
    return train_within(algo, seed, 3e6)


def features() -> None:
    vary = functools.partial(paper, tpgjax.FeatureDiscovery)
    trials = {
        "The paper": vary(),
        "`credit = 1.5`": vary(credit=1.5),
        "`online`": vary(online=True),
        "`darwinian`": vary(darwinian=True),
        "`programs = 12`": vary(programs=12),
        "`alpha_decay = 0.9` from 0.3": vary(alpha=0.3, alpha_decay=0.9),
        "`epsilon_decay = 0.8` from 0.15": vary(epsilon=0.15, epsilon_decay=0.8),
        "`crossing`": vary(featurizers="crossing"),
        "`drop_group = 0.3`": vary(drop_group=0.3),
    }
    compare(trials, DOMAINS)


def methods() -> None:
    def on_bids(env: envs_jax.Environment, seed: int, budget: float) -> float:
        algo = tpgjax.Sarsa(env, base=evolved(env.name, seed), agents=2, episodes=500)
        return score(train_within(algo, seed, budget - 3e6), EPISODES)

    def discovery(env: envs_jax.Environment) -> tpgjax.Algorithm:
        # A generation must be a small part of the budget.
        episodes = 200 if env.name in DOMAINS else 10
        return tpgjax.FeatureDiscovery.preset("paper", env, episodes=episodes)

    trials = {"`tpg`": within(tpgjax.TPG), "`feature-discovery`": within(discovery)}
    compare(trials, dict.fromkeys(CONTROL, 6e6) | DOMAINS)
    trials = {
        "Sarsa, hand-coded": within(lambda env: tpgjax.Sarsa(env, agents=2, episodes=500)),
        "Sarsa on the bids": on_bids,
    }
    compare(trials, {"knight-joust": 4e6})


def defaults() -> None:
    """Whole runs of `tpgjax train ENV`, and the steps until CartPole is solved."""
    for name in *DOMAINS, "cartpole-continuous":
        env = envs_jax.make(name)
        results = tpgjax.train_many([tpgjax.best_for(env)(env)] * 10, SEEDS[:10])
        scores = [score(result.policy, EPISODES) for result in results]
        steps = np.mean([result.history.env_steps.sum() for result in results])
        print(
            f"{name}: {interval(scores)}, worst {min(scores):.4g}; {steps / 1e6:.0f} M steps",
            flush=True,
        )

    def steps_to_solve(algo: tpgjax.TPG, seed: int) -> float:
        for state, steps in generations(algo, seed):
            policy, key = champion(algo, state).trimmed(), jax.random.key(2**30 + seed)
            if tpgjax.evaluate(policy, algo.env, key, 256).mean() >= 475 or steps > 1e8:
                break
        return steps

    env = envs_jax.make("cartpole")
    for name, algo in ("thesis", tpgjax.TPG.preset("paper", env)), ("defaults", tpgjax.TPG(env)):
        steps = [steps_to_solve(algo.replace(finalists=1), seed) for seed in SEEDS]
        print(f"{name}: a median of {np.median(steps) / 1e6:.2f} M steps to reach 475", flush=True)


PARTS = {part.__name__: part for part in (search, heads, features, methods, defaults)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS, help="by default, all")
parser.add_argument("--quick", action="store_true", help="a tiny run, to check the script")
options = parser.parse_args()
SEEDS, EPISODES = (range(2), 32) if options.quick else (range(20), 10_000)
tpgjax.use_all_cores()
for name in [options.part] if options.part else PARTS:
    PARTS[name]()
