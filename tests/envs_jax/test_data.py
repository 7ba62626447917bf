"""Tables, labels and observations are read as they were meant, or refused."""

import collections
import datetime

import numpy as np
import pandas as pd
import pytest

import tpgjax
from envs_jax import Classification, InputError
from envs_jax.adapters.data import table_of
from tests.helpers import load_content, policy_content

TABLE = np.array([[1.0, 10], [2, 20], [3, 40]])
FRAME = pd.DataFrame(TABLE, columns=["a", "b"])
SWAPPED = FRAME[["b", "a"]]
Y = ["x", "y", "x"]
DAYS = np.array(["2020-01-01", "2020-01-02", "2020-01-01"], "datetime64[ns]")


@pytest.mark.parametrize(
    "X",
    [
        SWAPPED,
        SWAPPED.assign(note="text", when=DAYS),
        pd.concat([SWAPPED, pd.DataFrame(TABLE, columns=["c", "c"])], axis=1),
        SWAPPED.astype({"a": "Int64", "b": "category"}),
        SWAPPED.to_records(index=False),
        SWAPPED.to_dict("list"),
        SWAPPED.to_dict("series"),
        SWAPPED.to_dict("records"),
        [row for _, row in SWAPPED.iterrows()],
        [*SWAPPED.itertuples()],
        pd.DataFrame(TABLE),
        np.ma.array(TABLE),
        [[1, "10"], [2.0, 20], [np.int8(3), "4e1"]],
    ],
)
def test_columns_are_matched_by_name_if_they_have_names(X):
    np.testing.assert_array_equal(table_of(X, ("a", "b")), TABLE)


def test_inputs_that_never_had_names_are_read_by_position():
    np.testing.assert_array_equal(table_of(FRAME, ("x0", "x1")), np.float32(TABLE))


@pytest.mark.parametrize(
    ("X", "names", "message"),
    [
        (FRAME, ("A", "B"), "no column of X has an expected name"),
        (FRAME.to_records(index=False), ("A", "B"), "pass a plain array"),
        (FRAME.to_dict("list"), ("x0", "x1"), "expected name"),
        (FRAME.to_dict("list"), ("0", "1"), "expected name"),
        (pd.DataFrame(TABLE)[[1, 0]], ("a", "b"), "expected name"),
        (FRAME, ("a", "B"), "missing column of X 'B'; did you mean 'b'"),
        (FRAME[["a", "b", "a"]], ("a", "b"), "'a' appears 2 times"),
        ([{"a": 1, "b": 2}, {"a": 1}], ("a", "b"), r"missing column of X\[1\] 'b'"),
    ],
)
def test_other_names_are_refused(X, names, message):
    with pytest.raises(InputError, match=message):
        table_of(X, names)


def test_the_names_of_a_task():
    for X, given, names, table in [
        (FRAME.to_records(index=False), (), ("a", "b"), TABLE),
        (pd.DataFrame(TABLE), (), ("0", "1"), TABLE),
        (SWAPPED, ("a", "b"), ("a", "b"), TABLE),
        (SWAPPED, ("b", "c"), ("b", "c"), TABLE[:, ::-1]),
    ]:
        task = Classification(X, Y, given)
        assert (task.input_names, task.X.tolist()) == (names, table.tolist())
    task = Classification(FRAME, Y)
    assert task.replace(X=SWAPPED).X.tolist() == TABLE.tolist()
    with pytest.raises(InputError, match="expected name"):
        task.replace(X=SWAPPED.rename(columns=str.upper))
    with pytest.raises(InputError, match="input name 'a' appears 2 times"):
        Classification(TABLE, Y, ("a", "a"))


@pytest.mark.parametrize(
    ("y", "classes", "labels"),
    [
        (pd.Series([np.int64(3), np.uint8(7), 3], dtype=object), (), (3, 7)),
        ([3, 7, 3], np.array([np.int32(3), np.int64(7)], object), (3, 7)),
        (pd.Series(Y, index=[7, 8, 9], dtype="category"), (), ("x", "y")),
        (pd.DataFrame({"y": [np.str_(label) for label in Y]}), (), ("x", "y")),
        (np.ma.array([False, True, False]), (), (False, True)),
        (["eng", "nan", "eng"], (), ("eng", "nan")),
        (np.array(["eng", "nan", "eng"]), ("eng", "nan"), ("eng", "nan")),
    ],
)
def test_labels_in_any_container(y, classes, labels):
    task = Classification(FRAME, y, classes=classes)
    assert (task.y.tolist(), repr(task.labels)) == ([0, 1, 0], repr(labels))


