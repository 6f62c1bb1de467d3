"""Spans: one-dimensional arrays that are only a pointer and a length inside a kernel.

numba passes an array as seven words and tests each index for being negative. Kernels that pass
many arrays to subroutines compile in about half the time with spans, and run faster.

A span supports `len`, `span[i]` and `span[start:stop]`. Indices must not be negative, and are
checked only with `NUMBA_DISABLE_JIT=1`.
Integers of any width are read as 64-bit, so that a subroutine has one signature.

A function that indexes spans is optimised for size, unless it calls `vectorize_loops`. Most loops
here run over a few labels, and unrolling or vectorising them would only add to the compile time.
"""

import operator
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

Value = TypeVar("Value")

_vectorized_functions = WeakSet[Any]()


def as_spans(value: Value) -> Value:
    """In a kernel, view each contiguous array in `value` as a span, through nested tuples."""
    if isinstance(value, tuple):
        items = map(as_spans, value)
        return cast(Value, value._make(items) if hasattr(value, "_make") else tuple(items))
    return cast(Value, value.view(_InterpretedSpan)) if isinstance(value, np.ndarray) else value


def vectorize_loops() -> None:
    """Call this first in a kernel whose loops, or whose subroutines' loops, are long and simple."""


def as_array(span: Value) -> Value:
    """In a kernel, view a span as an array."""
    return cast(Value, np.asarray(span))


class _InterpretedSpan(np.ndarray[Any, Any]):
    """A span under `NUMBA_DISABLE_JIT=1`: it has the same integers, and checks its indices."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(self._check_index(index))
        return int(item) if isinstance(item, np.integer) else item

    def __setitem__(self, index: Any, item: Any) -> None:
        super().__setitem__(self._check_index(index), np.array(item).astype(self.dtype))

    def _check_index(self, index: Any) -> Any:
        if ((index.start or 0) if isinstance(index, slice) else index) < 0:
            raise IndexError(f"the index of a span must be >= 0, got {index}")
        return index

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class SpanType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"span({dtype})")


@register_model(SpanType)
class _SpanModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, span_type: SpanType) -> None:
        members = [("data", types.CPointer(span_type.dtype)), ("size", types.intp)]
        super().__init__(manager, span_type, members)


def get_span_type(value_type: Any) -> Any:
    """Return the numba type that `as_spans` gives for `value_type`."""
    if isinstance(value_type, types.Array):
        if (value_type.ndim, value_type.layout) != (1, "C"):
            raise TypeError(f"a span needs a contiguous one-dimensional array, got {value_type}")
        return SpanType(value_type.dtype)
    if isinstance(value_type, types.BaseTuple):
        tuple_class = getattr(value_type, "instance_class", None)
        return types.BaseTuple.from_types(list(map(get_span_type, value_type)), tuple_class)
    return value_type


def _build_span(context: Any, builder: Any, span_type: SpanType, data: Any, size: Any) -> Any:
    span = context.get_value_type(span_type)(ir.Undefined)
    return builder.insert_value(builder.insert_value(span, data, 0), size, 1)


def _convert(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    if isinstance(value_type, types.Array):
        model = context.data_model_manager[value_type]
        data, size = model.get(builder, value, "data"), model.get(builder, value, "nitems")
        return _build_span(context, builder, get_span_type(value_type), data, size)
    if isinstance(value_type, types.BaseTuple):
        items = [
            _convert(context, builder, item_type, builder.extract_value(value, index))
            for index, item_type in enumerate(value_type)
        ]
        return context.make_tuple(builder, get_span_type(value_type), items)
    return value


def _get_pointer(builder: Any, span: Any, index: Any) -> Any:
    if builder.function not in _vectorized_functions:
        builder.function.attributes.add("optsize")
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


@type_callable(as_spans)
def _type_as_spans(_: Any) -> Any:
    return get_span_type


@lower_builtin(as_spans, types.Any)
def _lower_as_spans(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _convert(context, builder, signature.args[0], arguments[0])


@type_callable(vectorize_loops)
def _type_vectorize_loops(_: Any) -> Any:
    return lambda: types.none


@lower_builtin(vectorize_loops)
def _lower_vectorize_loops(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _vectorized_functions.add(builder.function)
    return context.get_dummy_value()


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda span: types.intp if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _lower_len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 1)


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def get_signature(span: Any, index: Any) -> Any:
        if isinstance(span, SpanType) and index == types.slice2_type:
            return span
        if isinstance(span, SpanType) and isinstance(index, types.Integer):
            item_type = types.int64 if isinstance(span.dtype, types.Integer) else span.dtype
            return item_type(span, types.intp)
        return None

    return get_signature


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _lower_getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    dtype = signature.args[0].dtype
    item = context.unpack_value(builder, dtype, _get_pointer(builder, *arguments))
    return context.cast(builder, item, dtype, signature.return_type)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _lower_slice(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, bounds = arguments
    start, stop = builder.extract_value(bounds, 0), builder.extract_value(bounds, 1)
    size = builder.extract_value(span, 1)
    size = builder.sub(builder.select(builder.icmp_signed("<", stop, size), stop, size), start)
    data = _get_pointer(builder, span, start)
    return _build_span(context, builder, signature.return_type, data, size)


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    def get_signature(span: Any, index: Any, item: Any) -> Any:
        is_valid = isinstance(span, SpanType) and isinstance(index, types.Integer)
        return types.none(span, types.intp, span.dtype) if is_valid else None

    return get_signature


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _lower_setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, index, item = arguments
    context.pack_value(builder, signature.args[0].dtype, item, _get_pointer(builder, span, index))
    return context.get_dummy_value()


def _type_get_data(_: Any, span: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(arguments[0], 0)

    return types.CPointer(span.dtype)(span), lower


_get_data = intrinsic(_type_get_data)
overload(as_array, strict=False)(lambda _: lambda span: carray(_get_data(span), len(span)))
