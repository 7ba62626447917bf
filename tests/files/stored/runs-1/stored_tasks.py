"""The task of the stored `bid-gp` run."""

import numpy as np

import envs_jax

X = np.array([[i % 7, (3 * i) % 11] for i in range(40)]) * [1.0, 10.0] + [100.0, 0.0]
SIZES = envs_jax.Classification(X, np.where(X[:, 0] > 103, "large", "small"), ("width", "depth"))
