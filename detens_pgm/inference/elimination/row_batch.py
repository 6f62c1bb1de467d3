"""Both passes over the bucket tree of a plan, for a fixed number of rows of evidence at a time."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.bucket_tree import NO_TABLE, build_bucket_tree
from detens_pgm.inference.elimination.downward import DownwardPass
from detens_pgm.inference.elimination.forward_sampling import draw_assignments
from detens_pgm.inference.elimination.planning import Plan
from detens_pgm.inference.elimination.recursion import create_workspace, run_pass
from detens_pgm.inference.elimination.slicing import RowTables


class RowBatch:
    """The tree and the buffers for `row_count` rows; see `RowTables` for `separates_rows`.

    `check_deadline` must raise, and not return true.
    """

    def __init__(
        self, plan: Plan, row_count: int, separates_rows: bool, temperature: float
    ) -> None:
        assert plan.order is not None  # The planner refuses such a plan.
        self.row_count, self._slicing, self._temperature = row_count, plan.slicing, temperature
        self._tables = RowTables(plan.slicing, row_count, separates_rows)
        graph = self._tables.graph
        tree = build_bucket_tree(graph, plan.order.variables, is_partial=True)
        assert tree is not None  # The rows add one axis to a width that fits in memory.
        self._tree, self._workspace = tree, create_workspace(tree, temperature)
        self.values = np.empty(int(tree.value_count))
        # The source's unaries are among the factors here, so the graph's own are 0.
        self.values[len(graph.values) : len(graph.values) + graph.label_offsets[-1]] = 0
        self._source: Floats | None = None
        # What elimination leaves is tables with no axis, or only that of the rows.
        is_left = tree.tables["output_message"] == NO_TABLE
        is_left[graph.factor_count : graph.factor_count + graph.variable_count] = False
        left = tree.tables[is_left]
        self._has_rows = left["entry_count"][:, None] > 1
        self._left_entries = left["offset"][:, None] + self._has_rows * np.arange(row_count)
        self._left_factor_count = np.count_nonzero(is_left[: graph.factor_count])

    def eliminate(self, source: Floats, labels: Ints, check_deadline: Callable[[], bool]) -> Floats:
        """Return log Z, or at temperature 0 the best score, for each of at most `row_count` rows.

        `source` holds the values of the source tables, and must not change between calls.
        """
        check_deadline()
        self._labels = labels
        if len(labels) < self.row_count:
            self._labels = labels.take(np.arange(self.row_count), axis=0, mode="clip")
        self._tables.load_values(source, self._labels, self.values, source is not self._source)
        self._source = source
        run_pass(self._tree, self.values, self._workspace, check_deadline)
        return np.asarray(self.values[self._left_entries].sum(axis=0)[: len(labels)])

    def add_beliefs(
        self, weights: Floats, output: Floats, start: int, check_deadline: Callable[[], bool]
    ) -> None:
        """Add the weighted beliefs of the last `eliminate`; see `RowTables.add_beliefs`."""
        padded = np.zeros(self.row_count)
        padded[: len(weights)] = weights
        count, entries = self._left_factor_count, self._left_entries
        self.values[entries[count:]] = np.where(self._has_rows[count:], padded, padded.sum())
        beliefs = self._downward.run(self.values, check_deadline)
        assert beliefs is not None  # `check_deadline` raises instead.
        np.add.at(beliefs, entries[:count].ravel(), np.tile(padded, count))
        self._tables.add_beliefs(beliefs, self._labels, output, start)

    def draw_labels(
        self, rows: Ints, generator: np.random.Generator, check_deadline: Callable[[], bool]
    ) -> Ints:
        """Return a sample, or at temperature 0 a mode, for `rows` of the last `eliminate`."""
        slicing, variable_count = self._slicing, self._labels.shape[1]
        indices = draw_assignments(
            self._tree, self.values, rows, generator if self._temperature else None, check_deadline
        )[:, :variable_count]
        labels = slicing.domain_labels[indices + slicing.domain_offsets[:-1]]
        labels[:, slicing.is_sliced] = self._labels[:, slicing.is_sliced][rows]
        return np.asarray(labels)

    @cached_property
    def _downward(self) -> DownwardPass:
        unaries = np.zeros(len(self._tree.variables), bool)
        is_target = np.concatenate([self._slicing.source.is_target, unaries])
        return DownwardPass(self._tree, self._workspace, self._temperature, is_target)
