"""Kernels: loops over arrays, which are interpreted while work is small, and compiled after that.

Loading Numba takes most of a second, and compiling a kernel for the first time takes longer. So a
process runs its kernels as plain Python until they would have cost as much as loading them, and
from then on runs them compiled. The two ways agree to rounding. The switch depends on the sizes of
the arrays and not on a clock, so a program gives the same digits on every run.

A kernel must therefore mean the same in both ways. Python raises where the machine would wrap
around or give infinity, so integers that wrap, and floats that divide by zero, must be NumPy's.
"""

import pickle
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# The work that may still be interpreted, counted as rows times bytes of code. A unit takes about
# a nanosecond. A call on more than LONG rows is part of a large job, and spends it all at once.
allowance: float = 600e6
LONG = 100_000

# Kernels allocate nothing, so they do without Numba's reference counts, which are slow in loops.
_PLAIN: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_VECTORISED: dict[str, Any] = _PLAIN | {"fastmath": {"reassoc", "nsz"}}
_AS_WRITTEN = _PLAIN | {"fastmath": {"contract"}, "forceinline": True}
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """A loop for Python to call. Compiled, it frees the GIL, and may reorder sums to vectorise."""

    @wraps(function)
    def call(*arguments: object) -> object:
        global allowance
        with _lock:
            if allowance > 0:
                rows = _rows(arguments)
                allowance -= rows * len(_code(function)) if rows <= LONG else allowance
            compiled = None if allowance > 0 else _compiled(function)
        if compiled is None:
            with np.errstate(all="ignore"):
                return _boxed(function(*arguments))
        try:
            return compiled(*arguments)
        except (EOFError, pickle.UnpicklingError):  # a file of the cache was cut short
            compiled.recompile()
        except OSError:  # the disk is too full for the cache, but the kernel is now in memory
            pass
        return compiled(*arguments)

    return cast(Function, call)


def _boxed(result: object) -> object:
    """A result with Python's numbers in place of NumPy's, as a compiled kernel gives it."""
    if isinstance(result, tuple):
        return tuple(map(_boxed, result))
    return result.item() if isinstance(result, np.generic) else result


def _rows(argument: object) -> int:
    """The length of the longest array in an argument, which may be a tuple."""
    if isinstance(argument, tuple):
        return max(map(_rows, argument), default=0)
    return len(argument) if isinstance(argument, np.ndarray) else 0


@cache
def _code(function: Callable[..., Any]) -> bytes:
    """The bytecode and constants of a function, and of all the functions that it calls."""
    functions, parts = [function], []
    for each in functions:
        used, code = [*_used_by(each)], each.__code__
        functions += [x for x in used if isinstance(x, FunctionType) and x not in functions]
        constants = [x for x in (*code.co_consts, *used) if not callable(x)]
        parts += [code.co_code, repr((code.co_names, constants)).encode()]
    return b"".join(parts)


def _used_by(function: Callable[..., Any]) -> Iterator[object]:
    """The functions and constants that a function names, directly or through a module of ours."""
    names = function.__code__.co_names
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for value in map(function.__globals__.get, names):
        if not isinstance(value, ModuleType):
            yield value
        elif value.__name__.startswith("polars_const"):
            yield from map(vars(value).get, names)


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    """Numba's version of a kernel, or None if NUMBA_DISABLE_JIT is set."""
    import numba
    from numba.extending import is_jitted, register_jitable

    while _unregistered:
        callee, options = _unregistered.pop()
        register_jitable(**options)(callee)
    # Numba names a cache file after the kernel, and would miss a change to what the kernel calls.
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(_code(function)):x}"
    compiled = numba.njit(nogil=True, **_VECTORISED)(function)
    if not is_jitted(compiled):
        return None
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
