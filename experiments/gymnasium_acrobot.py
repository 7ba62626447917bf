"""Feature discovery with its defaults on Gymnasium's Acrobot, which declares no components.

If it is stopped, the same command goes on from its last checkpoint.
"""

import numpy as np
from study import Study, test_key

import envs_jax
import tpgjax

study = Study.from_command_line(__doc__)
tiny = {"generations": 1, "agents": 4, "episodes": 1, "validation_episodes": 2}
algo = tpgjax.FeatureDiscovery(envs_jax.make("gymnasium:Acrobot-v1"), **tiny if study.quick else {})
for seed in study.seeds(3):
    result = tpgjax.train(algo, seed=seed, checkpoints=study.out / f"seed-{seed}")
    returns = tpgjax.evaluate(result.policy, algo.env, test_key(), 2 if study.quick else 100)
    steps, groups = result.env_steps, result.policy.features.count
    print(
        f"seed {seed}: mean {np.mean(returns):.1f} in {len(returns)} episodes, with {groups}"
        f" groups, after {steps / 1e6:.2f} M steps and {result.train_seconds:.0f} s",
        flush=True,
    )
