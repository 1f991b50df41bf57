"""
Shifted columns
===============

The source is younger patients and the target older ones. Columns are ranked as in
:func:`skda.diagnose`.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from skda.plot import ColumnShiftDisplay

X, _ = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X["sex"] = X["sex"].astype(int).astype("category")

ColumnShiftDisplay.from_tables(X[X.age < 50], X[X.age >= 50], columns=4)
plt.show()
