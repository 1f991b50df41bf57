"""Type aliases for values whose static type is unknown or has no stubs."""

from typing import Any

import numpy as np
from scipy import sparse

# An argument as the user passed it. Its type is known only after validation.
type UserData = Any
# A user's scikit-learn-compatible model. Its methods are found by duck typing.
type Estimator = Any
# A `scoring=` argument: a name, a callable, a collection of them, or None.
type Scoring = Any

type Matrix = np.ndarray | sparse.csr_array
# The stored form of a fitted object: literal keys, and values that name no private class.
type State = dict[str, Any]
