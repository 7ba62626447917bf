"""The feature paper's comparison of evolved with hand-coded features, on one domain."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from study import Study, test_key

import envs_jax
import tpgjax

TEST_EPISODES = 20 * 3000


def train(study: Study, algo: tpgjax.Algorithm, seeds: range) -> list[tpgjax.Result]:
    if study.quick:
        algo = algo.replace(generations=2, agents=1, episodes=10)
    return [tpgjax.train(algo, seed=seed) for seed in seeds]


def test(study: Study, results: list[tpgjax.Result]) -> np.ndarray:
    """Return each best policy's mean on the same unseen episodes, without exploration."""
    episodes = 10 if study.quick else TEST_EPISODES
    returns = [tpgjax.evaluate(r.policy, r.policy.env, test_key(), episodes) for r in results]
    return np.array(returns, float).mean(1)


def summarise(name: str, values: np.ndarray) -> None:
    spread = f" ± {values.std(ddof=1):.3g}" if len(values) > 1 else ""
    print(f"{name}: {values.mean():.4g}{spread}, from {values.min():.4g} to {values.max():.4g}")


def curve(axes: Axes, name: str, means: np.ndarray, episodes: int) -> None:
    """Draw the mean of means[runs, generations], in a band from the worst run to the best."""
    ends = episodes * np.arange(1, means.shape[1] + 1)
    axes.plot(ends, means.mean(0), label=name)
    axes.fill_between(ends, means.min(0), means.max(0), alpha=0.2)
    axes.set(title="Training, with exploration", xlabel="episodes", ylabel="mean return")
    axes.legend(loc="lower right")


def compare(domain: str, description: str | None) -> None:
    """Train both kinds of agent on ten seeds, print their scores, and draw them."""
    study, env = Study.from_command_line(description), envs_jax.make(domain)
    algo, seeds = tpgjax.FeatureDiscovery.preset("paper", env), study.seeds(10)
    evolved = train(study, algo, seeds)
    hand_coded = train(study, tpgjax.Sarsa.preset("paper", env), seeds)

    figure = Figure(figsize=(11, 4), layout="constrained")
    training, testing = figure.subplots(1, 2, width_ratios=[2, 1])
    curves = {
        "hand-coded": np.array([result.history.mean for result in hand_coded]),
        "evolved champion": np.array([result.history.best for result in evolved]),
        "evolved population": np.array([result.history.mean for result in evolved]),
    }
    for name, means in curves.items():
        summarise(f"{name}, end of training", means[:, -1])
        curve(training, name, means, algo.episodes)

    scores = {"hand-coded": test(study, hand_coded), "evolved": test(study, evolved)}
    for name, means in scores.items():
        summarise(f"{name}, best policy", means)
        testing.plot([name] * len(means), means, "o", alpha=0.6)
    testing.set(title="Best policy of each seed", ylabel="mean test return", xlim=(-0.5, 1.5))
    figure.savefig(study.out / f"{domain}.png", dpi=80)

    print("\nThe champions of the first seed:")
    history = evolved[0].history
    for i, (best, features) in enumerate(zip(history.best, history.features, strict=True)):
        print(f"{i + 1:>3} {best:>8.4g}  {features}")
    print(f"\nIts best policy, which scores {scores['evolved'][0]:.4g}:")
    print(tpgjax.listing(evolved[0].policy))
