"""
Label shift
===========

Most target samples are of class 0. ``LabelShift`` estimates the target class priors without labels.
Accuracy rises, at the cost of recall on the rare classes.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression

from skda import LabelShiftClassifier
from skda.datasets import make_shift
from skda.plot import ConfusionDisplay

task = make_shift("blobs", "label", noise=1.3, n_samples=2000, random_state=0)
models = {"Source only": LogisticRegression(), "LabelShift": LabelShiftClassifier()}

figure = plt.figure(figsize=(7, 7), layout="constrained")
for subfigure, (name, model) in zip(figure.subfigures(2), models.items(), strict=True):
    model = task.fit(model)
    axes = subfigure.subplots(1, 2)
    ConfusionDisplay.from_estimator(model, task.X, task.y, task.X_target, task.y_true, ax=axes)
    subfigure.suptitle(name)
plt.show()
