"""Drawings of the environments, and episodes as GIFs."""

import io
import math
import shutil
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

import envs_jax
import tpgjax
from envs_jax.shapes import OURS, THEIRS, Disc, Line, Polygon, rectangle
from tests.helpers import Guess, guess_policy, load_content, policy_content
from tpgjax.evaluation.scoring import key_of_test
from tpgjax.report import painting
from tpgjax.report.animation import MAX_FRAMES, animation

KEY = jax.random.key(0)


def place(picture, color):
    """Where a colour is, as fractions of the picture from its lower left."""
    pixels = np.asarray(picture.convert("RGB"), int)
    rows, columns = np.nonzero(abs(pixels - ImageColor.getrgb(color)).max(2) < 16)
    assert len(rows) > 10
    return np.array([columns.mean() / picture.width, 1 - rows.mean() / picture.height])


def frames(content):
    return [frame.copy() for frame in ImageSequence.Iterator(Image.open(io.BytesIO(content)))]


@pytest.fixture
def captions(monkeypatch):
    seen, gif = [], painting.gif
    monkeypatch.setattr(painting, "gif", lambda *given: seen.extend(given[1]) or gif(*given))
    return seen


@pytest.mark.parametrize(
    ("name", "inputs", "color", "way"),
    [
        ("cartpole", {"position": 1}, OURS, (1, 0)),
        ("cartpole-continuous", {"angle": -0.5}, THEIRS, (-1, -1)),
        ("pendulum", {"cos": 0, "sin": 1}, OURS, (-1, -1)),
        ("acrobot", {"cos1": 0, "sin1": 1}, OURS, (1, 1)),
        ("acrobot", {"cos2": 0, "sin2": -1}, THEIRS, (-1, 1)),
        ("mountain-car", {"position": 0.5}, OURS, (1, 1)),
        ("mountain-car-continuous", {"position": -0.5}, OURS, (-1, -1)),
        ("knight-joust", {"player_y": 9}, OURS, (0, 1)),
        ("keepaway", {"taker2_x": 20}, THEIRS, (1, 0)),
        ("mini-soccer", {"opponent_x": 9}, THEIRS, (1, 0)),
    ],
)
def test_a_drawing_follows_its_inputs(name, inputs, color, way):
    env = envs_jax.make(name)
    start = {each: float(each.startswith("cos")) for each in env.input_names}
    start |= {"opponent_y": 5, "taker1_y": 9, "taker2_y": 20}
    scenes = [[*map(painting.outline, env.draw(obs))] for obs in (start, start | inputs)]
    before, after = (place(picture, color) for picture in painting.paint(scenes))
    assert tuple(np.sign(np.round(after - before, 2))) == way


def test_eval_writes_the_first_test_episode(tpgjax_command, tmp_path, captions):
    policy = load_content(tmp_path, policy_content())
    printed = tpgjax_command("eval policy.json --episodes 1 --seed 3 --gif new/one.gif").out
    pictures = frames((tmp_path / "new/one.gif").read_bytes())
    (total,) = tpgjax.evaluate(policy, policy.env, key_of_test(3), 1)
    assert total > MAX_FRAMES >= len(pictures) == len(captions) > MAX_FRAMES / 2
    assert captions[-1].split() == ["step", f"{total:g}", "return", f"{total:g}"]
    assert f"max {total:g}" in printed
    assert sum(picture.info["duration"] for picture in pictures) < 12_000
    assert pictures[-1].convert("RGB").getpixel((0, 0)) == (255, 255, 255)

    shutil.copy("policy.json", "policy.gif")
    for arguments, message in [
        ("policy.json --gif policy.json", "must end in .gif"),
        ("policy.gif --gif policy.gif", "the policy itself"),
        ("policy.json --gif policy.json/two.gif", "two.gif: "),
        ("policy.json --gif two.gif --episodes 0", "episodes must be"),
    ]:
        assert message in tpgjax_command(f"eval {arguments}", 2).err
    assert Path("policy.gif").read_text() == Path("policy.json").read_text()
    assert not Path("two.gif").exists()


def test_an_own_drawing_shows_the_end_and_the_discounted_return(tmp_path, captions):
    class Drawn(Guess):
        discount, max_steps = 0.5, 3

        def step(self, key, state, action):
            state, step = super().step(key, state, action)
            return state, step._replace(obs=step.obs.at[1].set(5))

        def draw(self, obs):
            return [rectangle((-2, -2), (6, 2)), Disc((obs["noise"], 0), 0.5, "red")]

    pictures = frames(animation(guess_policy(tmp_path, Drawn()), Drawn(), KEY))
    assert [caption.split()[-1] for caption in captions] == ["0", "1", "1.5", "1.75"]
    assert place(pictures[0], "red")[0] < 0.5 < 0.8 < place(pictures[-1], "red")[0]


def test_what_cannot_be_drawn_is_refused_by_name(tmp_path, monkeypatch):
    class Wrong(Guess):
        def draw(self, obs):
            return obs["angle"] if scene == "angle" else scene

    policy, scene = guess_policy(tmp_path, Guess()), "angle"
    with pytest.raises(tpgjax.InputError, match="cannot draw guess: it has no draw method"):
        animation(policy, Guess(), KEY)
    episode = np.zeros((2, 2)), np.zeros(1)
    monkeypatch.setattr("tpgjax.report.animation.one_episode", lambda *given: episode)
    with pytest.raises(tpgjax.InputError, match="cannot draw guess: .* reads 'angle'"):
        animation(policy, Wrong(), KEY)
    shapes = Disc((0, math.nan), 1), Disc((0, 0), 1, "bleu"), Line([0, 1], 1), Polygon([(0, 0)]), 3
    for scene in None, [], *([shape] for shape in shapes):  # noqa: B007
        with pytest.raises(tpgjax.InputError, match="cannot draw guess: .*shape"):
            animation(policy, Wrong(), KEY)


class Slider(gymnasium.Env):
    """A red bar that moves right on each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, pygame=True):
        self.render_mode, self.pygame = render_mode, pygame

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(1, np.float32), 2.0, False, False, {}

    def render(self):
        if not self.pygame:
            raise gymnasium.error.DependencyNotInstalled("pygame is not installed")
        pixels = np.zeros((20, 600, 3), np.uint8)
        pixels[:, self.time : self.time + 50, 0] = 255
        return pixels


class Unseen(Slider):
    metadata = {"render_modes": []}  # noqa: RUF012


def test_gymnasium_draws_itself(tmp_path, captions):
    for kind in Slider, Unseen:
        gymnasium.register(kind.__name__, kind, max_episode_steps=451, disable_env_checker=True)
    env = envs_jax.make("gymnasium:Slider")
    content = policy_content([[0]], [{"action": 0, "program": []}])
    content["environment"] = {"name": env.name, "inputs": list(env.input_names), "actions": 2}
    pictures = frames(animation(policy := load_content(tmp_path, content, env=env), env, KEY))
    assert [int(caption.split()[1]) for caption in captions] == [*range(0, 451, 4), 451]
    assert captions[-1].endswith("902")
    assert pictures[0].width == painting.WIDTH
    assert place(pictures[0], "red")[0] < 0.1 < 0.7 < place(pictures[-1], "red")[0]
    with pytest.raises(tpgjax.InputError, match="gymnasium:Slider: pygame is not installed"):
        animation(policy, env.replace(pygame=False), KEY)
    unseen = envs_jax.make("gymnasium:Unseen")
    with pytest.raises(tpgjax.InputError, match="gymnasium:Unseen: it has no render mode"):
        animation(policy._replace(env=unseen), unseen, KEY)
