"""What the experiments share: their options, their test, and their summary."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import tpgjax

FINALISTS = 20  # The thesis takes the fittest root; we choose on validation episodes.


@dataclasses.dataclass
class Study:
    """One experiment, at full size or quick."""

    out: Path
    quick: bool

    @staticmethod
    def from_command_line(description: str | None) -> "Study":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--out", type=Path, default=Path("runs", Path(sys.argv[0]).stem))
        parser.add_argument("--quick", action="store_true", help="a tiny run, to check the script")
        study = Study(**vars(parser.parse_args()))
        study.out.mkdir(parents=True, exist_ok=True)
        tpgjax.use_all_cores()
        return study

    def seeds(self, count: int = 20) -> range:
        return range(1 if self.quick else count)

    def train(self, algo: tpgjax.Algorithm, seed: int) -> tpgjax.Result:
        """Train, and choose the champion on validation episodes."""
        tiny = {"generations": 2, "rounds": 1, "finalists": 1} if self.quick else {}
        changes = {"finalists": FINALISTS} | tiny
        return tpgjax.train(
            algo.replace(**{k: v for k, v in changes.items() if k in algo.settings()}), seed=seed
        )

    def test(self, name: str, results: list[tpgjax.Result], episodes: int = 1000) -> np.ndarray:
        """Print a summary, and return the scores [runs, episodes] on the same unseen episodes."""
        episodes = min(episodes, 32) if self.quick else episodes
        scores = np.array(
            [tpgjax.evaluate(r.policy, r.policy.env, test_key(), episodes) for r in results], float
        )
        means = scores.mean(1)
        print(
            f"{name}: mean {scores.mean():.2f}, standard deviation {scores.std():.2f}, "
            f"worst run {means.min():.2f}, {(means == 500).sum()} of {len(means)} perfect"
        )
        return scores


def test_key() -> Any:
    """Return the key of the test episodes, which is no training seed's."""
    return jax.random.key(2**31)
