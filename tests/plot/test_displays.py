import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import skda
from skda import plot
from skda.datasets import make_circle, make_corrupted_digits, make_shift
from skda.experiments import compare

SMALL_PARAMS = {"max_steps": 60, "n_networks": 2, "hidden_layer_sizes": (8, 8), "random_state": 0}
TASK = make_shift(n_samples=80, random_state=0)
DATA = TASK.X, TASK.y, TASK.X_target


@pytest.fixture(scope="module")
def dann():
    return TASK.fit(skda.DANNClassifier(**SMALL_PARAMS))


def test_boundary_values_equal_the_predictions(dann):
    label = plot.BoundaryDisplay.from_estimator(dann, *DATA, response="label")
    entropy = plot.BoundaryDisplay.from_estimator(dann, *DATA, response="entropy")
    X_grid = label.grid.reshape(2, -1).T
    np.testing.assert_array_equal(label.values.ravel(), dann.predict(X_grid))
    probabilities = dann.predict_proba(X_grid)
    expected = -(probabilities * np.log(probabilities)).sum(axis=1)
    np.testing.assert_allclose(entropy.values.ravel(), expected)


def test_target_probability_is_high_near_the_target():
    task = make_shift("blobs", translation=5, random_state=0)
    model = task.fit(skda.SourceOnlyClassifier(**SMALL_PARAMS))
    values = plot.BoundaryDisplay.from_estimator(
        model, task.X, task.y, task.X_target, response="domain"
    ).values
    assert values[20, 20] < 0.3 < 0.7 < values[-20, -20]


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_panels_of_a_pipeline_with_special_characters_in_names(kind):
    X, X_target = (pd.DataFrame(x, columns=["$\\nonsense$", "_b"]) for x in (TASK.X, TASK.X_target))
    y = np.array(["_$a^$", "b"])[TASK.y] if kind == "Classifier" else TASK.X[:, 0]
    model = skda.make_pipeline(StandardScaler(), getattr(skda, f"DANN{kind}")(**SMALL_PARAMS))
    model.fit(X, y, X_target=X_target)
    display = plot.PanelsDisplay.from_estimator(model, X, y, X_target[["_b", X.columns[0]]])
    assert [ax.get_title() for ax in display.ax_[1:]] == [
        "PCA of the features",
        "Domain boundary",
        "Hidden neurons",
    ]
    np.testing.assert_array_equal(display.panels[0].target, TASK.X_target)
    neurons = display.panels[3].values
    assert (neurons.min((0, 1)) < 0).all()
    assert (neurons.max((0, 1)) > 0).all()


@pytest.mark.parametrize("method", ["pca", "tsne", "umap"])
def test_feature_mapping_reduces_the_distance_between_embeddings(method, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling takes longer than embedding 60 samples
    task = make_shift("blobs", translation=8, n_samples=30, random_state=0)
    model = task.fit(skda.CORALClassifier())
    display = plot.FeatureDisplay.from_estimator(
        model, task.X, task.y, task.X_target, method=method
    )
    before, after = (
        np.linalg.norm(source.mean(0) - target.mean(0)) / np.r_[source, target].std(0).max()
        for source, target in display.embeddings.values()
    )
    assert before > 1.5 > 0.8 > after


def test_features_of_images():
    task = make_corrupted_digits(random_state=0)
    model = task.fit(skda.DANNClassifier(max_steps=2))
    display = plot.FeatureDisplay.from_estimator(model, task.X, task.y, task.X_target)
    source, target = display.embeddings["PCA of the inputs"]
    assert source.shape == (898, 2)
    assert target.shape == (899, 2)


def test_large_inputs_are_subsampled_with_their_labels():
    task = make_shift("blobs", noise=0, n_samples=1500, random_state=0)
    model = task.fit(LogisticRegression())
    display = plot.BoundaryDisplay.from_estimator(model, task.X, task.y, task.X_target)
    assert len(display.source) == len(display.target) == 1000
    np.testing.assert_array_equal(model.predict(display.source), display.y)


def test_history_curves(dann):
    display = plot.HistoryDisplay.from_estimator(dann, names=["task_loss"])
    np.testing.assert_array_equal(display.ax_.lines[0].get_ydata(), dann.history_["task_loss"])
    assert "domain_accuracy" in plot.HistoryDisplay.from_estimator(dann).curves


def test_weight_histogram():
    display = plot.WeightDisplay(np.array([3.0, 3, 0, 0])).plot()
    assert display.ax_.get_title() == "Effective sample size: 2 of 4"
    bars = plot.WeightDisplay.from_estimator(TASK.fit(skda.KMMClassifier())).ax_.patches
    assert sum(bar.get_height() for bar in bars) == 80
    ax = plot.WeightDisplay.from_estimator(TASK.fit(skda.KMMClassifier(shrinkage=1))).ax_
    assert ax.lines[0].get_label() == "before shrinkage"
    assert ax.lines[0].get_ydata()[1:].sum() == 80


def test_weights_are_read_from_a_pipeline_inside_a_search():
    pipeline = skda.make_pipeline(StandardScaler(), skda.KMMClassifier())
    search = GridSearchCV(pipeline, {}, cv=2).fit(TASK.X, TASK.y, X_target=TASK.X_target[:50])
    display = plot.WeightDisplay.from_estimator(search)
    assert display.weights is search.best_estimator_[-1].sample_weight_


def test_columns_of_every_type():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "stable": rng.normal(size=200),
            "shifted": rng.normal(size=200),
            "kind": rng.choice(["$a^$", None], 200),
            "flag": True,
            "empty": np.nan,
        }
    )
    X["day"] = pd.date_range("2020-01-01", periods=200)
    X_target = X.assign(shifted=X.shifted + 3)
    assert list(plot.ColumnShiftDisplay.from_tables(X, X_target, columns=1).columns) == ["shifted"]
    display = plot.ColumnShiftDisplay.from_tables(X, X_target, columns=list(X))
    assert display.ax_[2].patches[0].get_width() == X.kind.notna().mean()
    assert display.columns["day"][0].dt.year.unique().tolist() == [2020]


