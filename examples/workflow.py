"""Adapt a model of diabetes progression from patients under 50 to older ones, and assess it.

The data are from Efron et al., "Least Angle Regression" (2004), and come with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import train_test_split

import skda

table, labels = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
is_source = table.pop("age") < 50
X_target, y_true = table[~is_source], labels[~is_source].to_numpy()
X_train, X, y_train, y = train_test_split(table[is_source], labels[is_source], random_state=0)

print(skda.diagnose(table[is_source], labels[is_source], X_target), end="\n\n")

# A frozen model is used as it is. The held-out source samples X and y then assess it.
model = skda.AutoAdaptRegressor(random_state=0).fit(X_train, y_train, X_target=X_target)
trees = HistGradientBoostingRegressor(random_state=0).fit(X_train, y_train)
model, trees = FrozenEstimator(model), FrozenEstimator(trees)
report = skda.estimate_performance(
    model, X, y, X_target=X_target, scoring="neg_mean_absolute_error", baseline=trees
)
print(report, end="\n\n")

indices = skda.select_samples(model, X_target, 30, random_state=0)
y_target = np.full(len(X_target), np.nan)
y_target[indices] = y_true[indices]  # in real use, someone labels these samples

corrected = skda.ResidualCorrectionRegressor(estimator=model, random_state=0)
conformal = skda.ConformalRegressor(estimator=corrected, random_state=0)
conformal.fit(X, y, X_target=X_target, y_target=y_target)

X_test, y_test = X_target[np.isnan(y_target)], y_true[np.isnan(y_target)]
print("Mean absolute error on the unlabelled target samples, from their withheld labels")
for name, predictor in {
    "Boosted trees": trees,
    "AutoAdapt": model,
    "With 30 labels": conformal,
}.items():
    print(f"  {name:16}{mean_absolute_error(y_test, predictor.predict(X_test)):.1f}")
lower, upper = conformal.predict_interval(X_test).T
coverage = np.mean((lower <= y_test) & (y_test <= upper))
width = np.mean(upper - lower)
print(f"The 90% intervals hold {coverage:.0%} of them, at a mean width of {width:.0f}.")
