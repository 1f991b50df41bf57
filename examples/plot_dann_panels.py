"""
DANN on rotated moons
=====================

The target is the source rotated by 35 degrees. DANN's decision boundary follows the rotation, and
its features align the domains. This is one seed; with some seeds, DANN gains nothing here.
"""

import matplotlib.pyplot as plt

from skda import DANNClassifier, SourceOnlyClassifier
from skda.datasets import make_shift
from skda.plot import PanelsDisplay

task = make_shift("moons", rotation=35, random_state=0)
params = {"n_networks": 1, "max_steps": 600, "random_state": 2}
models = {
    "Source only": SourceOnlyClassifier(**params),
    "DANN": DANNClassifier(adaptation_weight=1, **params),
}

figure, axes_grid = plt.subplots(2, 4, figsize=(13, 6), layout="constrained")
for axes, (name, model) in zip(axes_grid, models.items(), strict=True):
    model = task.fit(model)
    PanelsDisplay.from_estimator(model, task.X, task.y, task.X_target, ax=axes)
    axes[0].set_ylabel(f"{name}: {task.score(model):.0%} on the target")
plt.show()
