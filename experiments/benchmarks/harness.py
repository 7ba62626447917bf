"""What the benchmarks share: the C yardsticks, the command line, and pinning to cores (Linux)."""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_temporary = tempfile.TemporaryDirectory()
SCRATCH = Path(_temporary.name)
PROGRAM = Path(sys.executable).with_name("tpgjax")
CORES = sorted(os.sched_getaffinity(0))


def read_options(description: str | None, *cases: str) -> argparse.Namespace:
    """Read the command line: `--quick`, and one of the cases if there are any."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a tiny run, to check the script")
    if cases:
        parser.add_argument("case", nargs="?", choices=cases, default=cases[0])
    return parser.parse_args()


def pin(cores: int) -> None:
    """Confine this process, and those that it starts from now on, to that many cores."""
    os.sched_setaffinity(0, CORES[:cores])


@functools.cache
def _compiled(name: str, *flags: str) -> Path:
    source, binary = Path(__file__).with_name(f"{name}.c"), SCRATCH / name
    subprocess.run(["cc", "-O3", "-march=native", *flags, "-o", binary, source, "-lm"], check=True)
    return binary


def yardstick(**options: Any) -> dict[str, Any]:
    """Run the scalar C program of TPG, and return what it prints."""
    command = [_compiled("tpg_cartpole", "-ffp-contract=off"), *_assignments(options)]
    return json.loads(subprocess.check_output(command))


def sarsa_yardstick(domain: str, mode: str, **options: Any) -> list[dict[str, Any]]:
    """Run the scalar C program of feature discovery, and return what it prints for each seed."""
    command = [_compiled("feature_discovery"), domain, mode, *_assignments(options)]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def _assignments(options: dict[str, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]


def train(arguments: str, cache: Path | None = None, env: str = "cartpole") -> dict[str, Any]:
    """Run `tpgjax train`. Returns its summary, folder, wall time and peak memory."""
    out = Path(tempfile.mkdtemp(dir=SCRATCH))
    command = [PROGRAM, "train", env, "--out", out, *arguments.split()]
    environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {})
    start = time.perf_counter()
    with open(out / "log", "w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit((out / "log").read_text())
    extras = {"wall": time.perf_counter() - start, "megabytes": usage.ru_maxrss / 1024, "out": out}
    return json.loads((out / "summary.json").read_text()) | extras


if "--quick" in sys.argv:
    train = functools.cache(train)  # A check of a script needs each run only once.
