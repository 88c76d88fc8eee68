"""How kernels are compiled. Numba is slow to import, so it loads when a kernel is first called."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without Numba's reference counts, which are slow in loops.
_PLAIN: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_VECTORISED: dict[str, Any] = _PLAIN | {"fastmath": {"reassoc", "nsz"}}
_AS_WRITTEN = _PLAIN | {"fastmath": {"contract"}, "forceinline": True}
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile on first call, to run without the GIL; sums may be reordered so as to vectorise."""

    @wraps(function)
    def call(*arguments: object) -> object:
        with _lock:
            compiled = _dispatcher(function)
        try:
            return compiled(*arguments)
        except OSError:  # the disk is too full for the cache, but the kernel is now in memory
            return compiled(*arguments)

    return cast(Function, call)


@cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        callee, options = _unregistered.pop()
        register_jitable(**options)(callee)
    compiled = numba.njit(nogil=True, **_VECTORISED)(function)
    with suppress(RuntimeError):  # with no writable directory, each process compiles for itself
        compiled.enable_caching()
    return compiled


def inner(function: Function) -> Function:
    """A function for kernels to call, compiled as they are."""
    _unregistered.append((function, _VECTORISED))
    return function


def strict(function: Function) -> Function:
    """A function for kernels to call, whose arithmetic is done in the order written."""
    _unregistered.append((function, _AS_WRITTEN))
    return function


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
