import numpy as np
from helpers import ShiftedData, make_rotated_moons

from skda import DANNClassifier, DANNRegressor, SourceOnlyRegressor


def test_adapts_to_rotated_moons():
    assert make_rotated_moons().score(DANNClassifier(random_state=0)) >= 0.97


def test_regressor_ignores_a_shifted_feature():
    rng = np.random.default_rng(0)
    y = rng.normal(size=800)
    X = y[:, None] + 0.3 * rng.normal(size=(800, 2))
    X[400:, 1] += 3
    shift = ShiftedData(X[:400], y[:400], X[400:], y[400:])
    params = {"max_steps": 600, "hidden_layer_sizes": (32, 32), "random_state": 0}
    baseline_score = shift.score(SourceOnlyRegressor(**params))
    assert shift.score(DANNRegressor(label_shift=None, **params)) > baseline_score + 0.3
    assert shift.score(DANNRegressor(**params)) > baseline_score


def test_label_shift_correction_prevents_negative_transfer():
    rng = np.random.default_rng(0)
    y = np.r_[rng.random(500) < 0.5, rng.random(500) < 0.9].astype(int)
    X = rng.normal(size=(1000, 4)) + 1.5 * y[:, None]
    shift = ShiftedData(X[:500], y[:500], X[500:], y[500:])
    params = {"adaptation_weight": 3.0, "max_steps": 600, "n_networks": 2, "random_state": 0}
    params["early_stopping"] = False  # which limits the harm of the paper's loss by itself
    corrected_score = shift.score(DANNClassifier(**params))
    assert corrected_score > 0.88
    assert corrected_score > shift.score(DANNClassifier(label_shift=None, **params)) + 0.05


def test_few_target_labels_correct_a_wrong_alignment():
    shift = make_rotated_moons(degrees=100)
    model = DANNClassifier(max_steps=300, n_networks=2, random_state=0)
    assert shift.score(model, y_target=shift.make_partial_labels(20)) > shift.score(model) + 0.2


def test_several_sources_and_targets():
    domains = [make_rotated_moons(degrees, 200) for degrees in (0, -10, 25, 30)]
    X = np.concatenate([domain.X_target for domain in domains])
    y = np.concatenate([domain.y_target for domain in domains])
    shift = ShiftedData(X[:400], y[:400], X[400:], y[400:])
    names = np.repeat(["a", "b"], 200)
    model = shift.fit(
        DANNClassifier(n_networks=2, random_state=0), domain=names, domain_target=names
    )
    assert model.net_.module_["critic"].config["sizes"][-1] == 4
    assert model.score(shift.X_target, shift.y_target) > 0.95
