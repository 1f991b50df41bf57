import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from skda import diagnose
from skda.diagnosis._columns import compare_categorical, compare_numeric
from skda.diagnosis._label_distribution import discretize_labels


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"]).assign(
        income=rng.lognormal(10, 2, row_count),
        rating=np.where(rng.random(row_count) < 0.1, np.nan, rng.integers(5, size=row_count)),
        flag=rng.random(row_count) < 0.02,
        town=rng.choice(["Ayr", "Ely", "Rye", None], row_count, p=[0.6, 0.3, 0.05, 0.05]),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=row_count), "D"),
        key=[f"row {seed} {row}" for row in range(row_count)],
    )
    return X, (X.a > 0).map({False: "no", True: "yes"})


def test_false_positive_rate_is_at_most_the_level():
    reports = (
        diagnose(make_table(80, seed)[0], None, make_table(30, 999 - seed)[0], level=0.2)
        for seed in range(80)
    )
    assert sum(report.shifted for report in reports) <= 16


def test_no_shift():
    report = diagnose(*make_table(600, 0), make_table(600, 1)[0])
    assert (report.shifted, report.family, report.moved_columns) == (False, "none", [])
    assert report.coverage > 0.95
    assert report.labels_differ is False
    assert str(report).startswith("No shift was detected")


COLUMN_SHIFTS = {
    "a": lambda X: X.a + 0.5,
    "b": lambda X: 2 * X.b,
    "c": lambda X: X.c.where(X.index % 8 > 0),
    "income": lambda X: np.nan,
    "rating": lambda X: X.rating.fillna(2),
    "flag": lambda X: X.flag | (X.index % 12 == 0),
    "town": lambda X: X.town.where(X.index % 10 > 0, "Wem"),
    "day": lambda X: X.day + pd.Timedelta(days=100),
}


@settings(max_examples=8)
@given(st.sets(st.sampled_from(list(COLUMN_SHIFTS)), min_size=1, max_size=4))
def test_shifted_columns_are_reported(names):
    X_target = make_table(450, 1)[0].assign(**{name: COLUMN_SHIFTS[name] for name in names})
    report = diagnose(*make_table(800, 0), X_target.iloc[:, ::-1])
    assert report.shifted
    assert set(report.moved_columns) == names
    assert all(name in str(report) for name in names)


def test_missing_values_and_unseen_categories_are_counted():
    X_target = make_table(400, 1)[0].assign(c=COLUMN_SHIFTS["c"], town=COLUMN_SHIFTS["town"])
    columns = diagnose(*make_table(400, 0), X_target).columns
    assert columns.loc["c", ["missing_source", "missing_target"]].tolist() == [0, 0.125]
    assert columns.loc["town", ["unseen", "unseen_share"]].tolist() == [("Wem",), 0.1]


@pytest.mark.parametrize("sentinel", [-999, 999, 0])
def test_rare_sentinel_value_is_detected(sentinel):
    X_target = make_table(500, 1)[0].assign(b=lambda X: X.b.where(X.index % 14 > 0, sentinel))
    assert diagnose(make_table(500, 0)[0], X_target=X_target).moved_columns == ["b"]


def test_numeric_comparison_agrees_with_scipy():
    source, target = np.random.default_rng(0).normal([[0], [0.1]], 1, (2, 3000))
    actual = compare_numeric(source, target, "numbers")
    expected = stats.ks_2samp(source, target)
    assert actual.distance == pytest.approx(expected.statistic)
    assert actual.p_value == pytest.approx(2 * expected.pvalue, rel=0.05)  # one of two tests


def test_categorical_comparison_agrees_with_scipy():
    actual = compare_categorical(["a"] * 30 + ["b"] * 10, ["a"] * 10 + ["b"] * 15)
    one_sided_p_value = stats.fisher_exact([[30, 10], [10, 15]], alternative="greater").pvalue
    assert actual.distance == pytest.approx(0.35)
    assert actual.p_value == pytest.approx(4 * one_sided_p_value)


def test_shift_with_equal_marginals():
    X, X_target = np.random.default_rng(0).normal(size=(2, 1000, 2))
    X_target[:, 1] = abs(X_target[:, 1]) * np.sign(X_target[:, 0])
    report = diagnose(X, None, X_target)
    assert (report.shifted, report.moved_columns, report.label_shares) == (True, [], None)


