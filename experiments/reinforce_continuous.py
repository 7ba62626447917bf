"""REINFORCE on a champion's bids, on continuous CartPole (thesis sections 4.2.2 and 5.2.2)."""

import figures
from study import Study

import envs_jax
import tpgjax

study = Study.from_command_line(__doc__)
algo = tpgjax.TPGReinforce.preset("paper", envs_jax.make("cartpole-continuous"))
bases = [study.train(algo.earlier_stage(), seed) for seed in study.seeds()]
figures.overview(study.out / "tpg.png", bases, study.test("TPG alone", bases))

heads = [study.train(algo.replace(base=base.policy), seed) for seed, base in enumerate(bases)]
scores = study.test("REINFORCE", heads)
figures.overview(
    study.out / "reinforce-continuous.png", heads, scores, "episode", algo.updates * algo.batch
)
