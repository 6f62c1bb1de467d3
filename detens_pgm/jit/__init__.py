"""The decorators that compile kernels; no other module sets numba's options.

Kernels are serial and release the GIL, so they are safe on threads and across a fork. There is no
`fastmath`, which would break `-inf`. With `NUMBA_DISABLE_JIT=1` they run as plain Python.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

from detens_pgm.jit.cache import KernelCache
from detens_pgm.jit.spans import as_spans, vectorize_loops
from detens_pgm.limits import CLOCK

__all__ = [
    "as_spans",
    "callback_kernel",
    "indirect_kernel",
    "inline_kernel",
    "kernel",
    "needs_compiling",
    "span_kernel",
    "subroutine",
    "vectorize_loops",
]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python or a kernel calls, and that may allocate arrays."""
    return _create_dispatcher(function)


def inline_kernel(function: Function) -> Function:
    """Compile a small function into its callers, which saves its arrays' reference counts."""
    return _create_dispatcher(function, is_cached=False, inline="always")


def span_kernel(function: Function) -> Function:
    """Compile a function that Python calls, and that allocates nothing; see `as_spans`."""
    return _create_dispatcher(function, _nrt=False)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates nothing."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
    return _create_dispatcher(function, is_cached=False, **options)


def indirect_kernel(function: Function) -> Function:
    """Compile a function that kernels call by address; see `jit.addresses`."""
    return _create_dispatcher(function, _nrt=False, no_cpython_wrapper=True)


def callback_kernel(function: Function) -> Function:
    """Compile an `indirect_kernel` that calls Python in an `objmode` block, which takes the GIL."""
    return _create_dispatcher(function, no_cpython_wrapper=True, nogil=False)


def needs_compiling(function: Any) -> bool:
    """Return whether a kernel is neither loaded nor cached, and would be cached once compiled."""
    cache = getattr(function, "_cache", None)
    return isinstance(cache, KernelCache) and not function.signatures and cache.is_empty


def _create_dispatcher(function: Function, is_cached: bool = True, **options: Any) -> Function:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**{"nogil": True} | options)(function)
    if not is_jitted(dispatcher):
        return function
    if is_cached:
        with suppress(RuntimeError):  # No cache directory is writable: compile in each process.
            dispatcher._cache = KernelCache(function)
    compile_signature = dispatcher.compile

    def compile_once(argument_types: tuple[Any, ...]) -> Any:
        # numba would compile a function again for each constant that a caller passes.
        with CLOCK.pause():
            return compile_signature(tuple(map(numba.types.unliteral, argument_types)))

    dispatcher.compile = compile_once
    return cast(Function, dispatcher)
