"""
Adaptation along a continuous index
===================================

Thirty domains lie on a half circle, and only the first six are labelled. CIDA uses their index.
"""

import matplotlib.pyplot as plt

from skda import CIDAClassifier, DANNClassifier, SourceOnlyClassifier
from skda.datasets import make_circle
from skda.plot import IndexScoreDisplay

task = make_circle(random_state=0)
models = {
    "Source only": task.fit(SourceOnlyClassifier(n_networks=1, random_state=0)),
    "DANN": task.fit(DANNClassifier(n_networks=1, random_state=0)),
    "CIDA": task.fit(CIDAClassifier(n_networks=1, random_state=0)),
}

IndexScoreDisplay.from_estimator(
    models, task.X_target, task.y_true, task.index_target, source_index=task.index, n_bins=12
)
plt.show()
