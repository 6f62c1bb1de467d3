"""The back end `icm`: iterated conditional modes."""

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.message_passing.decoding import Decoder
from detens_pgm.inference.message_passing.limits import estimate_set_up_work, get_unsupported_reason
from detens_pgm.inference.message_passing.state import create_state
from detens_pgm.inference.options import validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.branch_and_bound import find_feasible_labels
from detens_pgm.inference.solution import Run, Solution, parse_initial_labels


@refuses(get_unsupported_reason)
@validate_options
def icm(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    repair: bool = True,
) -> Solution:
    """Give each variable in turn its best label, until none changes (Besag, 1986).

    It starts from `initial_labels`, or else from each variable's best unary. Variables of a factor
    on 256 or more variables keep their labels. `repair` is as in `max_product`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> problem = Problem([2, 2], [Table((0, 1), [[1.0, 0.0], [0.0, 2.0]])])
    >>> icm(problem).labels, icm(problem, initial_labels=[0, 1]).labels
    ((0, 0), (1, 1))
    """
    with Run(problem, time_limit, initial_labels=initial_labels) as run:
        labels = (
            None if initial_labels is None else parse_initial_labels(problem, initial_labels)[0]
        )
        report_local_optimum(problem, run, labels)
        if repair and run.score == -np.inf:
            find_feasible_labels(problem, run)
            report_local_optimum(problem, run, run.labels)
    return run.solution()


def report_local_optimum(problem: Problem, run: Run, labels: Ints | None) -> None:
    """Run ICM from `labels`, or else from each variable's best unary."""
    run.stop_if_late(estimate_set_up_work(problem))
    graph = problem.graph
    decoder = Decoder(problem, graph, create_state(problem), np.arange(graph.variable_count))
    decoder.labels[:] = decoder.decode_labels("independent") if labels is None else labels
    decoder.polish_labels(run)
    run.report(decoder.labels, problem.score(decoder.labels))
