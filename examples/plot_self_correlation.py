"""
Self-correlation of predictions
===============================

The self-correlation matrix shows class confusion without target labels. DALN concentrates it on the
diagonal. Confidence does not imply correctness, so the titles give the accuracy.
"""

import matplotlib.pyplot as plt

from skda import DALNClassifier, SourceOnlyClassifier
from skda.datasets import make_corrupted_digits
from skda.plot import SelfCorrelationDisplay

task = make_corrupted_digits("smudges", flat=True, random_state=0)
params = {"n_networks": 1, "max_steps": 500, "random_state": 0}
models = {"Source only": SourceOnlyClassifier(**params), "DALN": DALNClassifier(**params)}

figure = plt.figure(figsize=(9, 9), layout="constrained")
for subfigure, (name, model) in zip(figure.subfigures(2), models.items(), strict=True):
    model = task.fit(model)
    axes = subfigure.subplots(1, 2)
    SelfCorrelationDisplay.from_estimator(model, task.X, task.X_target, ax=axes)
    subfigure.suptitle(f"{name}: {task.score(model):.0%} on the target")
plt.show()
