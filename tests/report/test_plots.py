"""Drawings and plots."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import tpgjax
from tests.helpers import STORED, load_content, policy_content
from tpgjax.export.edges import Edge
from tpgjax.report.figures import svg
from tpgjax.report.graph_plot import _layout
from tpgjax.report.weight_plot import panels

NAME = '_$a^$ <b>&amp; "日本"\\N\x01'


def texts(figure):
    return [each.strip() for each in ElementTree.fromstring(svg(figure)).itertext()]


@pytest.fixture
def classifier(tmp_path):
    learners = [{"action": 0, "program": []}, {"action": 1, "program": ["add r0 $spin"]}]
    content = policy_content([[0, 1], [0, 2, 1]], [*learners, {"team": 0, "program": []}])
    content["environment"] |= {"name": "classification", "settings": {"classes": ["a", NAME]}}
    wins = np.zeros((2, 8), int)
    wins[0, :2], wins[1, :2] = (10, 60), (30, 70)
    return load_content(tmp_path, content), wins


def test_a_graph_shows_its_busiest_edges_as_heavy_as_they_are_used(classifier):
    (axes,) = (figure := tpgjax.plot_graph(*classifier)).axes
    widths = [patch.get_linewidth() for patch in axes.patches]
    assert np.argsort(widths).tolist() == [2, 0, 3, 1]
    assert 'action _$a^$ <b>&amp; "日本"\\N\\x01' in texts(figure)
    shown = texts(tpgjax.plot_graph(*classifier, most=2))
    assert [each for each in shown if "%" in each] == ["70%", "60%"]
    with pytest.raises(tpgjax.InputError, match="wins have the shape"):
        tpgjax.plot_graph(classifier[0], [[1]])


def test_the_longest_chain_can_be_laid_out():
    chain = [Edge(team, 0, team - 1, "", [], None) for team in reversed(range(500))]
    assert len(_layout(499, chain)) == 501


def test_dot_has_every_edge_and_plain_names(classifier):
    dot = tpgjax.to_dot(*classifier)
    assert re.findall(r"penwidth=([\d.]+)", dot) == ["3.42", "7.18", "0.60", "1.54", "6.24"]
    assert dot.count("dashed") == 1
    assert r'team1 -> team0 [label="70%\lbid = 0\l"' in dot
    assert r'label="action _$a^$ <b>&amp;amp; \"日本\"\\N\\x01\l"' in dot


def test_curves_are_medians_of_what_there_is():
    figure = tpgjax.plot_curves({NAME: [[1, 2, 9], [3, -np.inf], [8, 4]]})
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[1, 3], [2, 3], [3, 9]]
    assert any(each.startswith("_$a^$ <b>") for each in texts(figure))
    (line,) = tpgjax.plot_curves({"long": [np.arange(10**5)]}).axes[0].lines
    assert (len(line.get_xdata()), line.get_xdata()[-1]) == (400, 10**5)


def test_scores_come_with_students_interval():
    _, interval, mean = tpgjax.plot_sweep({"a": [1, 2, 3]}).axes[0].lines
    np.testing.assert_allclose([*interval.get_xdata(), *mean.get_xdata()], [-0.484, 4.484, 2], 1e-3)
    bars = tpgjax.plot_scores(dict(enumerate([*range(1000), -np.inf]))).axes[0].patches
    assert sum(bar.get_height() for bar in bars) == 1000


def test_weights_are_plotted_where_the_agent_uses_them():
    env = tpgjax.load_policy(STORED / "features-1.json").env
    features = tpgjax.parse_features("Point-XY(player)[0.3], Point-XY(player)[0.8]", env)
    weights = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    (panel,) = panels(policy := tpgjax.FeaturePolicy(env, features, weights))
    for i, j in itertools.product([0, 17, 44], [8, 59]):
        obs = np.float32([i + 0.5, j + 0.5, 0, 0]) * 24 / 60
        values = weights[np.asarray(tpgjax.encode(features, obs))].sum(0)
        np.testing.assert_allclose(panel.weights[i, j], values - values.mean(), atol=1e-5)
    with pytest.raises(tpgjax.InputError, match="a feature agent has no graph"):
        tpgjax.plot_graph(policy)
