"""Differences of storage and row identity neither count as a shift nor mask one."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skda import diagnose
from skda._data.identifiers import find_identifier_columns
from skda._data.schema import read_tables
from skda._preprocessing.table_pair import TablePair
from skda.auto._shift_estimate import estimate_shift
from skda.metrics import domain_auc, mmd_test

ROW_COUNT = 400
ROW_INDICES = np.arange(2 * ROW_COUNT)
IS_TARGET = ROW_INDICES >= ROW_COUNT


def make_table(seed, row_count=ROW_COUNT, positive_fraction=0.5):
    rng = np.random.default_rng(seed)
    y = rng.random(row_count) < positive_fraction
    return pd.DataFrame(rng.normal(size=(row_count, 3)) + 1.5 * y[:, None]).add_prefix("x"), y


def shuffle_halves(values):
    return np.random.default_rng(0).permuted(values.reshape(2, -1), axis=1).ravel()


def detect_identifiers(values, name="column"):
    frame = make_table(0, len(values))[0].assign(**{name: values})
    schema, source, target = read_tables(frame[:ROW_COUNT], frame[ROW_COUNT:], "test")
    return find_identifier_columns(source, target, schema)


RNG = np.random.default_rng(1)
DATES = pd.Timestamp("2020") + pd.to_timedelta(ROW_INDICES // 7, "D")
IDENTIFIERS = {
    "counter": ROW_INDICES,
    "descending": -ROW_INDICES,
    "shuffled": shuffle_halves(ROW_INDICES),
    "subsampled": shuffle_halves(np.sort(RNG.choice(4000, len(ROW_INDICES), replace=False))),
    "irregular steps": RNG.integers(1, 500, len(ROW_INDICES)).cumsum(),
    "repeated": ROW_INDICES // 8,
    "restarted": np.r_[ROW_INDICES[:ROW_COUNT], ROW_INDICES[:200]],
    "fractional steps": 2020 + ROW_INDICES / 365,
    "unix time": shuffle_halves(1.6e9 + RNG.exponential(60, len(ROW_INDICES)).cumsum()),
    "dates": DATES,
    "shuffled dates": shuffle_halves(DATES.to_numpy()),
    "YYYYMMDD": DATES.strftime("%Y%m%d").astype(int),
    "months": pd.Categorical(DATES.strftime("%b %Y")),
    "unique text": [f"order-{row}" for row in ROW_INDICES],
    "repeated text": [f"customer-{row}" for row in shuffle_halves(ROW_INDICES // 5)],
}
MEASUREMENTS = {
    "continuous": RNG.normal(size=len(ROW_INDICES)) + 50 * IS_TARGET,
    "sorted": np.sort(RNG.normal(size=len(ROW_INDICES))),
    "sorted uniform": np.sort(RNG.random(len(ROW_INDICES))),
    "integer ages": RNG.integers(20, 50, len(ROW_INDICES)) + 40 * IS_TARGET,
    "sorted ages": np.sort(RNG.integers(20, 90, len(ROW_INDICES))),
    "integer prices": RNG.integers(10**5, 10**6, len(ROW_INDICES)) + 10**6 * IS_TARGET,
    "sorted incomes": np.sort(RNG.lognormal(10, 1, len(ROW_INDICES)).round()),
    "uniform at 1e8": 1e8 * (RNG.random(len(ROW_INDICES)) + 1 + IS_TARGET),
    "dense integers": RNG.integers(1000, size=len(ROW_INDICES)) + 1000 * IS_TARGET,
    "constant": 1 * IS_TARGET,
    "new categories": np.array(list("abcdef"))[ROW_INDICES % 3 + 3 * IS_TARGET],
    "interleaved dates": RNG.permutation(DATES),
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifier_is_detected(name):
    assert detect_identifiers(IDENTIFIERS[name]) == [3]


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement_is_not_an_identifier(name):
    assert detect_identifiers(MEASUREMENTS[name]) == []


def test_repeated_integers_are_classified_by_column_name():
    values = MEASUREMENTS["integer ages"]
    for name in "customerID", "store_id", "Year", "week":
        assert detect_identifiers(values, name) == [3]
    for name in "paid", "body mass index", "visits_per_year", "days":
        assert detect_identifiers(values, name) == []


@pytest.mark.parametrize("to_container", [np.asarray, sparse.csr_array])
def test_counter_in_a_matrix(to_container):
    X = np.c_[ROW_INDICES, make_table(0, len(ROW_INDICES))[0]]
    X, X_target = to_container(X[:ROW_COUNT]), to_container(X[ROW_COUNT:])
    report = diagnose(X, None, X_target)
    assert (report.shifted, report.identifier_columns) == (False, [0])
    assert diagnose(X[:, :1], None, X_target[:, :1]).moved_columns == [0]


@pytest.mark.parametrize("name", ["counter", "dates", "repeated text"])
def test_identifier_does_not_change_the_diagnosis(name):
    (X, y), (X_target, _) = make_table(0), make_table(1, positive_fraction=0.9)
    expected = diagnose(X, y, X_target)
    values = IDENTIFIERS[name]
    X, X_target = X.assign(key=values[:ROW_COUNT]), X_target.assign(key=values[ROW_COUNT:])
    actual = diagnose(X, y, X_target)
    assert actual.family == expected.family == "label shift"
    assert (actual.coverage, actual.moved_columns) == (expected.coverage, expected.moved_columns)
    assert actual.identifier_columns == ["key"]
    assert "tests: key." in " ".join(str(actual).split())
    assert domain_auc(X, X_target) == expected.domain_auc
    schema, source, target = read_tables(X, X_target, "test")
    pair = TablePair(source, target, schema)
    estimate = estimate_shift(pair, y.astype(int), np.arange(2), np.random.default_rng(0))
    assert estimate.shift_type == "label shift"


CASTS = {
    "float16": lambda X: X.astype("float16"),
    "float16 array": lambda X: X.to_numpy("float16"),
    "float16 and back": lambda X: X.astype("float16").astype(float),
    "float32 array and back": lambda X: X.to_numpy("float32").astype(float),
    "mixed": lambda X: X.astype({"level": "float16", "constant": "float32"}),
    "nullable": lambda X: X.astype("Float32"),
    "arrow": lambda X: X.astype("float32[pyarrow]"),
    "object": lambda X: X.astype("float32").astype(object),
    "categories": lambda X: X.astype("float32").astype({"level": "category"}),
    "repeated rows": lambda X: pd.concat([X] * 3),
}


@pytest.mark.filterwarnings("ignore:Only one of")
@pytest.mark.parametrize("name", CASTS)
def test_converted_copy_is_not_shifted(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.choice([0.1, 0.2, 0.3], 200), "constant": 0.7, "empty": np.nan})
    X = X.assign(count=rng.choice([3001, 3005], 200), x=rng.normal(size=200))
    for source, target in (X, CASTS[name](X)), (CASTS[name](X), X):
        report = diagnose(source, None, target)
        assert not report.shifted
        assert report.columns["distance"].max() == pytest.approx(0)


def test_float16_table_does_not_round_larger_values():
    values = np.linspace(1, 2, 20)[:, None]
    _, _, target = read_tables(values.astype("float16"), values + 5000, "test")
    np.testing.assert_array_equal(target.data, values + 5000)


def test_duplicate_rows_do_not_change_the_p_value():
    for seed in range(3):
        (X, y), (X_target, _) = make_table(seed, 60), make_table(seed + 10, 60)
        expected = diagnose(X, y, X_target)
        rows = np.arange(60).repeat(6)
        actual = diagnose(X.iloc[rows], y[rows], X_target.iloc[rows])
        assert (actual.p_value, actual.n_source) == (expected.p_value, 360)
    assert mmd_test(X.iloc[rows], X_target.iloc[rows]) == mmd_test(X, X_target)


def test_frequencies_of_repeated_rows_are_a_shift():
    products = make_table(0, 30)[0]
    assert diagnose(products.iloc[ROW_INDICES % 30], None, products.iloc[ROW_INDICES % 10]).shifted
    X, X_target = make_table(0)[0], make_table(1)[0]
    X_target[:150] = 0.0
    assert diagnose(X, None, X_target).shifted
