"""A sweep of 64 runs against single warm runs, and a run that is killed 20 times."""

import json
import random
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import PROGRAM, SCRATCH, read_options

import envs_jax
import tpgjax

quick = read_options(__doc__).quick
tpgjax.use_all_cores()

seeds, rates = ([0], [0.3]) if quick else (list(range(16)), [0.1, 0.2, 0.3, 0.4])
plain = {} if quick else {"constants": False, "scale_inputs": False}
algo = tpgjax.TPG(envs_jax.make("cartpole"), generations=2 if quick else 40, **plain)
algos = [algo.replace(mutate_learner=rate) for rate in rates for _ in seeds]
seeds *= len(rates)
rounds = []
for _ in range(1 if quick else 3):
    swept = tpgjax.train_many(algos, seeds)
    single = [tpgjax.train(each, seed=seed) for each, seed in zip(algos, seeds, strict=True)]
    rounds.append([sum(r.train_seconds for r in side) / len(side) for side in (swept, single)])
in_sweep, alone = map(median, zip(*rounds, strict=True))
print(f"{len(algos)} runs: {in_sweep:.3f} s each in a sweep, {alone:.3f} s alone")


def command(*arguments: object) -> subprocess.Popen:
    return subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=log)


def outcome(folder: Path) -> list:
    runs = json.loads((folder / "summary.json").read_text())["runs"]
    files = [*sorted(folder.glob("seed-*/policy.json")), folder / "metrics.csv"]
    return [file.read_bytes() for file in files] + [run["env_steps"] for run in runs]


calm, rough, rng, kills = SCRATCH / "calm", SCRATCH / "rough", random.Random(0), 0
run = "train", "cartpole", "--runs", 1 if quick else 4, "--generations", 2 if quick else 3000
often = "--checkpoint-seconds", 0.3
with open(SCRATCH / "log", "w") as log:
    command(*run, "--out", calm).wait()
    process = command(*run, "--out", rough, *often)
    while not (rough / "config.toml").exists():
        time.sleep(0.05)
    for _ in range(1 if quick else 20):
        time.sleep(0 if quick else rng.uniform(3, 8))  # Starting takes about five seconds.
        kills += process.poll() is None
        process.kill()
        process.wait()
        process = command("resume", rough, *often)
    process.wait()
verdict = "alike" if outcome(calm) == outcome(rough) else "DIFFERENT"
print(f"left alone and killed {kills} times: policies and metrics are {verdict}")
