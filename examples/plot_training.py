"""
Training history
================

After the warm-up, the critic learns to separate the domains. As the adaptation weight rises, its
accuracy falls toward chance while the task loss stays low.
"""

import matplotlib.pyplot as plt

from skda import DANNClassifier, SourceOnlyClassifier
from skda.datasets import make_corrupted_digits
from skda.plot import HistoryDisplay

task = make_corrupted_digits("smudges", flat=True, random_state=0)
source_only = task.fit(SourceOnlyClassifier(n_networks=1, random_state=0))
dann = task.fit(DANNClassifier(adaptation_weight=1, warm_up=0.15, n_networks=1, random_state=0))

display = HistoryDisplay.from_estimator(dann)
title = f"DANN: {task.score(dann):.0%} on the target; source only: {task.score(source_only):.0%}"
display.figure_.suptitle(title)
plt.show()
