"""Kernels: loops over arrays, which are interpreted while work is small, and compiled after that.

Loading Numba takes most of a second, and compiling a kernel for the first time takes longer. So a
process runs its kernels as plain Python until they would have cost as much as loading them, and
from then on runs them compiled. The two ways agree to rounding. The switch depends on the sizes of
the arrays and not on a clock, so a program gives the same digits on every run.

To write a kernel:

- It must mean the same in both ways. Python raises an error where the machine would wrap around or
  give infinity, so integers that wrap, and floats that divide by zero, must be NumPy's.
- It allocates no array. The caller passes in the arrays for its results, and any room to work in.
- It takes its arguments by position, and the arrays that it only reads come through `frozen`.
- Its hot loops index with `np.uint64`, which spares them Numba's test for a negative index.
"""

import pickle
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

AnyFunction: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=AnyFunction)
NumbaOptions: TypeAlias = dict[str, Any]

# The work that may still be interpreted, counted as rows times bytes of bytecode. A unit takes
# about 1.5 nanoseconds, so the whole allowance takes about as long as loading Numba.
allowance: float = 400e6
LONG = 100_000  # rows; a call on more is part of a large job, and spends the whole allowance
HEAVY_VISITS = 5  # how many times a heavy kernel runs its code for each row, as measured

# Kernels allocate nothing, so they do without Numba's reference counts, which make some of them
# twice as slow. Numba has no public option for this, so pyproject.toml caps its release.
_COMMON: NumbaOptions = {"error_model": "numpy", "_nrt": False}
_VECTORISED: NumbaOptions = _COMMON | {"fastmath": {"reassoc", "nsz"}}
_AS_WRITTEN: NumbaOptions = _COMMON | {"fastmath": {"contract"}, "forceinline": True}

# The functions that kernels call. They wait here so that declaring one does not load Numba.
_unregistered: list[tuple[AnyFunction, NumbaOptions]] = []
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """A loop for Python to call. Compiled, it frees the GIL, and may reorder sums to vectorise."""
    return _as_kernel(function, visits=1)


def heavy_kernel(function: Function) -> Function:
    """A `kernel` that visits each row many times, and so is compiled on less work."""
    return _as_kernel(function, visits=HEAVY_VISITS)


def inner(function: Function) -> Function:
    """A function for kernels to call. As in a kernel, its sums may be reordered."""
    _unregistered.append((function, _VECTORISED))
    return function


def strict(function: Function) -> Function:
    """A function for kernels to call, whose arithmetic is done in the order written."""
    _unregistered.append((function, _AS_WRITTEN))
    return function


@strict
def compensated_add(total: float, lost: float, term: float) -> tuple[float, float]:
    """One step of Kahan's sum. Gives the new total, and what rounding has taken from that total."""
    term += lost
    new_total = total + term
    return new_total, term - (new_total - total)


def frozen(array: NDArray[Any] | None) -> NDArray[Any]:
    """A contiguous, read-only view of an array, or an empty array of floats for None.

    Numba compiles a kernel anew for each kind of array, so kernels are given only this kind.
    """
    if array is None:
        array = np.empty(0)
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _as_kernel(function: Function, *, visits: int) -> Function:
    """The function, wrapped so that each call is either interpreted or compiled."""

    @wraps(function)
    def call(*arguments: object) -> object:
        with _lock:
            interpret = _spend_allowance(function, arguments, visits)
            compiled = None if interpret else _compiled(function)
        if compiled is not None:
            return _call_compiled(compiled, arguments)
        with np.errstate(all="ignore"):
            return _with_python_numbers(function(*arguments))

    return cast(Function, call)


def _spend_allowance(function: AnyFunction, arguments: tuple[object, ...], visits: int) -> bool:
    """Take the cost of interpreting this call from the allowance, and say whether any is left."""
    global allowance
    if allowance <= 0:
        return False
    rows = _longest_array(arguments)
    if rows > LONG:
        allowance = 0
    else:
        allowance -= rows * visits * _bytecode_size(function)
    return allowance > 0


def _longest_array(argument: object) -> int:
    """The length of the longest array in an argument, which may be a tuple; 0 if it has none."""
    if isinstance(argument, tuple):
        return max(map(_longest_array, argument), default=0)
    return len(argument) if isinstance(argument, np.ndarray) else 0


def _with_python_numbers(result: object) -> object:
    """A result with Python's numbers in place of NumPy's, as a compiled kernel gives it."""
    if isinstance(result, tuple):
        return tuple(map(_with_python_numbers, result))
    return result.item() if isinstance(result, np.generic) else result


def _call_compiled(compiled: Any, arguments: tuple[object, ...]) -> object:
    """The result of a compiled kernel, even where Numba cannot read or write its cache."""
    try:
        return compiled(*arguments)
    except (EOFError, pickle.UnpicklingError):  # a file of the cache was cut short
        compiled.recompile()
    except OSError:  # the disk is too full for the cache, but the kernel is now in memory
        pass
    return compiled(*arguments)


@cache
def _compiled(function: AnyFunction) -> Any:
    """Numba's version of a kernel, or None if NUMBA_DISABLE_JIT is set."""
    import numba
    from numba.extending import is_jitted, register_jitable

    while _unregistered:
        callee, options = _unregistered.pop()
        register_jitable(**options)(callee)
    # Numba names a cache file after the kernel, and would miss a change to what the kernel calls.
    checksum = zlib.crc32(_fingerprint(function))
    function.__qualname__ = f"{function.__name__}_{checksum:x}"
    compiled = numba.njit(nogil=True, **_VECTORISED)(function)
    if not is_jitted(compiled):
        return None
    with suppress(RuntimeError):  # with no writable directory, each process compiles for itself
        compiled.enable_caching()
    return compiled


@cache
def _bytecode_size(function: AnyFunction) -> int:
    """The bytes of bytecode in a function and in all the functions that it calls."""
    return sum(len(member.__code__.co_code) for member in _with_callees(function))


def _fingerprint(function: AnyFunction) -> bytes:
    """The bytecode, names and constants of a function and of all the functions that it calls."""
    parts = []
    for member in _with_callees(function):
        code = member.__code__
        values = [*code.co_consts, *_used_by(member)]
        constants = [value for value in values if not callable(value)]
        parts.append(code.co_code)
        parts.append(repr((code.co_names, constants)).encode())
    return b"".join(parts)


def _with_callees(function: AnyFunction) -> list[AnyFunction]:
    """A function, and every Python function that it calls, directly or not."""
    found = [function]
    for caller in found:  # the list grows as it is read
        for value in _used_by(caller):
            if isinstance(value, FunctionType) and value not in found:
                found.append(value)
    return found


def _used_by(function: AnyFunction) -> Iterator[object]:
    """The functions and constants that a function names, directly or through a module of ours."""
    for cell in function.__closure__ or ():
        yield cell.cell_contents
    names = function.__code__.co_names
    for value in map(function.__globals__.get, names):
        if not isinstance(value, ModuleType):
            yield value
        elif value.__name__.startswith("polars_const"):
            yield from map(vars(value).get, names)