def make_blobs(positive_fraction, seed, row_count=1500):
    rng = np.random.default_rng(seed)
    y = rng.random(row_count) < positive_fraction
    return rng.normal(size=(row_count, 3)) + np.outer(y, [2, 2, 0]), y


def test_family_of_each_shift_type():
    X, y = make_blobs(0.5, 0)
    X_unshifted, _ = make_blobs(0.5, 1)
    report = diagnose(X, y, make_blobs(0.85, 1)[0])
    assert (report.family, report.labels_differ) == ("label shift", True)
    assert report.label_shares.loc[True, "target"] == pytest.approx(0.85, abs=0.03)
    report = diagnose(X, y, X_unshifted[X_unshifted[:, 2] > 0])
    assert (report.family, report.labels_differ) == ("reweighting", False)
    assert report.effective_share == pytest.approx(0.5, abs=0.1)
    assert diagnose(X, y, 3 * X_unshifted + 5).family == "mapping"
    assert diagnose(X, y, X_unshifted * [1, -3, 1] + 5).family == "deep"


def test_translation_along_the_class_axis_is_not_label_shift():
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(2, 500, 5)) + 0.8 * (np.arange(500) % 2)[:, None]
    assert not diagnose(X, np.arange(500) % 2, X_target + 0.4).labels_explain_shift


def test_coverage_is_the_fraction_within_the_source_support():
    X, X_target = np.random.default_rng(0).random((2, 2000, 2))
    X_target[:600, 0] += 2
    assert diagnose(X, None, X_target).coverage == pytest.approx(0.7, abs=0.03)


def test_continuous_labels_are_binned():
    X, X_target = np.random.default_rng(0).normal([[[0, 0]], [[1, 0]]], 1, (2, 1000, 2))
    report = diagnose(X, X[:, 0], X_target)
    assert report.labels_differ
    assert report.label_shares["target"].iloc[-1] == pytest.approx(stats.norm.sf(-0.16), abs=0.05)


@given(st.lists(st.integers(0, 4), min_size=2, max_size=40).filter(lambda y: len(set(y)) > 1))
def test_bins_are_ordered_and_non_empty(y):
    codes, names = discretize_labels(y, len(y), "regression")
    assert 2 <= len(names) == len(set(codes)) == codes.max() + 1
    assert (np.diff(codes[np.argsort(y)]) >= 0).all()


def test_report_is_independent_of_the_container():
    X, y = make_table(200, 0)
    X_target = make_table(150, 1)[0].assign(a=COLUMN_SHIFTS["a"])
    expected = str(diagnose(X, y, X_target))
    assert str(diagnose(pl.from_pandas(X), list(y), pl.from_pandas(X_target))) == expected
    X, X_target = (frame[list("abc")].to_numpy() for frame in (X, X_target))
    report = diagnose(sparse.csr_array(X), y, sparse.csc_array(X_target))
    assert report.moved_columns == [0]
    assert str(pickle.loads(pickle.dumps(report))) == str(diagnose(X, y, X_target))


def test_markup_and_control_characters_are_escaped():
    strings = ["<script>alert(1)</script>", "<img src=x>\x1b[2J"]
    X = pd.DataFrame({strings[1]: [strings[0], "plain"] * 50, "x": np.arange(100)})
    report = diagnose(X, strings * 50, X.replace({strings[0]: strings[1]}))
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(report._repr_html_())
    assert tags == {"div", "h4", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert "&lt;script&gt;" in report.to_html()
    assert "\x1b" not in str(report)


def test_invalid_input():
    X, y = make_table(50, 0)
    for arguments, params, message in [
        ((X, y[:9], X), {}, "y has shape"),
        ((X, y, X[:5]), {}, "X_target has 5 row"),
        ((X, y, None), {}, "Pass both"),
        ((X, X[["a", "b"]], X), {}, "one column"),
        ((X, y, X), {"level": 5}, "level"),
        ((X, y, X), {"task": "regression"}, "must hold numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            diagnose(*arguments, **params)
