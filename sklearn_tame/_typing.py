"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A dense or a sparse matrix. SciPy ships no types, so a union would check nothing.
Matrix: TypeAlias = Any
# What a user may pass before validation: an array, a list, a data frame, a Dask array.
Data: TypeAlias = Any
