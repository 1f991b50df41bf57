"""Strings that hold numbers, codes or other spellings give the model of the clean table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import make_small_estimator
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skda
from skda._data.schema import Schema, read_tables

RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(-500, 3000, 300).round(2)
REGIONS = RNG.choice(["north", "south", "New York"], 300)
CLEAN = pd.DataFrame({"amount": AMOUNTS, "region": REGIONS, "count": RNG.poisson(4, 300)})
LABELS = np.where((AMOUNTS > 1000) ^ (REGIONS == "north"), "yes", "no")
MODEL_CLASSES = [skda.KMMClassifier, skda.CORALClassifier, skda.DANNClassifier]

NUMBER_FORMATTERS = [
    str,
    " {} ".format,
    "{:e}".format,
    "{:,.2f}".format,
    "{} kg".format,
    "{}m2".format,
    "{}°C".format,
    "{}%".format,
    "USD {}".format,
    "Rs. {}".format,
    "₹{:,}".format,
    lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    lambda value: f"{-value}-" if value < 0 else str(value),
    lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda value: f"{value:,.2f}".translate(str.maketrans(",.", "\xa0,")),
]


def make_frame(values):
    return pd.DataFrame({"value": pd.Series(values, dtype=object)})


def read_values(source, target=None):
    """The schema, and the converted values of both tables."""
    X_target = None if target is None else make_frame(target)
    schema, *tables = read_tables(make_frame(source), X_target, "model")
    return schema, np.concatenate([table.get_column(0) for table in tables if table is not None])


def read_with_schema(schema, values):
    return schema.read(make_frame(values), "X").get_column(0)


def fit_and_predict(model_class, X, X_target, **params):
    model = make_small_estimator(model_class).fit(X, LABELS[:200], X_target=X_target, **params)
    return pickle.loads(pickle.dumps(model)).predict_proba(X_target)


@pytest.mark.parametrize("formatter", NUMBER_FORMATTERS)
@pytest.mark.parametrize("token", ["#DIV/0!", "n/a", "?", "pending", "<0.1"])
def test_formatted_numbers_are_parsed_in_fit_and_in_single_rows(formatter, token):
    strings = [token, *map(formatter, AMOUNTS[1:100].tolist())]
    expected = np.r_[np.nan, AMOUNTS[1:100]]
    schema, actual = read_values(strings[:60], strings[60:])
    assert_allclose(actual, expected)
    for index in range(3):
        assert_allclose(read_with_schema(schema, [strings[index]]), expected[index])


@given(st.integers(-(10**9), 10**9), st.sampled_from(NUMBER_FORMATTERS))
def test_a_new_number_is_parsed_with_the_format_from_fit(cents, formatter):
    schema, _ = read_values(list(map(formatter, AMOUNTS[:40].tolist())))
    assert_allclose(read_with_schema(schema, [formatter(cents / 100)]), cents / 100, rtol=1e-6)


@given(st.lists(st.text("0123456789.,-+e% kg$()'", max_size=8), min_size=1, max_size=40))
def test_arbitrary_strings_convert_identically_in_fit_and_predict(strings):
    try:
        schema, expected = read_values(strings)
    except ValueError as error:
        assert "'value'" in str(error)  # noqa: PT017
    else:
        actual = read_with_schema(schema, strings)
        assert pd.Series(np.asarray(actual)).equals(pd.Series(expected))


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ([1.5, "?", 2], None, [1.5, np.nan, 2]),
        ([1, 2, "2", 1], None, [1, 2, 2, 1]),
        (["1", "2", "1", "2"], [2, 3], [1, 2, 1, 2, 2, 3]),
        ([1, 2], ["2", "n/a", "1,000"], [1, 2, 2, np.nan, 1000]),
        ([True, False], ["TRUE", "false"], [1, 0, 1, 0]),
        (["?", "?"], [1.5], [np.nan, np.nan, 1.5]),
        (["1,5", "2,25"], ["1,125"], [1.5, 2.25, 1.125]),
        (["1 year", "2 years"], ["7 Years"], [1, 2, 7]),
    ],
)
def test_numbers_and_strings_are_interchangeable(source, target, expected):
    assert_array_equal(read_values(source, target)[1], expected)


@pytest.mark.parametrize(
    "codes",
    [
        [f"{code:04d}" for code in range(50)],
        [str(10000 + 137 * code) for code in range(50)],
        [str(code) for code in range(1, 51)],
        [str(10**17 + code) for code in range(50)],
        [f"shop {code}" for code in range(50)],
        [f"{letter}{code}.5" for letter in "EFGHI" for code in range(10)],
        [f"{row}{seat}" for row in range(1, 11) for seat in "ABCDEF"],
        [f"555-{1000 + code}" for code in range(50)],
        ["1", "2", "3 or more", "some"],
    ],
    ids=lambda codes: codes[-1],
)
def test_codes_stay_categories(codes):
    assert read_values(codes * 5, codes * 5)[1].tolist() == codes * 10


def test_codes_that_lost_their_padding_match_the_source():
    schema, actual = read_values(["007", "012", "?"] * 2, [12, 7.0, 99])
    assert actual[6:].tolist() == ["012", "007", "99"]
    assert schema.read(pd.DataFrame({"value": [7]}), "X").get_column(0).tolist() == ["007"]


def test_integers_are_numbers_if_the_target_has_new_ones():
    ages = np.tile(np.arange(20, 60), 10)
    _, actual = read_values(ages.astype(str).tolist(), (ages + 30).astype(str).tolist())
    assert_array_equal(actual, np.r_[ages, ages + 30])


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (
            [f"{value} kg" for value in AMOUNTS],
            [f"{value} lb" for value in AMOUNTS],
            "different units",
        ),
        ([f"{value}k" for value in AMOUNTS], [str(value) for value in AMOUNTS], "different units"),
        ([f"{value}%" for value in AMOUNTS], [0.5], "different units"),
        (
            [f"{value:,}".replace(",", ".") for value in range(500, 2000, 7)],
            None,
            "thousands separator",
        ),
        ([f"01/02/{2000 + year}" for year in range(20)], None, "dates stored as text"),
        ([*map(str, AMOUNTS), *("x" * n for n in range(1, 30))], None, "mixes numbers"),
    ],
)
def test_ambiguous_strings_are_rejected(source, target, message):
    with pytest.raises(ValueError, match=f"Column 'value' .* {message}"):
        read_values(source, target)


def test_another_unit_is_rejected_in_predict():
    schema, _ = read_values([f"{value} kg" for value in AMOUNTS])
    with pytest.raises(ValueError, match=r"Column 'value' .* different units"):
        read_with_schema(schema, ["3 lb"])


def test_a_token_among_iso_dates_is_missing():
    schema, actual = read_values(["1970-01-02", "n/a", "1970-01-03"])
    assert_array_equal(actual, [86400, np.nan, 172800])
    assert_array_equal(read_with_schema(schema, ["n/a"]), [np.nan])


@given(st.sampled_from([str.upper, str.lower, str.title]), st.text(" \t\xa0", max_size=2))
def test_categories_get_the_spelling_of_the_source(change_case, padding):
    names = ["north", "New York", "ÉCOLE"]
    variants = [padding + change_case(name) + padding for name in names]
    schema, actual = read_values(names * 2, variants[:2])
    assert actual[6:].tolist() == names[:2]
    assert read_with_schema(schema, variants[2:]).tolist() == names[2:]


def test_spellings_that_the_source_distinguishes_stay_distinct():
    _, actual = read_values(["Aa", "Aa", "aa"], ["aa ", "Aa", "AA", "new", "NEW", "new"])
    assert actual[3:].tolist() == ["aa", "Aa", "Aa", "new", "new", "new"]


def test_identifiers_are_not_stored():
    frame = pd.DataFrame({"id": [f"user-{index}" for index in range(300)], "amount": AMOUNTS})
    model = make_small_estimator(skda.KMMClassifier).fit(
        frame[:200], LABELS[:200], X_target=frame[200:]
    )
    assert b"user-" not in pickle.dumps(model)


def test_a_schema_stored_without_conversions_keeps_every_spelling():
    schema = Schema("model", ["value"], ["text"])
    assert read_with_schema(schema, ["North", "007"]).tolist() == ["North", "007"]


@pytest.mark.parametrize("model_class", MODEL_CLASSES)
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_a_table_of_strings_gives_the_clean_model(model_class, container):
    strings = CLEAN.astype(str)
    target = strings[200:].assign(region=strings.region.str.upper() + " ")
    actual = fit_and_predict(model_class, container(strings[:200]), container(target))
    assert_allclose(actual, fit_and_predict(model_class, CLEAN[:200], CLEAN[200:]), atol=1e-6)


@pytest.mark.parametrize("name", ["Unnamed: 0", "__index_level_0__"])
def test_a_saved_row_index_is_ignored(name):
    indexed = CLEAN.assign(**{name: np.arange(300)})
    actual = fit_and_predict(skda.KMMClassifier, indexed[:200], indexed[200:])
    expected = fit_and_predict(skda.KMMClassifier, CLEAN[:200], CLEAN[200:])
    assert_allclose(actual, expected, atol=1e-3)


def test_labels_and_domains_in_another_spelling_give_the_clean_model():
    y_target = pd.Series(LABELS[200:]).where(np.arange(100) < 20)
    clean = {"y_target": y_target, "domain": ["a", "b"] * 100, "domain_target": ["c"] * 100}
    variant = {
        "y_target": " " + y_target.str.upper(),
        "domain": ["a", "B", "A ", "b"] * 50,
        "domain_target": ["c", " C"] * 50,
    }
    expected, actual = (
        fit_and_predict(skda.DANNClassifier, CLEAN[:200], CLEAN[200:], **params)
        for params in (clean, variant)
    )
    assert_array_equal(actual, expected)


def test_tasks_and_splits_ignore_the_spelling_of_domains_and_labels():
    frame = pd.DataFrame({"x": range(8), "y": ["ill", "well"] * 2 + ["Ill ", "WELL"] * 2})
    sites = ["north"] * 3 + ["North", "south", "South", "South", " South"]
    task = skda.datasets.split_by_domain(frame, "y", sites, target="SOUTH")
    assert (task.domain, list(task.y_true)) == (None, ["ill", "well"] * 2)
    results = skda.model_selection.leave_one_domain_out(
        make_small_estimator(skda.KMMClassifier), CLEAN[:40], LABELS[:40], sites * 5
    )
    assert results["domain"].tolist() == ["north", "South"]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (np.arange(200) % 5 * 10, False),
        (np.arange(200) % 65, False),
        (np.arange(200) % 65 + 100, True),
        (np.arange(200), True),
        (np.arange(200) % 2 / 2, True),
        (pd.Series(np.arange(200) % 65 + 100, dtype="category"), False),
    ],
)
def test_many_integers_are_a_regression_unless_they_are_class_indices(y, expected):
    assert skda.datasets.Task(CLEAN[:200], y, CLEAN[:200], y).is_regression == expected


def test_an_index_stored_as_strings_gives_the_clean_model():
    years = CLEAN.assign(year=2000 + np.arange(300) // 30)
    expected, actual = (
        make_small_estimator(skda.CIDAClassifier, index_columns="year")
        .fit(frame[:200], LABELS[:200], X_target=frame[200:])
        .predict_proba(frame[200:])
        for frame in (years, years.astype({"year": str}))
    )
    assert_allclose(actual, expected)


def test_zero_padded_values_that_rarely_repeat_are_numbers():
    values = np.random.default_rng(0).integers(400, 12_000, 400)
    X = pd.DataFrame({"amount": [f"{value:06d}" for value in values]})
    model = skda.CORALRegressor().fit(X[:200], values[:200], X_target=X[200:])
    assert model.score(X[200:], values[200:]) > 0.9
