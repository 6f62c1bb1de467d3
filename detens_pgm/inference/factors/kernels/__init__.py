"""The kernels of the kinds of factor, and their common interface.

A kernel takes `KernelArguments` and writes `marginals`: for each label of each variable, the
semiring sum, over the assignments with that label, of the factor's score plus all `incoming`
scores. A message is a marginal minus its incoming score. At temperature 0, a kernel whose maxima
are intractable may write upper bounds, if it is exact once at most one variable is free.

A kernel with sparse rows also moves the rows whose total is below `threshold` to the end, and
returns how many remain. Other kernels return `row_count`. Any kernel may return `ENTAILED` instead,
if the factor is 0 wherever `incoming` is finite.
"""

from collections.abc import Sequence
from functools import cache
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.arrays import Floats, Ints, as_floats, check_scores, compute_offsets
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.factors.base import Factor, get_shape
from detens_pgm.inference.factors.group import FactorGroup, describe_kind
from detens_pgm.jit import as_spans, span_kernel
from detens_pgm.jit.addresses import call_address, get_address

ENTAILED = -1
ALL_AXES = -1


class KernelArguments(NamedTuple):
    """One factor. Arrays by label hold the labels of its variables, one variable after another."""

    cardinalities: Ints
    values: Floats  # starts with the factor's parameters
    rows: NDArray[np.int32]  # starts with its rows, flattened, as indices into `incoming`
    row_count: int
    incoming: Floats  # by label
    marginals: Floats  # by label
    float_workspace: Floats  # both have the length that the factor's group asks for
    int_workspace: Ints
    extra_work: Ints  # A kernel adds to its one entry any steps beyond its labels and rows.
    temperature: float
    threshold: float
    target_axis: int  # Unless it is `ALL_AXES`, a kernel may skip the other axes' marginals.


def check_temperature(temperature: float) -> None:
    """Raise `ValueError` unless `temperature` selects a semiring."""
    if not 0 <= temperature < inf:
        raise ValueError(f"temperature must be finite and >= 0, got {temperature}")


@cache
def get_kernel_address(kernel: Any) -> int:
    """Compile or load a kernel, and return its address for `call_address`."""
    ints, floats = np.empty(0, np.int64), np.empty(0)
    rows = np.empty(0, np.int32)
    arrays = ints, floats, rows, 0, floats, floats, floats, ints, ints
    return get_address(kernel, KernelArguments(*arrays, 0.0, 0.0, ALL_AXES))


def load_group_kernel(group: FactorGroup, temperature: float) -> int:
    """Return the address of a group's kernel, or raise `UnsupportedProblemError`."""
    if reason := group.get_unsupported_reason():
        raise UnsupportedProblemError(reason)
    return get_kernel_address(group.get_kernel(temperature))


@span_kernel
def _call_kernel(address: int, arguments: KernelArguments) -> int:
    return call_address(address, as_spans(arguments))


def compute_factor_messages(
    factor: Factor, incoming: Sequence[Floats], temperature: float
) -> list[Floats]:
    """Implement `Factor.compute_messages` with the factor's kernel, or else from its table."""
    from detens_pgm.inference.factors.base import MAX_EXPANDED_ENTRIES, BuiltinFactor
    from detens_pgm.inference.factors.dense import Table

    check_temperature(temperature)
    name = f"incoming of {describe_kind(type(factor), factor.scope)}"
    vectors = [as_floats(vector, name) for vector in incoming]
    if len(vectors) != len(factor.scope) or any(v.ndim != 1 or not v.size for v in vectors):
        shapes = [vector.shape for vector in vectors]
        raise ValueError(f"{name} must be one vector for each variable, got shapes {shapes}")
    if not vectors:
        return []
    shape, scores = np.array(list(map(len, vectors))), np.concatenate(vectors)
    check_scores(scores, name)
    if not isinstance(factor, BuiltinFactor):
        cardinalities = dict(zip(factor.scope, shape.tolist(), strict=True))
        get_shape(factor, cardinalities, MAX_EXPANDED_ENTRIES)
        factor = Table(factor.scope, factor.dense(cardinalities))
    (group,) = factor.build_groups(
        [factor], np.zeros(1, int), np.array([factor.scope]), shape[None]
    )
    address, (rows, row_counts) = load_group_kernel(group, temperature), group.get_rows()
    parameters = shape, group.get_kernel_values(), rows, int(row_counts[0])
    size = group.get_workspace_size(len(scores))
    workspaces = np.empty(size), np.empty(size, np.int64), np.zeros(1, np.int64)

    def compute_marginals(scores: Floats) -> Floats:
        marginals = np.empty(len(scores))
        arrays = *parameters, scores, marginals, *workspaces
        _call_kernel(address, KernelArguments(*arrays, float(temperature), -inf, ALL_AXES))
        return marginals

    offsets, marginals, messages = compute_offsets(shape), compute_marginals(scores), []
    for vector, start, stop in zip(vectors, offsets, offsets[1:], strict=False):
        if vector.min() > -1e6:
            messages.append(marginals[start:stop] - vector)
        else:  # Subtracting `vector` would lose the message.
            others = np.concatenate([scores[:start], np.zeros(len(vector)), scores[stop:]])
            messages.append(compute_marginals(others)[start:stop])
    return messages
