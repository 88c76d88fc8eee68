"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, to run without the GIL; sums may be reordered so as to vectorise."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "nsz"})(function)
    with suppress(RuntimeError):  # with no writable directory, each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)


def strict(function: Function) -> Function:
    """A function for kernels to call, whose arithmetic is done in the order written."""
    options = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
    return register_jitable(**options)(function)


@strict
def compensated_add(total: float, lost: float, term: float) -> tuple[float, float]:
    """Kahan's sum: the new total, and what rounding took from it."""
    term += lost
    new = total + term
    return new, term - (new - total)


def frozen(array: NDArray[Any] | None) -> NDArray[Any]:
    """A read-only view, or an empty array for None. Numba compiles anew for each other kind."""
    view = np.empty(0) if array is None else np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
