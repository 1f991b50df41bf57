"""
Assess a model on the target
============================

The target is noisier than the source, and its labels have an offset. Without labels, the estimate
detects only the noise. Labels correct the model, and calibrate its intervals.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import skda
from skda.plot import CoverageDisplay, LabelCurveDisplay, PerformanceDisplay

rng = np.random.default_rng(0)
samples = rng.normal(size=(3, 600, 2))
samples[2, :, 0] += 1
labels = samples.sum(axis=2) + rng.normal(0, np.exp(samples[..., 0] / 2))
(X_train, X, X_target), (y_train, y, y_true) = samples, labels + np.c_[[0, 0, 1]]
model = FrozenEstimator(Ridge().fit(X_train, y_train))

y_target = np.full(len(y_true), np.nan)
indices = skda.select_samples(model, X_target, 60, strategy="random", random_state=0)
y_target[indices] = y_true[indices]
metric = "neg_mean_absolute_error"
true_score = -abs(y_true - model.predict(X_target)).mean()

figure, axes = plt.subplot_mosaic("ABC;DDE", figsize=(11, 7.5), layout="constrained")
for key, known in (("A", None), ("B", y_target)):
    report = skda.estimate_performance(
        model, X, y, X_target=X_target, y_target=known, scoring=metric
    )
    PerformanceDisplay.from_report(report, ax=axes[key])
    title = f"{report.n_labels} labels; true score {true_score:.2f}"
    axes[key].set(title=title, ylabel=metric)

corrected = skda.ResidualCorrectionRegressor(estimator=model, random_state=0)
LabelCurveDisplay.from_estimator(
    corrected, X, y, X_target=X_target, y_target=y_true, scoring=metric, n_repeats=3, ax=axes["C"]
)
conformal = skda.ConformalRegressor(estimator=corrected, random_state=0)
conformal.fit(X, y, X_target=X_target, y_target=y_target)
CoverageDisplay.from_estimator(conformal, X_target, y_true, ax=[axes["D"], axes["E"]])
plt.show()
