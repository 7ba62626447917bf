"""What a Gymnasium environment may return, in this process and in workers."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import envs_jax
from envs_jax import InputError
from envs_jax.own_code import own_failure
from tpgjax.evaluation.workers import run_jobs, use_workers

SPACE = spaces.Dict(
    gear=spaces.Discrete(3, start=1),
    pair=spaces.Tuple([spaces.Box(0, 1, (2, 1)), spaces.Box(0, 9, (1,), np.uint8)]),
    small=spaces.MultiDiscrete([100, 3], dtype=np.int8, start=[28, 0]),
)
GOOD = {"gear": 3, "pair": ([[5.0], [-5]], [200.0]), "small": np.array([127, 0])}
MISFITS = [
    (GOOD | {"gear": 0}, r"observation\['gear'\] must be a whole number from 1 to 3, not 0"),
    (GOOD | {"gear": 1.5}, "from 1 to 3, not 1.5"),
    (GOOD | {"gear": None}, r"observation\['gear'\] is None"),
    (GOOD | {"small": [28, 256]}, r"\['small'\]\[1\] must be a whole number from 0 to 2, not 256"),
    (GOOD | {"pair": ([[0, 0]], [0])}, r"\[0\] has the shape \(1, 2\), but its space \(2, 1\)"),
    (GOOD | {"pair": (np.ma.masked_all((2, 1)), [0])}, r"\[0\]\[0, 0\] is masked"),
    (GOOD | {"pair": ([[0], [0]],)}, "must be a tuple of 2, not a tuple of 1"),
    ({"gear": 1}, "lacks the key 'pair'"),
    (None, "lacks the key 'gear'"),
    (GOOD | {"pair": ([[0], [0]], [0.5])}, "of its space's type, uint8, not 0.5"),
]


class Stubborn(Exception):
    """It does not survive pickling."""

    def __init__(self, code, lock):
        super().__init__(f"code {code}")
        self.lock = lock


class Scripted(gymnasium.Env):
    """Its seed says what goes wrong on a step. Its reward, flags and info are always untidy."""

    observation_space, action_space = SPACE, spaces.Discrete(2)

    def __init__(self, first=GOOD, reward=(2,), only_in=None):
        self.first, self.reward = first, reward
        if only_in not in (None, os.getpid()):
            raise OSError("the port is taken")

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        return self.first, {"ragged": np.zeros(seed + 1)} if seed < 2 else None

    def step(self, action):
        if self.seed == 1:
            return {}["fuel"]
        if self.seed == 2:
            raise Stubborn(7, threading.Lock())
        obs = MISFITS[self.seed - 10][0] if self.seed >= 10 else GOOD
        info = {"alarm": np.zeros(self.seed + 1) if self.seed else 1}
        return obs, np.array(self.reward), np.array([True]), np.zeros(1), info


gymnasium.register("Scripted-v0", f"{__name__}:Scripted", max_episode_steps=5)


def one_step(copies, seed):
    copies.reset([0, 1], [0, seed])
    return copies.step([0, 1], np.zeros(2, np.int32))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("in_threads", [False, True])
def test_each_step_is_tidied_or_refused(in_threads):
    env = envs_jax.make("gymnasium:Scripted-v0", copies=2)

    def step(seed):
        return run_jobs(env, one_step, [seed])[0]

    with ThreadPoolExecutor(1) as threads, use_workers(*(1, threads) if in_threads else [0]):
        obs, *rest = step(3)
        assert [each.tolist() for each in rest] == [[2, 2], [1, 1], [0, 0]]
        inputs = dict(zip(env.input_names, obs[1], strict=True))
        expected = {"gear_is_3": 1, "pair_0_0_0": 5, "pair_0_1_0": -5, "pair_1_0": 200}
        expected |= {"small_0_is_127": 1, "small_1_is_0": 1}
        assert {name: value for name, value in inputs.items() if value} == expected

        for i, (_, message) in enumerate(MISFITS):
            with pytest.raises(InputError, match=f"^gymnasium:Scripted-v0: after step.*{message}"):
                step(10 + i)
        for seed, kind, text in (
            (1, KeyError, "KeyError: 'fuel'"),
            (2, Exception, "Stubborn: code 7"),
        ):
            with pytest.raises(kind) as caught:
                step(seed)
            assert own_failure(caught.value).startswith(f"{text}, in {__file__}, line ")
            assert not in_threads or "in step" in caught.value.__notes__[0]


@pytest.mark.slow
def test_a_worker_that_cannot_make_its_copy_says_why():
    env = envs_jax.make("gymnasium:Scripted-v0", only_in=os.getpid())
    with use_workers(1), pytest.raises(OSError, match="port is taken"):
        run_jobs(env, one_step, [0])


def test_make_and_an_agents_inputs_refuse_the_same():
    env = envs_jax.make("gymnasium:Scripted-v0")
    for obs, message in MISFITS:
        with pytest.raises(InputError, match=f"after reset.*{message}"):
            env.replace(first=obs)
    for obs, message in MISFITS[:-1]:  # An agent need not store a value in the space's type.
        with pytest.raises(InputError, match=message):
            env.inputs_of(obs)
    with pytest.raises(InputError, match=r"reward must be one number, not .* \(2,\)"):
        env.replace(reward=(1, 2))
    assert pickle.loads(pickle.dumps(env)) == env


def test_a_series_is_read_by_name_if_it_has_the_inputs_names():
    env = envs_jax.make("gymnasium:MountainCar-v0")
    assert env.inputs_of(pd.Series({"x1": 1, "x0": 2})).tolist() == [2, 1]
    assert env.inputs_of(pd.Series({"velocity": 1, "position": 2})).tolist() == [2, 1]
    assert env.inputs_of(pd.Series({"place": 1, "speed": 2})).tolist() == [1, 2]
