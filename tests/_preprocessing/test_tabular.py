"""Imputation, standardization and encoding of tables."""

import datetime
import decimal
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_shift, make_small_estimator
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skda
from skda import DANNClassifier
from skda._data.columns import Column
from skda._data.schema import Schema, read_tables
from skda._data.table import Table, read_table
from skda._preprocessing.tabular import MAX_COMPARED_CATEGORIES, TabularPreprocessor
from skda._utils import chunking


def encode(X, X_target=None, scale=True):
    """The source and the target, encoded and stacked."""
    schema, *tables = read_tables(X, X_target, "model")
    tables = [table for table in tables if table is not None]
    preprocessor = TabularPreprocessor.fit(tables, schema, "soft" if scale else "none")
    return np.concatenate([preprocessor.transform(table) for table in tables])


def make_column(values, **kwargs):
    return pd.DataFrame({"v": pd.Series(values, **kwargs)})


elements = st.one_of(st.just(0.0), st.just(np.nan), st.integers(-1000, 1000).map(float))
matrices = arrays(float, st.tuples(st.integers(2, 30), st.integers(1, 5)), elements=elements)


def test_numbers_are_standardized_over_both_domains_and_softly_clipped():
    X = np.random.default_rng(0).normal(5, 3, size=(200, 3))
    X[120:] += 4
    z = StandardScaler().fit_transform(X)
    assert_allclose(encode(X[:120], X[120:]), z / np.sqrt(1 + z**2 / 9), atol=1e-6)


def test_unscaled_values_one_hot_and_missing_indicators():
    frame = pd.DataFrame({"n": [1, 2, np.nan, 3, 2], "t": ["b", "a", "b", "a", "b"]})
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(frame[["t"]])
    expected = np.c_[[1, 2, 2, 3, 2], [0, 0, 1, 0, 0], one_hot]
    assert_array_equal(encode(frame[:3], frame[3:], scale=False), expected)


@given(matrices)
def test_sparse_and_frames_encode_like_arrays(X):
    expected = encode(X[:1], X[1:])
    assert np.abs(expected).max() <= 3
    assert_allclose(encode(sparse.csr_array(X[:1]), sparse.csc_array(X[1:])), expected, atol=1e-5)
    assert_allclose(encode(pd.DataFrame(X[:1]), pd.DataFrame(X[1:])), expected, atol=1e-5)


@given(matrices, st.sampled_from([2.0**-30, 1.0, 2.0**30]), st.integers(-(10**6), 10**6))
def test_units_and_offset_do_not_matter(X, unit, offset):
    assert_allclose(encode((X + offset) * unit), encode(X), atol=1e-4)


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=5, max_size=30), st.randoms())
def test_row_order_does_not_matter(strings, random):
    order = random.sample(range(len(strings)), len(strings))
    frame = make_column(strings)
    assert_allclose(encode(frame.iloc[order]), encode(frame)[order], atol=1e-6)


def test_chunk_size_does_not_matter(monkeypatch):
    X = np.random.default_rng(0).normal(size=(50, 3))
    X[:20, 0] = np.nan
    expected = encode(X)
    monkeypatch.setattr(chunking, "_CELLS_PER_CHUNK", 16)
    assert_allclose(encode(X), expected, atol=1e-6)


def test_all_date_and_duration_dtypes_give_the_same_values():
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-03", None, "2020-01-10"]))
    expected = encode(make_column([0, 2, None, 9]))
    for values in (
        days,
        days.astype("datetime64[s]"),
        days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        days.dt.date,
        days.dt.strftime("%Y-%m-%d"),
        days.astype("timestamp[ms][pyarrow]"),
        days.dt.to_period("D"),
        days - days[0],
        [datetime.timedelta(0), datetime.timedelta(2), None, datetime.timedelta(9)],
        [decimal.Decimal(0), decimal.Decimal(2), None, decimal.Decimal(9)],
    ):
        assert_allclose(encode(make_column(values)), expected, atol=1e-6)


def test_numeric_categories_match_plain_numbers():
    codes = [3, 1, 3, 2, 1, 2]
    expected = encode(make_column([f"c{code}" for code in 2 * codes]))
    assert_array_equal(
        encode(make_column(codes, dtype="category"), make_column(codes, dtype=float)), expected
    )
    assert_array_equal(encode(make_column(codes), make_column(codes, dtype="category")), expected)


def test_hours_stored_as_text_are_categories():
    assert encode(make_column([str(hour) for hour in range(24)] * 2)).shape[1] == 24


def test_lists_in_cells_are_rejected():
    with pytest.raises(TypeError, match="Column 'v' of X holds lists"):
        encode(make_column([[1], [2]]))


def test_identifiers_are_dropped_and_categories_are_capped():
    frame = make_column([f"w{index % 1000}" for index in range(2000)])
    frame["id"] = "r" + frame.index.astype(str)
    assert encode(frame).shape[1] == MAX_COMPARED_CATEGORIES
    with pytest.raises(ValueError, match="only identifiers"):
        encode(frame[["id"]])


