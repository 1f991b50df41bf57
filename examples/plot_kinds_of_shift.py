"""
Types of dataset shift
======================

Reweighting suits covariate and label shift; alignment suits shifts that transform the features.
Concept shift is detectable only with target labels. The model is unadapted logistic regression.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression

from skda.datasets import make_shift
from skda.plot import BoundaryDisplay

figure, axes = plt.subplots(2, 3, figsize=(11, 6.5), layout="constrained")
shifts = "covariate", "label", "rotation", "conditional", "mixed", "concept"
for ax, shift in zip(axes.flat, shifts, strict=True):
    task = make_shift("blobs", shift, noise=0.6, random_state=0)
    model = task.fit(LogisticRegression())
    BoundaryDisplay.from_estimator(model, task.X, task.y, task.X_target, ax=ax)
    ax.title.set_text(f"{shift}: {task.score(model):.0%} on the target")
plt.show()
