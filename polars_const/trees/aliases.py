"""Names for the arrays, and for the objects of other libraries, that the trees' modules pass on."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ids: TypeAlias = NDArray[Any]  # leaf ids, in whatever type the library gives them
Rates: TypeAlias = float | Sequence[float]  # a learning rate for all rounds, or one for each
# Naming the types of these would mean importing libraries that the user may not have.
Fitted: TypeAlias = Any  # the user's model
Matrix: TypeAlias = Any  # features: a Polars or pandas frame, an array or a sparse matrix
Values: TypeAlias = Any  # y, weights or offsets: a list, array, series or frame of any library
Label: TypeAlias = Any  # a class or a category
