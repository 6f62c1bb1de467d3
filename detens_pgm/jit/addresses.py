"""Calls by address, so that a kernel can use code that is compiled after it.

A solver's kernel is thereby compiled once for all kinds of factor, and a kind's kernel only when
a problem has that kind. Exceptions propagate to the Python caller, as in a direct call.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import is_jitted, lower_builtin, type_callable

from detens_pgm.jit.spans import get_span_type

_interpreted_functions: dict[int, Callable[[Any], int]] = {}  # with NUMBA_DISABLE_JIT=1


def get_address(function: Any, example_argument: Any) -> int:
    """Compile an `indirect_kernel` for an argument like `as_spans(example_argument)`."""
    if not is_jitted(function):
        _interpreted_functions[id(function)] = function
        return id(function)
    argument_types = (get_span_type(numba.typeof(example_argument)),)
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    if types.unliteral(compiled.signature.return_type) != types.int64:
        raise TypeError(f"{function.__name__} must return an int, got {compiled.signature}")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def call_address(address: int, argument: Any) -> int:
    """In a kernel, call a function; `argument` must have the type that `get_address` was given."""
    return _interpreted_functions[address](argument)


@type_callable(call_address)
def _type_call_address(_: Any) -> Any:
    return lambda address, argument: types.int64


@lower_builtin(call_address, types.Integer, types.Any)
def _lower_call_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    convention, argument_types = context.call_conv, signature.args[1:]
    function_type = convention.get_function_type(types.int64, argument_types)
    function = builder.inttoptr(arguments[0], function_type.as_pointer())
    status, result = convention.call_function(
        builder, function, types.int64, argument_types, arguments[1:]
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result
