"""The whole command from cold and from the cache, on more cores, and with more roots."""

import tempfile
from pathlib import Path
from statistics import median

from harness import CORES, SCRATCH, pin, read_options, train


def middle(runs: tuple[dict, ...], key: str) -> float:
    return median(run[key] for run in runs)


def on_cores(cores: int, arguments: str) -> dict:
    pin(cores)
    return train(arguments, None)


quick = read_options(__doc__).quick
repeats = range(1 if quick else 3)
short = " --generations 1" * quick

caches = [None if quick else Path(tempfile.mkdtemp(dir=SCRATCH)) for _ in repeats]
cold, warm = zip(*((train(short, cache), train(short, cache)) for cache in caches), strict=True)
for name, runs in ("cold", cold), ("cached", warm):
    print(f"{name}: {middle(runs, 'wall'):.1f} s, {middle(runs, 'megabytes'):.0f} MB")

large = short or "--preset paper --set roots=2000"
one, two = zip(*((on_cores(1, large), on_cores(2, large)) for _ in repeats), strict=True)
seconds = middle(one, "train_seconds"), middle(two, "train_seconds")
print(
    f"{large}: {seconds[0]:.2f} s on one core, {seconds[1]:.2f} s on two: "
    f"{seconds[0] / seconds[1]:.2f}x"
)

for roots, seeds in {200: 1}.items() if quick else {200: 20, 2000: 10, 20_000: 3}.items():
    summary = on_cores(len(CORES), short or f"--preset paper --set roots={roots} --runs {seeds}")
    steps = sum(run["env_steps"] for run in summary["runs"])
    print(
        f"{roots} roots, mean of {seeds} seeds: {summary['train_seconds'] / seeds:.2f} s, "
        f"{steps / seeds / 1e6:.0f} M steps, {summary['megabytes']:.0f} MB"
    )
