import envs_jax
import tpgjax
from tests.helpers import STORED
from tpgjax.files.config import Config, read_config


def test_every_setting_survives_the_round_trip(tmp_path):
    algo = tpgjax.TPG.preset(
        "paper", envs_jax.make("cartpole", gravity=1.62), instructions="canonical"
    )
    config = Config(algo, range(5, 8))
    (tmp_path / "config.toml").write_text(config.toml(), "utf-8-sig", newline="\r\n")
    assert Config.of(read_config(tmp_path / "config.toml")) == config


def test_a_stored_config_of_version_1_opens(cartpole):
    config = Config.of(read_config(STORED / "config-1.toml"))
    assert config == Config(tpgjax.TPG.preset("paper", cartpole), range(1, 2))