def test_values_of_a_small_target_are_visible():
    X = pd.DataFrame({"ward": list("abcdefghij") * 300, "x": np.linspace(0, 1, 3000)})
    X_target = pd.DataFrame({"ward": "new", "x": np.linspace(50, 51, 12)})
    bars, histogram = plot.ColumnShiftDisplay.from_tables(X, X_target, columns=["ward", "x"]).ax_
    assert bars.get_yticklabels()[0].get_text() == "new"
    assert histogram.get_xlim()[1] > 50


def test_scores_along_the_index():
    task = make_circle(10, random_state=0)
    models = {
        "_linear": task.fit(LogisticRegression()),
        "CIDA": task.fit(skda.CIDAClassifier(**SMALL_PARAMS)),
    }
    display = plot.IndexScoreDisplay.from_estimator(
        models, task.X_target, task.y_true, task.index_target, source_index=task.index, n_bins=4
    )
    rows = task.index_target == 9
    assert display.scores.loc[9, "CIDA"] == models["CIDA"].score(
        task.X_target[rows], task.y_true[rows], domain=task.index_target[rows]
    )
    legend_labels = [label.get_text() for label in display.ax_.get_legend().texts]
    assert legend_labels == ["_linear", "CIDA", "source"]


def test_confusion_and_self_correlation_matrices(dann):
    _, confusion = plot.ConfusionDisplay.from_estimator(dann, *DATA, TASK.y_true).matrices.values()
    assert confusion[0, 1] == pytest.approx(dann.predict(TASK.X_target[TASK.y_true == 0]).mean())
    _, correlation = plot.SelfCorrelationDisplay.from_estimator(
        dann, TASK.X, TASK.X_target
    ).matrices.values()
    probabilities = dann.predict_proba(TASK.X_target)
    assert correlation[0, 1] == pytest.approx(
        np.average(probabilities[:, 1], weights=probabilities[:, 0])
    )


@pytest.mark.parametrize("gain", [False, True])
def test_comparison_shows_the_intervals(gain):
    result = compare([skda.DANNClassifier(**SMALL_PARAMS)], TASK, seeds=3, progress=False)
    ax = plot.ComparisonDisplay.from_comparison(result, gain=gain).ax_
    row = result.summary().iloc[-1]
    measure = "gain" if gain else "score"
    interval = ax.containers[0].lines[2][0].get_segments()[-1][:, 0]
    np.testing.assert_allclose(
        interval, row[measure] + np.array([-1, 1]) * row[f"{measure}_margin"]
    )


def test_invalid_input_raises(dann):
    with pytest.raises(ValueError, match="two numeric columns"):
        plot.BoundaryDisplay.from_estimator(dann, np.ones((9, 3)), np.ones(9), np.ones((9, 3)))
    with pytest.raises(TypeError, match="no features"):
        plot.FeatureDisplay.from_estimator(TASK.fit(skda.KMMClassifier()), *DATA)
    with pytest.raises(TypeError, match="no sample_weight_"):
        plot.WeightDisplay.from_estimator(dann)
    with pytest.raises(ValueError, match=r"y_true.*\(5,\).*X_target"):
        plot.ConfusionDisplay.from_estimator(dann, *DATA, TASK.y_true[:5])
    with pytest.raises(ValueError, match="y has missing values"):
        plot.FeatureDisplay.from_estimator(dann, TASK.X, [None, *TASK.y[1:]], TASK.X_target)
    with pytest.raises(ValueError, match="4 panel"):
        plot.PanelsDisplay.from_estimator(dann, *DATA, ax=plt.gca())


def test_index_bin_across_the_source_boundary_uses_both_predictors():
    X = np.random.default_rng(0).normal(size=(100, 2))
    X_target = X + 10
    y = X[:, 0] > 0
    model = skda.CORALClassifier().fit(X, y, X_target=X_target)
    display = plot.IndexScoreDisplay.from_estimator(
        model, np.r_[X, X_target], np.r_[y, y], np.arange(200), source_index=[0, 99], n_bins=1
    )
    expected = [model.as_source().score(X, y), model.score(X_target, y)]
    assert display.scores.iloc[:, 0].tolist() == expected
