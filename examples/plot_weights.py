"""
Importance weighting
====================

Reweighting helps when the model is misspecified and the target lies within the source's support.
The cost is a smaller effective sample size.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import Ridge

from skda import KMMRegressor
from skda.datasets import make_shift
from skda.plot import BoundaryDisplay, WeightDisplay

task = make_shift("blobs", "covariate", noise=0.8, n_samples=500, regression=True, random_state=0)
models = {"Source only": task.fit(Ridge()), "KMM": task.fit(KMMRegressor(estimator=Ridge()))}

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=False):
    BoundaryDisplay.from_estimator(model, task.X, task.y, task.X_target, ax=ax)
    ax.title.set_text(f"{name}: R² {task.score(model):.2f} on the target")
WeightDisplay.from_estimator(models["KMM"], ax=axes[2])
plt.show()
