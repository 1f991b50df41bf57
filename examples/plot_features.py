"""
Feature alignment
=================

A t-SNE embedding of clean source digits and corrupted target digits. Without adaptation the domains
are separate; with DANN, most target samples lie in the source clusters.
"""

import matplotlib.pyplot as plt

from skda import DANNClassifier, SourceOnlyClassifier
from skda.datasets import make_corrupted_digits
from skda.plot import FeatureDisplay

task = make_corrupted_digits("smudges", flat=True, random_state=0)
params = {"n_networks": 1, "max_steps": 600, "random_state": 0}
source_only = task.fit(SourceOnlyClassifier(**params))
dann = task.fit(DANNClassifier(adaptation_weight=1, **params))

display = FeatureDisplay.from_estimator(
    dann, task.X[:300], task.y[:300], task.X_target[:300], before=source_only, method="tsne"
)
for ax, model in zip(display.ax_, (source_only, dann), strict=True):
    ax.set_xlabel(f"{task.score(model):.0%} on the target")
plt.show()