def test_sparse_input_is_never_densified_entirely():
    X = sparse.random(
        10_000, 10_000, density=1e-3, format="csr", random_state=np.random.default_rng(0)
    )
    model = make_small_estimator(DANNClassifier, max_steps=4)
    tracemalloc.start()
    model.fit(X, np.arange(10_000) % 2, X_target=X).predict(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * 10_000**2 / 4


def test_only_the_categories_of_the_selected_rows_are_looked_up():
    hashed_names = []

    class Name(str):
        def __hash__(self):
            hashed_names.append(self)
            return super().__hash__()

    names = pd.Categorical.from_codes(
        np.arange(4000) // 2, pd.Index(map(Name, range(2000)), object)
    )
    table = Table("X", [Column("text", names)], (4000, 1))
    preprocessor = TabularPreprocessor.fit([table], Schema("a model", None, ["text"]), "none")
    hashed_names.clear()
    assert preprocessor.transform(table, slice(4)).sum(axis=1).tolist() == [1] * 4
    assert len(hashed_names) < 300  # the 256 fitted categories, and those of the 4 rows


def insert_empty_columns(X, width):
    """A sparse matrix of ``width`` columns, with those of ``X`` evenly spaced among them."""
    entries = sparse.coo_array(X)
    columns = entries.col * (width // X.shape[1]) + 1
    return sparse.csr_array((entries.data, (entries.row, columns)), (len(X), width))


@pytest.mark.parametrize("name", ["DANN", "CORAL", "KLIEP", "LabelShift"])
def test_a_million_empty_columns_change_nothing(name):
    model = make_small_estimator(getattr(skda, f"{name}Classifier"))
    shift = make_shift(model)
    wide = shift.map(lambda X: insert_empty_columns(X, 2**20))
    assert_allclose(wide.predict_outputs(model), shift.predict_outputs(model), atol=1e-4)


def test_constant_columns_of_wide_input_are_pruned_except_for_a_user_encoder():
    model = make_small_estimator(DANNClassifier, max_steps=5)
    wide = make_shift(model).map(lambda X: insert_empty_columns(X, 9000))
    dense = wide.map(lambda X: X.toarray() + 7 * (np.arange(9000) == 0))
    assert_allclose(dense.predict_outputs(model), wide.predict_outputs(model), atol=1e-4)
    fitted = wide.fit(model.set_params(encoder=torch.nn.Linear(9000, 3), n_networks=1))
    assert fitted.transform(wide.X).shape == (wide.X.shape[0], 3)


def test_diagnose_tests_empty_columns_once():
    X = np.random.default_rng(0).normal(size=(200, 4))
    X[100:, 2] += 3
    wide = insert_empty_columns(X, 40_000)
    report = skda.diagnose(wide[:100], None, wide[100:])
    assert report.moved_columns == [20_001]
    assert report.columns["distance"].gt(0).sum() == 4
    assert sorted(report.columns.index) == list(range(40_000))


@pytest.mark.parametrize("fraction", [0.01, 0.03, 0.3])
@pytest.mark.parametrize("sentinel", [-9999, 999])
@pytest.mark.parametrize("decimals", [0, 6])
def test_a_frequent_sentinel_does_not_dominate_the_scale(fraction, sentinel, decimals):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)).round(decimals)
    y = X[:, 0] > 0
    is_sentinel = rng.random(2000) < fraction
    X[is_sentinel, 0] = sentinel
    model = skda.KLIEPClassifier(random_state=0).fit(X[:1000], y[:1000], X_target=X[1000:])
    assert np.ptp(encode(X)[~is_sentinel, 0]) > 1
    assert model.score(X[~is_sentinel], y[~is_sentinel]) > 0.9


def test_a_few_distant_target_values_are_not_sentinels():
    X = np.linspace(0, 1, 300)[:, None]
    X_target = 1000.0 + np.arange(300)[:, None] % 3
    assert len(np.unique(encode(X, X_target)[300:])) == 3


def round_trip_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


@pytest.mark.parametrize("unit", ["s", "D"])
def test_durations_survive_a_csv_file(unit):
    frame = pd.DataFrame({"a": 1.0, "wait": pd.to_timedelta([*range(-5, 9000, 97), None], unit)})
    assert_allclose(encode(round_trip_csv(frame)), encode(frame), atol=1e-6)


TIMES = pd.Series(pd.date_range("2020-01-01", periods=200, freq="37h"))


def test_a_utc_suffix_and_a_null_date_are_read():
    strings = TIMES.dt.strftime("%Y-%m-%d %H:%M:%S UTC").mask(TIMES.index == 3, "0000-00-00")
    assert_allclose(encode(strings.to_frame()), encode(TIMES.mask(TIMES.index == 3).to_frame()))


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%d-%m", "%Y-%m-%d %I:%M %p", "%m/%d/%Y %I:%M %p", "%d-%b-%Y", "%b %d, %Y", "%a, %d %B %Y"],
)
def test_non_iso_dates_are_rejected(date_format):
    with pytest.raises(ValueError, match="dates stored as text"):
        encode(TIMES.dt.strftime(date_format).to_frame())


@pytest.mark.parametrize("date_format", ["%b %Y", "%I:%M %p", "%A"])
def test_months_and_times_of_day_stay_categories(date_format):
    assert read_table(TIMES.dt.strftime(date_format).to_frame(), "X").column_types == ["text"]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("order", [1, -1])
def test_a_cast_to_float32_is_not_a_shift(container, order):
    rng = np.random.default_rng(0)
    X = np.c_[np.full(600, 0.1), rng.choice([0.1, 0.2, 0.7], (600, 2))]
    source, target = [container(X.astype("f4")), container(X)][::order]
    report = skda.diagnose(source, None, target)
    assert not report.shifted
    assert report.columns["distance"].max() == 0


def test_numeric_codes_keep_their_identity_or_are_rejected():
    fractions = pd.DataFrame({"dose": pd.Categorical([0.1, 0.2, 0.3] * 3)})
    encoded = encode(fractions, fractions.astype("f4"))
    assert_array_equal(encoded[:9], encoded[9:])
    with pytest.raises(ValueError, match="not distinct in float64"):
        encode(pd.DataFrame({"id": pd.Categorical(10**17 + np.arange(9) % 3)}))
