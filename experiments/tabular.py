"""Sarsa(λ) with a table of all states of Knight Joust, in 20 trials (Mahjourian and Stone)."""

import comparison
from matplotlib.figure import Figure
from study import Study

import envs_jax
import tpgjax

study = Study.from_command_line(__doc__)
algo = tpgjax.TabularSarsa.preset("paper", envs_jax.make("knight-joust"))
results = comparison.train(study, algo, study.seeds(1))
means = results[0].history.mean
print(f"tabular, end of training: {means[-1]:.4g}")
print(f"tabular, best policy: {comparison.test(study, results)[0]:.4g}")

figure = Figure(figsize=(7, 4), layout="constrained")
comparison.curve(figure.subplots(), "tabular", means[None], algo.episodes)
figure.savefig(study.out / "tabular.png", dpi=80)