@pytest.mark.parametrize(
    "y",
    [
        *(["x", missing, "y"] for missing in [np.nan, None, pd.NA, pd.NaT, np.ma.masked, 1]),
        *([0, missing, 1] for missing in [np.nan, np.inf, None, np.datetime64("NaT"), "1", 1j]),
        np.array(["x", np.nan, "y"]),
        np.ma.masked_equal([0, -1, 1], -1),
        pd.Series([0, None, 1], dtype="Int64"),
        pd.Series(["x", None, "y"], dtype="category"),
    ],
)
def test_a_missing_or_odd_label_is_named(y):
    with pytest.raises(InputError, match=r"^y\[1\]"):
        Classification(FRAME, y)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ma.masked_equal(TABLE, 20), Y, r"X\[1, 1\] is masked"),
        ([*np.ma.masked_equal(TABLE, 20)], Y, r"X\[1, 1\] is masked"),
        (FRAME.assign(b=pd.array([1, None, 2], "Int64")), Y, r"X\[1, 1\] \('b'\) is not a finite"),
        (FRAME.assign(b=DAYS), Y, r"X\['b'\]\[0\] is np.datetime64"),
        (FRAME.assign(b=DAYS - DAYS[0]), Y, r"X\['b'\]\[0\] is np.timedelta64"),
        ([[1], [DAYS[0]], [2]], Y, r"X\[1, 0\] is np.datetime64"),
        ([[1], [datetime.date(2020, 1, 1)], [2]], Y, r"X\[1, 0\] is datetime"),
        ([[1], [2j], [2]], Y, r"X\[1, 0\] is 2j"),
        (TABLE * 1j, Y, r"X\[0, 0\] is np.complex"),
        ([[1], [10**400], [2]], Y, r"X\[1, 0\] is not a finite"),
        ([[1], [2, 3], [2]], Y, "X does not form an array"),
        (FRAME[["a", "a"]], Y, "'a' appears 2 times"),
        ({"a": [1, 2, 3], "b": [1, 2]}, Y, "differ in shape"),
        ({"a": FRAME.a, "b": FRAME.b[::-1]}, Y, r"X\['b'\] has the index of X\['a'\] in another"),
        (FRAME, pd.Series(Y)[[0, 2, 1]], "y has the index of X in another order: row 1 is 2"),
        (FRAME, DAYS, r"y\[0\]"),
        (FRAME.assign(b=1.7e9 + FRAME.b), Y, r"column 1 \('b'\) of X .* loses its variation"),
        (FRAME.assign(b=2**60 + np.arange(3)), Y, "column 1 .* loses its variation"),
        (TABLE * [1, 1e-42], Y, "column 1 of X .* loses its variation"),
    ],
)
def test_a_bad_cell_or_column_is_named(X, y, message):
    with pytest.raises(InputError, match=message) as caught:
        Classification(X, y)
    assert "\n" not in str(caught.value)


def test_any_units_and_constant_columns_pass():
    z = np.random.default_rng(0).normal(size=100)
    columns = [1e-20 * z, 1e20 * z, 1e-20 * (1000 + z), 47.6 + z / 1000, 0 * z, 0.3 + z - z]
    Classification(np.transpose(columns), z > 0)


def test_predict_and_the_agent_match_names(tmp_path):
    policy = load_content(tmp_path, policy_content())
    row = {"spin": 0, "angle": 1, "position": -1, "velocity": -1}  # By position, it pushes left.
    agent, frame = policy.agent(), pd.DataFrame([row])
    assert [tpgjax.predict(policy, X)[0] for X in (frame, frame.to_numpy())] == [1, 0]
    record = frame.to_records()[0]
    for named in row, pd.Series(row), record, collections.namedtuple("Row", row)(**row):
        assert agent(named) == 1
    assert agent(pd.Series([*row.values()])) == 0
    for bad, message in [
        (pd.Series(row).rename(str.upper), "no input has an expected name"),
        ({"angle": 1}, "missing input 'position'"),
        (row | {"spin": None}, "the input 'spin' is None"),
        (np.ma.masked_equal([0.0, 0, 1, 0], 1), r"observation\[2\] is masked"),
        (np.array([0, 0, 1j, 0]), "complex"),
    ]:
        with pytest.raises(InputError, match=message):
            agent(bad)
