"""Held-out accuracy on scikit-learn's bundled data sets, beside a decision tree's."""

import argparse

import numpy as np
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

import envs_jax
import tpgjax

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a tiny run, to check the script")
quick = parser.parse_args().quick
tpgjax.use_all_cores()

names = ["bid-gp"] if quick else ["lgp", "bid-gp", "sbb", "tpg"]
print("| Data set |", " | ".join(f"`{name}`" for name in names), "| Decision tree |")
for data in ["iris"] if quick else ["iris", "wine", "breast_cancer", "digits"]:
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    # Each sample is held out once, and each fold has its own seed.
    folds = list(StratifiedKFold(2 if quick else 10, shuffle=True, random_state=0).split(X, y))
    predicted = np.zeros((len(names) + 1, len(y)), y.dtype)
    tasks = [envs_jax.Classification(X[seen], y[seen]) for seen, _ in folds]
    for row, name in enumerate(names):
        algos = [
            tpgjax.ALGORITHMS[name](task, **{"generations": 2} if quick else {}) for task in tasks
        ]
        for result, (_, held) in zip(
            tpgjax.train_many(algos, range(len(folds))), folds, strict=True
        ):
            predicted[row, held] = tpgjax.predict(result.policy, X[held])
    for seed, (seen, held) in enumerate(folds):
        tree = DecisionTreeClassifier(random_state=seed).fit(X[seen], y[seen])
        predicted[-1, held] = tree.predict(X[held])
    cells = [f"{100 * accuracy:.1f}" for accuracy in (predicted == y[None]).mean(1)]
    print("|", data.replace("_", " "), "|", " | ".join(cells), "|", flush=True)
