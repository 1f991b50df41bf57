"""
Comparing methods across seeds
==============================

Each point is the gain over the source-only network with the same seed and data. A gain is
significant if its confidence interval excludes zero.
"""

import matplotlib.pyplot as plt

from skda import CDANClassifier, DANNClassifier
from skda.datasets import make_shift
from skda.experiments import compare
from skda.plot import ComparisonDisplay

params = {"hidden_layer_sizes": (32, 32), "n_networks": 1, "max_steps": 300, "learning_rate": 0.01}
methods = [DANNClassifier(adaptation_weight=1, **params), CDANClassifier(**params), "LinearOT"]
tasks = {"translated blobs": lambda seed: make_shift("blobs", translation=1, random_state=seed)}

comparison = compare(methods, tasks, seeds=5, progress=False)
print(comparison)
ComparisonDisplay.from_comparison(comparison, gain=True)
plt.show()
