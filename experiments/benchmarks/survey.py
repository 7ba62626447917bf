"""Every algorithm on every environment, and sizes that nothing was tuned to.

Each case has one core and an empty cache. It runs the command, and then `survey_library.py`.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CORES, SCRATCH, read_options, train

import envs_jax
import tpgjax

options = read_options(__doc__, "pairs", "sizes")
HERE = Path(__file__).parent
os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), *sys.path])  # for `survey_tasks`
SIZES = [
    ("cartpole", "tpg", ""),
    *[("cartpole", "tpg", f"episodes={count}") for count in (1, 5, 1000)],
    *[("cartpole", "tpg", f"roots={count}") for count in (20, 5000)],
    ("cartpole", "tpg", "generations=500"),
    ("cartpole", "tpg", "instructions=canonical"),
    ("survey_tasks:Wide", "tpg", "env.inputs=4000 episodes=32"),
    ("gymnax:Breakout-MinAtar", "tpg", ""),
    *[("survey_tasks:samples", name, "") for name in ("tpg", "bid-gp")],
    *[("cartpole-continuous", "tpg-memory", f"episodes={count} roots=50") for count in (1, 200)],
    ("keepaway", "feature-discovery", "agents=20 episodes=5"),
    ("keepaway", "feature-discovery", "agents=5000 episodes=1"),
    ("keepaway", "feature-discovery", "agents=20 episodes=1000"),
    ("keepaway", "feature-discovery", "agents=20 episodes=20 generations=500"),
]
BRIEF = {"generations": 20, "rounds": 5}


def is_possible(env: str, algorithm: str) -> bool:
    try:
        return bool(tpgjax.ALGORITHMS[algorithm](envs_jax.make(env)))
    except tpgjax.InputError:
        return False


def measure(env: str, algorithm: str, settings: str) -> str:
    declared = tpgjax.ALGORITHMS[algorithm].settings()
    brief = {"generations": 5, "episodes": 200} if "alpha" in declared else BRIEF
    given = {name: value for name, value in brief.items() if name in declared}
    given |= dict(each.split("=") for each in settings.split())
    flags = " ".join(f"--set {name}={value}" for name, value in given.items())
    cache, core = tempfile.mkdtemp(dir=SCRATCH), free_cores.get()
    os.sched_setaffinity(0, [core])  # this thread, and what it starts
    try:
        cold = train(f"--algorithm {algorithm} {flags}", Path(cache), env)
        command = [sys.executable, HERE / "survey_library.py", cold["out"] / "config.toml", cache]
        library = json.loads(subprocess.check_output(command))
    except (SystemExit, subprocess.CalledProcessError) as error:
        return f"{algorithm} {env} {settings} failed: {str(error)[-300:]}"
    finally:
        free_cores.put(core)
    steps = cold["runs"][0]["env_steps"] / 1e6
    figures = [cold["wall"], cold["compile_seconds"], cold["megabytes"], cold["train_seconds"]]
    figures += [steps / cold["train_seconds"], *library]
    return f"{f'{algorithm} {env} {settings}':68}" + "".join(f"{x:9.4g}" for x in figures)


free_cores: queue.Queue[int] = queue.Queue()
for core in CORES:
    free_cores.put(core)
pairs = [(env, name, "") for name in tpgjax.ALGORITHMS for env in envs_jax.ENVIRONMENTS]
cases = SIZES if options.case == "sizes" else [case for case in pairs if is_possible(*case[:2])]
columns = (
    "cold s,compile,MB,train s,M step/s,import s,cached s,train s,1 ep ms,5 ep,1000 ep,agent µs"
)
print(f"{'':68}{'command':45}library\n{'':68}" + "".join(f"{c:>9}" for c in columns.split(",")))
with ThreadPoolExecutor(len(CORES)) as pool:
    for row in pool.map(lambda case: measure(*case), cases[: 1 if options.quick else None]):
        print(row, flush=True)
