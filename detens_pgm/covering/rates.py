"""Detection rates and false positives of an ensemble (Dai et al., sections 3.3 and 4.1).

Rates come as one number for all, or as one for each part or edge in the hypergraph's order.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.covering.elimination import (
    MAX_WIDTH,
    Factor,
    Floats,
    compute_expected_product,
    enumerate_mean,
)
from detens_pgm.covering.hypergraph import Edge, Hypergraph, as_edge
from detens_pgm.covering.properties import tolerance
from detens_pgm.covering.sampling import estimated_product

PerEdge = Mapping[Edge, float] | ArrayLike


@dataclass(frozen=True, repr=False)
class Rate:
    """A detection rate, kept as its miss rate so that one near 1 keeps its digits.

    `error` is the standard error of an estimate, and None for an exact value.
    """

    miss: float
    error: float | None = None

    @property
    def value(self) -> float:
        """The chance of detection."""
        return 1 - self.miss

    @property
    def exact(self) -> bool:
        """Whether this is a sum over every event, not an estimate."""
        return self.error is None

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        spread = "" if self.error is None else f" +- {self.error:.1g}, estimated"
        return f"{self.value:.6f} (miss {self.miss:.3g}{spread})"

    def __repr__(self) -> str:
        return f"<Rate {self}>"


def detection_rate(
    ensemble: Hypergraph, part_rates: ArrayLike, substructure_rates: PerEdge, *, seed: int = 0
) -> Rate:
    """Return the rate when parts and substructures fail independently (Eq. 2 to 4, and 7).

    Exact for components of up to 25 parts, and for larger ones that are sparse (treewidth up to
    about 24). Any other is estimated with `seed`, and the result carries its standard error.

    Examples
    --------
    >>> detection_rate(Hypergraph(6, [(0, 1, 2), (3, 4, 5)]), 0.8, 0.95)
    <Rate 0.736215 (miss 0.264)>
    """
    rates = _part_rates(ensemble.n, part_rates)
    miss, groups = _components(ensemble, rates, 1 - _edge_rates(ensemble, substructure_rates))
    errors, rng = [], np.random.default_rng(seed)
    for factors in groups:
        if (product := compute_expected_product(factors, rates)) is not None:
            miss *= product
        else:
            estimate, error = estimated_product(factors, rates, rng)
            miss *= estimate
            errors.append(error)
    return Rate(min(miss, 1.0), miss * math.hypot(*errors) if errors else None)


def conservative_rate(
    ensemble: Hypergraph, part_rates: ArrayLike, substructure_rates: PerEdge
) -> Rate:
    """Return the rate that holds however substructures depend on each other (Eq. 2 with Eq. 6).

    Only the best complete substructure counts. Exact up to 25 parts. Past that it sums one
    `detection_rate` for each distinct substructure rate, so it takes at most 200 of them.

    Examples
    --------
    >>> conservative_rate(Hypergraph(6, [(0, 1, 2), (3, 4, 5)]), 0.8, 0.95)
    <Rate 0.723763 (miss 0.276)>
    """
    rates, edge_rates = (
        _part_rates(ensemble.n, part_rates),
        _edge_rates(ensemble, substructure_rates),
    )
    levels = np.unique(np.append(edge_rates, 0))
    if len(levels) > 2 and len(set().union(*ensemble.edges)) <= MAX_WIDTH + 1:
        factors = list(zip(ensemble.edges, 1 - edge_rates, strict=True))
        return Rate(min(enumerate_mean(factors, rates, np.minimum), 1.0))
    if len(levels) > 201:
        raise ValueError(
            f"past {MAX_WIDTH + 1} parts, Eq. 6 takes at most 200 distinct substructure rates, "
            f"not {len(levels) - 1}; round them down"
        )
    layers = [detection_rate(ensemble, rates, edge_rates >= level) for level in levels[1:]]
    steps = np.diff(levels)
    miss = 1 - levels[-1] + steps @ [layer.miss for layer in layers]
    error = float(steps @ [layer.error or 0 for layer in layers])
    return Rate(min(float(miss), 1.0), None if all(layer.exact for layer in layers) else error)


def guaranteed_rate(
    ensemble: Hypergraph, part_rates: ArrayLike, substructure_rates: PerEdge
) -> Rate:
    """Return the bound that the tolerance alone gives (Eq. 10).

    With unequal rates it is the least substructure rate, times the chance that at most K parts are
    missing.

    Examples
    --------
    >>> guaranteed_rate(Hypergraph(6, [(0, 1, 2), (3, 4, 5)]), 0.8, 0.95)
    <Rate 0.622592 (miss 0.377)>
    """
    rates, edge_rates = (
        _part_rates(ensemble.n, part_rates),
        _edge_rates(ensemble, substructure_rates),
    )
    missing = np.ones(1)  # the distribution of the number of missing parts
    for rate in rates:
        missing = np.convolve(missing, [rate, 1 - rate])
    least, too_many = edge_rates.min(initial=1), missing[tolerance(ensemble) + 1 :].sum()
    return Rate(min(float(1 - least + least * too_many), 1.0))


def observed_rate(
    ensemble: Hypergraph,
    present: ArrayLike,
    substructure_rates: PerEdge = 1.0,
    *,
    weights: ArrayLike | None = None,
) -> Rate:
    """Return the rate under correlated occlusion: Eq. 4, averaged over observed events.

    `present` has a row for each observation and a column for each part, true where the part was
    found. `weights` says how often each row occurs.

    Examples
    --------
    >>> observed_rate(Hypergraph(4, [(0, 1, 2)]), [[1, 1, 1, 0], [0, 0, 1, 1]], 0.9)
    <Rate 0.450000 (miss 0.55)>
    """
    events = np.asarray(present)
    if events.ndim != 2 or events.shape[1] != ensemble.n or not len(events):
        raise ValueError(f"`present` needs rows of {ensemble.n} flags, not shape {events.shape}")
    if not np.isin(events, (0, 1)).all():
        raise ValueError("`present` must hold only true and false, or 1 and 0")
    counts = _numbers(1 if weights is None else weights, len(events), "weights", math.inf)
    if not counts.any():
        raise ValueError("the weights are all 0")
    misses = 1 - _edge_rates(ensemble, substructure_rates)
    padded = np.column_stack([events, np.ones(len(events))]).astype(bool)
    blocks = np.array_split(padded, 1 + len(events) * len(misses) // 1_000_000)
    each = [np.where(b[:, ensemble.members].all(axis=2), misses, 1).prod(axis=1) for b in blocks]
    return Rate(float(np.average(np.concatenate(each), weights=counts)))


def false_positives(ensemble: Hypergraph, costs: PerEdge) -> float:
    """Return the sum of the substructures' false positives, which Eq. 11 minimises.

    Examples
    --------
    >>> false_positives(Hypergraph(4, [(0, 1), (2, 3)]), {(0, 1): 2, (1, 2): 9, (2, 3): 3})
    5.0
    """
    return math.fsum(_per_edge(ensemble, costs, "costs", math.inf))


def _components(
    ensemble: Hypergraph, rates: Floats, misses: Floats
) -> tuple[float, list[list[Factor]]]:
    """Take out the parts that are always or never present; return a constant and linked factors."""
    never, always = (set(np.flatnonzero(rates == rate).tolist()) for rate in (0, 1))
    merged: dict[Edge, float] = defaultdict(lambda: 1.0)
    for edge, miss in zip(ensemble.edges, misses.tolist(), strict=True):
        if miss < 1 and never.isdisjoint(edge):
            merged[tuple(part for part in edge if part not in always)] *= miss
    constant = merged.pop((), 1.0)
    first = {
        part: group[0] for group in Hypergraph(ensemble.n, merged).components() for part in group
    }
    groups: dict[int, list[Factor]] = defaultdict(list)
    for edge, miss in merged.items():
        groups[first[edge[0]]].append((edge, miss))
    return constant, list(groups.values())


def _part_rates(n: int, rates: ArrayLike) -> Floats:
    return _numbers(rates, n, "part rates", 1)


def _edge_rates(ensemble: Hypergraph, rates: PerEdge) -> Floats:
    return _per_edge(ensemble, rates, "substructure rates", 1)


def _per_edge(ensemble: Hypergraph, values: PerEdge, name: str, most: float) -> Floats:
    if isinstance(values, Mapping):
        by_edge: dict[tuple[int, ...], float] = {}
        for parts, value in values.items():
            edge = as_edge(parts, ensemble.n)
            if edge in by_edge and by_edge[edge] != value:
                raise ValueError(f"the {name} give edge {edge} two values")
            by_edge[edge] = value
        if lacking := [edge for edge in ensemble.edges if edge not in by_edge]:
            raise ValueError(f"the {name} lack edge {lacking[0]}")
        values = [by_edge[edge] for edge in ensemble.edges]
    return _numbers(values, len(ensemble.edges), name, most)


def _numbers(values: ArrayLike, count: int, name: str, most: float) -> Floats:
    numbers = np.asarray(values, np.float64)
    if numbers.shape not in ((), (count,)):
        raise ValueError(f"{name} must be one number or {count}, not shape {numbers.shape}")
    if (bad := numbers[~(np.isfinite(numbers) & (numbers >= 0) & (numbers <= most))]).size:
        span = "from 0 to 1" if most == 1 else "finite, and 0 or more"
        raise ValueError(f"{name} must be {span}, not {bad[0]}")
    return np.broadcast_to(numbers, count)
