"""Exact means over all 2^n detection events: by enumeration, or on the bucket tree.

A *factor* is an edge and the probability that its substructure misses when its parts are present.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from detens_pgm.covering.hypergraph import Edge

Floats = NDArray[np.float64]
Factor = tuple[Edge, float]

MAX_WIDTH = 24  # A table of 2^24 entries takes 128 MB.
MAX_ENTRIES = 300_000_000  # in all the messages of one elimination; a few seconds
_ALWAYS_ENUMERATED_PARTS = 16
_ENUMERATION_SPEEDUP = 16  # for each entry, over elimination with many factors


def compute_expected_product(factors: Sequence[Factor], rates: Floats) -> float | None:
    """Return the mean, over which parts are present, of the product of the complete factors.

    That is the partition function of a model with one binary variable for each part. Returns
    `None` if it would need tables beyond `MAX_WIDTH` or `MAX_ENTRIES`.
    """
    parts = _list_parts(factors)
    if len(parts) <= _ALWAYS_ENUMERATED_PARTS:
        return enumerate_mean(factors, rates, np.multiply)
    from detens_pgm.inference import Problem, SubstructureTable, Table
    from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree, reuse_storage
    from detens_pgm.inference.elimination.ordering import run_min_fill
    from detens_pgm.inference.elimination.recursion import fill_buckets, get_result
    from detens_pgm.inference.expansion import expand_to_tables

    variables = {part: variable for variable, part in enumerate(parts)}
    priors = np.column_stack([np.log1p(-rates[parts]), np.log(rates[parts])])
    tables = [Table((variable,), prior) for variable, prior in enumerate(priors)]
    substructures = [
        SubstructureTable(map(variables.__getitem__, edge), [[1] * len(edge)], [_log(miss)])
        for edge, miss in factors
    ]
    problem = Problem([2] * len(parts), [*tables, *substructures])
    order = run_min_fill(problem.graph)
    if order is None or order.width > MAX_WIDTH or order.message_sizes.sum() > MAX_ENTRIES:
        return None
    if len(parts) <= MAX_WIDTH + 1 and 2 ** len(parts) < _ENUMERATION_SPEEDUP * order.work:
        return enumerate_mean(factors, rates, np.multiply)
    graph = expand_to_tables(problem).graph
    # Any auxiliary variable links only the parts of its own edge, so it can go first.
    auxiliaries = np.arange(len(parts), graph.variable_count)
    tree = build_bucket_tree(graph, np.append(auxiliaries, order.variables))
    assert tree is not None  # The order is narrow enough.
    reuse_storage(tree)
    values = fill_buckets(graph, tree, temperatures=1.0)
    assert values is not None  # Nothing stops it.
    return math.exp(get_result(graph, tree, values))


def _list_parts(factors: Sequence[Factor]) -> list[int]:
    return sorted(set(chain.from_iterable(edge for edge, _ in factors)))


def _log(probability: float) -> float:
    return math.log(probability) if probability else -math.inf


def enumerate_mean(factors: Sequence[Factor], rates: Floats, combine: np.ufunc) -> float:
    """Return the mean of the complete factors, combined from 1, in time O(2^parts)."""
    parts = _list_parts(factors)
    bits = {part: bit for bit, part in enumerate(parts)}
    by_bits = [(tuple(bits[part] for part in edge), miss) for edge, miss in factors]
    if len(parts) < MAX_WIDTH:
        return _average_table(_tabulate(by_bits, len(parts), combine), rates[parts])
    # One half at a time, to save memory.
    last, rate = len(parts) - 1, rates[parts[-1]]
    absent = [(edge, miss) for edge, miss in by_bits if edge[-1] != last]
    present = [(edge[:-1] if edge[-1] == last else edge, miss) for edge, miss in by_bits]
    means = [
        _average_table(_tabulate(f, last, combine), rates[parts[:-1]]) for f in (absent, present)
    ]
    return float((1 - rate) * means[0] + rate * means[1])


def _average_table(table: Floats, rates: Floats) -> float:
    """Return the mean of a table whose bit `i` is set with `rates[i]`. It overwrites the table."""
    for rate in rates[::-1]:
        table, present = table.reshape(2, -1)
        table *= 1 - rate
        present *= rate
        table += present
    return float(table[0])


def _tabulate(factors: Sequence[Factor], bit_count: int, combine: np.ufunc) -> Floats:
    """Fill a table in O(2^bits): the half with a bit set is the other half and that bit's link."""
    links: dict[int, list[Factor]] = defaultdict(list)
    table = np.empty(1 << bit_count)
    table[0] = 1.0
    for edge, miss in factors:
        if edge:
            links[edge[-1]].append((edge[:-1], miss))
        else:
            table[0] = combine(table[0], miss)
    for bit in range(bit_count):
        used_bits = max((edge[-1] + 1 for edge, _ in links[bit] if edge), default=0)
        link = _tabulate(links[bit], used_bits, combine)
        halves = table[: 2 << bit].reshape(2, -1, len(link))
        combine(halves[0], link, out=halves[1])
    return table
