"""
Semi-supervised adaptation
==========================

Alignment alone cannot correct a rotation of 60 degrees. A few target labels identify the classes.
"""

import matplotlib.pyplot as plt

from skda import DANNClassifier, SourceOnlyClassifier
from skda.datasets import make_shift
from skda.plot import BoundaryDisplay

task = make_shift("moons", rotation=60, random_state=0)
params = {"n_networks": 1, "max_steps": 600, "dropout": 0, "random_state": 0}
dann = DANNClassifier(adaptation_weight=1, **params)
runs = {
    "Source only": (task, SourceOnlyClassifier(**params)),
    "DANN": (task, dann),
    "DANN, 5 labels per class": (task.with_few_labels(5), dann),
}

figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, (name, (run_task, model)) in zip(axes, runs.items(), strict=True):
    model = run_task.fit(model)
    BoundaryDisplay.from_estimator(model, task.X, task.y, task.X_target, ax=ax)
    ax.title.set_text(f"{name}: {run_task.score(model):.0%}")
plt.show()
