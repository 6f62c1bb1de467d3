"""Loopy belief propagation (Pearl, 1988) as an object that can be stepped and inspected."""

from collections.abc import Iterable
from functools import cached_property
from math import inf
from operator import index
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints, as_floats, as_integers, check_scores
from detens_pgm.inference.errors import InfeasibleError
from detens_pgm.inference.factors.kernels import check_temperature
from detens_pgm.inference.message_passing.decoding import Decoder, Decoding
from detens_pgm.inference.message_passing.limits import get_slice_work
from detens_pgm.inference.message_passing.schedules import (
    UpdateRule,
    run_residual_sweep,
    run_sweeps,
)
from detens_pgm.inference.message_passing.state import create_state
from detens_pgm.inference.message_passing.traversal import compute_breadth_first_order
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.tournament_tree import create_tournament_tree

Schedule = Literal["flooding", "sequential", "residual"]

LOOPY_DAMPING = 0.5
_NOT_IN_GRAPH = -1
_PICKLED_ATTRIBUTES = (
    "problem",
    "_temperature",
    "_damping",
    "_schedule",
    "_order",
    "_sweep_count",
    "_changed_variables",
)


class MessagePassing:
    """The messages of belief propagation on a problem. They start at 0.

    Parameters
    ----------
    problem
        It is never changed. A factor is known by its index in `problem.factors`.
    temperature
        0 is max-product and 1 is sum-product. At T > 0 the beliefs approximate the marginals of
        the distribution proportional to exp(score / T); on a forest they converge to them.
    damping
        The fraction of its old value that a message keeps, in the log domain. By default it is 0
        on a forest and 0.5 otherwise. The attribute of this name may be changed between updates.
    schedule
        What one iteration does. "sequential" updates the factors one by one, alternately from the
        leaves inwards and from the root outwards. "flooding" updates all from the beliefs of the
        previous iteration. "residual" makes as many updates, each of the factor whose inputs
        changed most. A sequence of factor indices updates those in order. For a schedule that
        adapts in another way, call `update_factor` yourself.

    Examples
    --------
    >>> from detens_pgm.inference import PottsFactor, Table
    >>> problem = Problem([2, 2], [Table((0,), np.log([0.9, 0.1])), PottsFactor((0, 1), np.log(3))])
    >>> state = MessagePassing(problem, temperature=1)
    >>> while state.run_iteration() > 1e-9:
    ...     pass
    >>> np.exp(state.get_beliefs(1)), state.decode_labels()
    (array([0.7, 0.3]), (0, 0))
    """

    def __init__(
        self,
        problem: Problem,
        temperature: float = 0,
        *,
        damping: float | None = None,
        schedule: Schedule | Iterable[int] = "sequential",
    ) -> None:
        check_temperature(temperature)
        if isinstance(schedule, str) and schedule not in get_args(Schedule):
            names = get_args(Schedule)
            raise ValueError(f"schedule must be in {names} or list factors, got {schedule!r}")
        self.problem, self._temperature = problem, float(temperature)
        self.graph, self.state = problem.graph, create_state(problem, self._temperature)
        self.traversal = compute_breadth_first_order(self.graph)
        default_damping = 0.0 if self.traversal.is_acyclic else LOOPY_DAMPING
        self.damping = default_damping if damping is None else damping
        self._schedule = schedule if isinstance(schedule, str) else "listed"
        if not isinstance(schedule, str):
            self._order = self._find_graph_factors(schedule)
        elif schedule == "sequential":
            self._order = self.traversal.factors
        else:
            self._order = np.arange(self.graph.factor_count)
        self._changed_variables = set[int]()
        self._restart_schedule()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the graph and the kernels' addresses, which hold only in this process."""
        kept = {name: getattr(self, name) for name in _PICKLED_ATTRIBUTES}
        return kept | {"arrays": (self.graph.unaries, self.state.beliefs, self.state.messages)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update({name: stored[name] for name in _PICKLED_ATTRIBUTES})
        unaries, beliefs, messages = (array.copy() for array in stored["arrays"])
        self.graph = self.problem.graph._replace(unaries=unaries)
        state = create_state(self.problem, self._temperature)
        self.state = state._replace(beliefs=beliefs, messages=messages)
        self.traversal, self._order = compute_breadth_first_order(self.graph), self._order.copy()

    @property
    def temperature(self) -> float:
        """The temperature of the semiring."""
        return self._temperature

    @property
    def damping(self) -> float:
        """The fraction of its old value that a message keeps."""
        return self._damping

    @damping.setter
    def damping(self, damping: float) -> None:
        if not 0 <= damping < 1:
            raise ValueError(f"damping must be >= 0 and < 1, got {damping}")
        self._damping = float(damping)

    def run_iteration(self) -> float:
        """Run one iteration of the schedule, and return the largest residual.

        A residual is the change of a message's entry; it is `inf` when a label is ruled out. With
        the schedule "residual" it is the largest change that is still to be passed on.
        """
        return self.run_iterations(1)[0]

    def run_iterations(self, max_count: int, tolerance: float = 0.0) -> list[float]:
        """Run `max_count` iterations, or until one's residual is below `tolerance`; return all."""
        if max_count < 0:
            raise ValueError(f"max_count must be >= 0, got {max_count}")
        rule = UpdateRule(self._temperature, self._damping, self._schedule != "flooding")
        arguments, residuals = (self.graph, self.state, rule), list[float]()
        while len(residuals) < max_count and not (residuals and residuals[-1] < tolerance):
            if self._schedule == "residual":
                residuals.append(run_residual_sweep(*arguments, *self._priorities))
                continue
            # Short calls, so that Ctrl-C is handled between them.
            buffer = np.empty(min(max_count - len(residuals), self.iterations_per_slice))
            mask = 1 << self._sweep_count % 2 if self._schedule == "sequential" else 0
            count = run_sweeps(*arguments, self._order, mask, True, float(tolerance), buffer)
            self._sweep_count += count
            residuals += buffer[:count].tolist()
        return residuals

    def update_factor(self, factor_index: int) -> float:
        """Send one factor's messages, update the beliefs, and return the largest residual."""
        return self.update_factors([factor_index])

    def update_factors(self, factor_indices: Iterable[int]) -> float:
        """Call `update_factor` on each of `factor_indices` in order, in compiled code."""
        rule, residual = UpdateRule(self._temperature, self._damping, True), np.empty(1)
        factors = self._find_graph_factors(factor_indices)
        run_sweeps(self.graph, self.state, rule, factors, 0, False, 0.0, residual)
        self._invalidate_priorities()
        return float(residual[0])

    def get_beliefs(self, variable: int) -> Floats:
        """Return a variable's log beliefs: its unaries plus its messages, normalised.

        At temperature 0 their maximum is 0. At T > 0, exp(beliefs / T) sums to 1. Raises
        `InfeasibleError` if the messages have ruled out every label.
        """
        return self._normalize(self.state.beliefs[self._get_label_slice(variable)])

    def get_all_beliefs(self) -> Floats:
        """Return `get_beliefs` of every variable as the rows of one array, padded with `-inf`."""
        sizes = self.graph.cardinalities
        beliefs = np.full((len(sizes), sizes.max(initial=1)), -inf)
        beliefs[np.arange(beliefs.shape[1]) < sizes[:, None]] = self.state.beliefs
        return self._normalize(beliefs)

    def get_message(self, factor_index: int, variable: int) -> Floats:
        """Return the message from a factor to one of its variables, normalised like the beliefs.

        It is `-inf` for a label that this or an earlier message has ruled out, or the unaries. A
        table on one variable always sends its own scores, or those of `set_unaries`.
        """
        (factor,) = self._find_graph_factors([factor_index], keeps_unaries=True)
        if factor == _NOT_IN_GRAPH:
            table = self.problem.stored_factors[factor_index]
            if table.scope == (variable,) and variable in self._changed_variables:
                return self._normalize(self.graph.unaries[self._get_label_slice(variable)])
            if table.scope == (variable,):
                return self._normalize(table.dense(self.problem.cardinalities))
        else:
            start, stop = self.graph.edge_offsets[factor : factor + 2]
            for edge in start + np.flatnonzero(self.graph.edge_variables[start:stop] == variable):
                start, stop = self.graph.message_offsets[edge : edge + 2]
                return self._normalize(self.state.messages[start:stop])
        raise ValueError(f"variable {variable} is not in the scope of factor {factor_index}")

    def get_adjacent_factors(self, variable: int) -> list[int]:
        """Return the indices of the factors that update their message to `variable`."""
        self._get_label_slice(variable)
        start, stop = self.graph.adjacency_offsets[variable : variable + 2]
        factors = self.graph.edge_factors[self.graph.adjacent_edges[start:stop]]
        return sorted(self._problem_factors[factors].tolist())

    def set_unaries(self, variable: int, scores: ArrayLike) -> None:
        """Replace the sum of the tables on `variable` alone. The messages stay, as a warm start."""
        labels, name = self._get_label_slice(variable), f"scores of variable {variable}"
        graph, state, unaries = self.graph, self.state, as_floats(scores, name)
        if unaries.shape != (expected_shape := graph.unaries[labels].shape):
            raise ValueError(f"{name} must have shape {expected_shape}, got {unaries.shape}")
        check_scores(unaries, name)
        if graph is self.problem.graph:
            self.graph = graph = graph._replace(unaries=graph.unaries.copy())
        is_relaxed = ((graph.unaries[labels] == -inf) & (unaries > -inf)).any()
        graph.unaries[labels] = unaries
        self._changed_variables.add(variable)
        if is_relaxed:
            # Whatever that label's absence ruled out could support itself round a loop.
            state.messages[state.messages == -inf] = 0.0
            rule, no_factors = UpdateRule(0.0, 0.0, True), np.empty(0, np.int64)
            run_sweeps(graph, state, rule, no_factors, 0, True, 0.0, np.empty(1))
        else:
            start, stop = graph.adjacency_offsets[variable : variable + 2]
            offsets = graph.message_offsets[graph.adjacent_edges[start:stop], None]
            state.beliefs[labels] = unaries + state.messages[offsets + np.arange(len(unaries))].sum(
                0
            )
        self._invalidate_priorities()

    def decode_labels(self, decoding: Decoding | None = None) -> tuple[int, ...]:
        """Return the assignment that the messages favour.

        "independent" takes each variable's best belief, and is the default at temperature > 0.
        "sequential", the default at 0, conditions each variable on those already assigned, which
        keeps ties consistent and gives an optimum on a converged forest.
        """
        decoding = decoding or ("independent" if self._temperature else "sequential")
        decoder = Decoder(
            self.problem, self.graph, self.state, self.traversal.variables, self._temperature
        )
        return tuple(decoder.decode_labels(decoding).tolist())

    def reset_messages(self) -> None:
        """Set all messages back to 0, and start the schedule again."""
        self.state.beliefs[:] = self.graph.unaries
        self.state.messages.fill(0.0)
        self._restart_schedule()

    @cached_property
    def iterations_per_slice(self) -> int:
        """How many iterations take a few milliseconds; at least 1."""
        return max(1, get_slice_work(self.problem) // estimate_sweep_work(self.problem))

    def _restart_schedule(self) -> None:
        self._sweep_count = 0
        self._invalidate_priorities()

    def _invalidate_priorities(self) -> None:
        vars(self).pop("_priorities", None)

    @cached_property
    def _priorities(self) -> tuple[Ints, Floats]:
        """The tournament tree and keys of the schedule "residual"; at first all factors are due."""
        count = self.graph.factor_count
        return create_tournament_tree(count), np.full(count, -inf)

    @cached_property
    def _problem_factors(self) -> Ints:
        """By factor of the compiled graph: its index in `problem.factors`."""
        indices = [group.factor_indices for group in self.problem.groups]
        return np.concatenate([np.empty(0, np.int64), *indices])

    @cached_property
    def _graph_factors(self) -> Ints:
        """The inverse of `_problem_factors`."""
        factors = np.full(self.problem.factor_count, _NOT_IN_GRAPH)
        factors[self._problem_factors] = np.arange(len(self._problem_factors))
        return factors

    def _find_graph_factors(
        self, factor_indices: Iterable[int], keeps_unaries: bool = False
    ) -> Ints:
        listed = factor_indices if isinstance(factor_indices, np.ndarray) else list(factor_indices)
        indices, count = as_integers(listed, "factor indices"), len(self._graph_factors)
        if indices.ndim != 1:
            raise ValueError(f"factor indices must be one sequence, got shape {indices.shape}")
        if (is_outside := (indices < 0) | (indices >= count)).any():
            raise ValueError(
                f"a factor index must be from 0 to {count - 1}, got {indices[is_outside][0]}"
            )
        factors: Ints = self._graph_factors[indices]
        return factors if keeps_unaries else factors[factors != _NOT_IN_GRAPH]

    def _get_label_slice(self, variable: int) -> slice:
        if not 0 <= index(variable) < (count := self.graph.variable_count):
            raise ValueError(f"variable must be from 0 to {count - 1}, got {variable}")
        return slice(*self.graph.label_offsets[variable : variable + 2])

    def _normalize(self, scores: Floats) -> Floats:
        max_scores = scores.max(axis=-1, keepdims=True)
        if max_scores.min(initial=0.0) == -inf:
            raise InfeasibleError
        normalized: Floats = scores - max_scores
        if self._temperature:
            totals = np.exp(normalized / self._temperature).sum(axis=-1, keepdims=True)
            normalized -= self._temperature * np.log(totals)
        return normalized


def estimate_sweep_work(problem: Problem) -> int:
    """Return about how many steps it takes to update every factor once."""
    graph = problem.graph
    tables = [group for group in problem.groups if group.is_dense and not group.has_fast_messages]
    entry_count = sum(int(group.entry_count) for group in tables)
    return 1 + entry_count + 2 * len(graph.rows) + 4 * int(graph.message_offsets[-1])
