"""Actions from memory on continuous CartPole (thesis sections 4.3 and 5.3.2)."""

import figures
from study import Study

import envs_jax
import tpgjax

study = Study.from_command_line(__doc__)
algo = tpgjax.TPGMemory.preset("paper", envs_jax.make("cartpole-continuous"))
results = [study.train(algo, seed) for seed in study.seeds()]
figures.overview(study.out / "memory-continuous.png", results, study.test("memory", results))
