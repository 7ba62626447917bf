"""Each algorithm on one GPU, at the papers' size and at one that fills the chip.

It first checks a generation against the CPU. It needs no C compiler.
"""

import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from harness import read_options

import envs_jax
import tpgjax

SECONDS = 10  # A case stops after the generation in which it passes this.
TOLERANCE = 0.03  # The dynamics amplify rounding, so the two sides agree only statistically.
CPU, ACCELERATOR = (jax.devices("cpu")[0], "row-by-row"), (jax.devices()[0], "lock-step")


class Case(NamedTuple):
    name: str
    algo: tpgjax.Algorithm
    seeds: int = 1
    is_checked: bool = False


@contextlib.contextmanager
def on(device: Any, schedule: str) -> Any:
    with jax.default_device(device), tpgjax.use_devices([device]), tpgjax.use_schedule(schedule):
        yield


def compiled(case: Case, place: Any) -> tuple[Any, Any]:
    """Return the first states of a case's seeds, and its step for all of them."""
    with on(*place):
        states = jax.jit(jax.vmap(case.algo.init))(jax.random.split(jax.random.key(0), case.seeds))
        step = jax.jit(jax.vmap(lambda algo, state: algo.step(state), (None, 0)))
        return states, step.lower(case.algo, states).compile()


def check(case: Case, states: Any, step: Any, cpu_step: Any) -> None:
    ours, theirs = (
        step(case.algo, states)[1],
        cpu_step(case.algo, jax.device_put(states, CPU[0]))[1],
    )
    gaps = [abs(getattr(ours, key).item() / getattr(theirs, key).item() - 1) for key in CHECKED]
    print(f"{case.name}: {' and '.join(CHECKED)} differ from the CPU's by {max(gaps):.2%} at most")
    if not max(gaps) <= TOLERANCE:
        sys.exit(f"That is more than {TOLERANCE:.0%}.")


def measure(case: Case, states: Any, step: Any) -> str:
    """Time whole generations from the first on, as far as the pools have room."""
    jax.block_until_ready(step(case.algo, states))
    seconds, steps = [], []
    while len(seconds) < case.algo.iterations and sum(seconds) < SECONDS:
        start = time.perf_counter()
        states, info = jax.block_until_ready(step(case.algo, states))
        if np.any(states.overflow):
            break
        seconds.append(time.perf_counter() - start)
        steps.append(np.sum(info.env_steps, dtype=float))
    rate = sum(steps) / sum(seconds) / 1e6
    return f"{case.name:<44}{len(seconds):>3} generations {sum(seconds):6.2f} s {rate:7.1f} M/s"


def cases() -> list[Case]:
    cartpole, real = envs_jax.make("cartpole"), envs_jax.make("cartpole-continuous")
    paper, large = tpgjax.TPG.preset("paper", cartpole), {"roots": 4096, "episodes": 128}
    with on(*CPU):
        base = tpgjax.train(paper).policy
    head = tpgjax.TPGReinforce.preset("paper", cartpole, base=jax.device_get(base))
    joust, keepaway, soccer = (
        tpgjax.FeatureDiscovery.preset("paper", envs_jax.make(name))
        for name in ("knight-joust", "keepaway", "mini-soccer")
    )
    return [
        Case("tpg, paper", paper, is_checked=True),
        Case("tpg, paper, 4,096 × 128", paper.replace(**large)),
        Case("tpg, defaults, 4,096 × 128", tpgjax.TPG(cartpole, **large)),
        Case("tpg, defaults, 256 seeds", tpgjax.TPG(cartpole), 256),
        Case("tpg-memory, paper", tpgjax.TPGMemory.preset("paper", real), is_checked=True),
        Case("tpg-memory, defaults, 4,096 × 128", tpgjax.TPGMemory(real, **large)),
        Case("tpg-reinforce, paper", head, is_checked=True),
        Case("tpg-reinforce, paper, 2,048 restarts", head.replace(restarts=2048)),
        Case("feature-discovery, knight-joust", joust, is_checked=True),
        *(
            Case(f"feature-discovery, {algo.env.name}, 256 seeds", algo, 256)
            for algo in (joust, keepaway, soccer)
        ),
    ]


CHECKED = "median", "env_steps"
if read_options(__doc__).quick:
    todo = [
        Case("sarsa", tpgjax.Sarsa(envs_jax.make("knight-joust"), generations=1), is_checked=True)
    ]
elif ACCELERATOR[0].platform == "cpu":
    sys.exit("JAX finds no GPU. Install a build for one, such as jax[cuda13].")
else:
    todo = cases()

print(f"{ACCELERATOR[0].device_kind}, jax {jax.__version__}")
checked = [case for case in todo if case.is_checked]
with ThreadPoolExecutor() as pool:  # Compilation takes most of the time.
    on_cpu = pool.map(compiled, checked, [CPU] * len(checked))
    ready = list(pool.map(compiled, todo, [ACCELERATOR] * len(todo)))
    cpu_steps = {case.name: step for case, (_, step) in zip(checked, on_cpu, strict=True)}
for case, (states, step) in zip(todo, ready, strict=True):
    if case.is_checked:
        check(case, states, step, cpu_steps[case.name])
for case, (states, step) in zip(todo, ready, strict=True):
    print(measure(case, states, step), flush=True)
