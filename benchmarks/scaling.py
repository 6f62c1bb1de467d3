"""The inference core on large models: memory, a global factor, and growth with the variables.

python -m benchmarks.scaling
"""

import resource
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.timing import heading, ms, row, timed
from detens_pgm.inference import (
    CardinalityFactor,
    MessagePassing,
    Problem,
    Table,
    make_grid_edges,
    solve,
)
from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree
from detens_pgm.inference.elimination.ordering import run_min_fill

RNG = np.random.default_rng(0)
EDGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Star": lambda others: np.column_stack([0 * others, others]),
    "Chain": lambda others: np.column_stack([others - 1, others]),
}


def measure_image_grid(height: int = 480, width: int = 640, label_count: int = 64) -> None:
    """This runs first, so that the process's peak memory is its own."""
    columns = ["Table", "Temperature", "Building", "One iteration", "Peak MB of the process"]
    heading(f"A {width} x {height} grid with {label_count} labels (ms)", columns)
    unaries = RNG.random((height * width, label_count))
    distances = np.abs(np.subtract.outer(np.arange(label_count), np.arange(label_count)))
    for name, truncation, temperature in [
        ("Potts", 1, 0),
        ("Potts", 1, 1),
        ("Truncated linear", 8, 0),
    ]:
        table = -0.2 * np.minimum(distances, truncation)

        def build_state(
            table: np.ndarray = table, temperature: float = temperature
        ) -> MessagePassing:
            problem = Problem.from_pairwise(unaries, make_grid_edges(height, width), table)
            return MessagePassing(problem, temperature)

        MessagePassing(
            Problem.from_pairwise(unaries[:2], [[0, 1]], table), temperature
        ).run_iteration()
        build_seconds, state = timed(build_state, 1)
        seconds = timed(state.run_iteration, 2)[0]
        del state
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        row(name, temperature, ms(build_seconds), ms(seconds), f"{peak:,.0f}")


def measure_cardinality() -> None:
    columns = ["Variables", "Building and proving the optimum", "Sum-product marginals"]
    heading("One cardinality factor, with unaries (ms)", columns)
    for size in (2000, 20_000):
        factors = [
            Table((variable,), [0, gain]) for variable, gain in enumerate(RNG.normal(size=size))
        ]
        count_scores = -((np.arange(size + 1) - size / 4) ** 2) / 10
        build = partial(
            Problem, [2] * size, [CardinalityFactor(range(size), count_scores), *factors]
        )
        seconds, solution = timed(lambda build=build: solve(build()))
        assert solution.optimal
        row(f"{size:,}", ms(seconds), ms(timed(MessagePassing(build(), 1).run_iteration)[0]))


def compile_tree(unaries: np.ndarray, edges: np.ndarray) -> None:
    graph = Problem.from_pairwise(unaries, edges, np.eye(2)).graph
    build_bucket_tree(graph, run_min_fill(graph).variables)


def eliminate_tree(unaries: np.ndarray, edges: np.ndarray) -> None:
    assert solve(Problem.from_pairwise(unaries, edges, np.eye(2)), "elimination").optimal


def measure_growth() -> None:
    heading("Growth (ms)", ["Graph", "Work", "25,000 variables", "250,000", "Ratio"])
    jobs = {"Graph, order and bucket tree": compile_tree, "`elimination`": eliminate_tree}
    eliminate_tree(np.zeros((2, 2)), np.array([[0, 1]]))
    for name, make_edges in EDGES.items():
        for work, job in jobs.items():
            inputs = [
                (RNG.normal(size=(n, 2)), make_edges(np.arange(1, n))) for n in (25_000, 250_000)
            ]
            small, large = (timed(partial(job, *arrays))[0] for arrays in inputs)
            row(name, work, ms(small), ms(large), f"{large / small:.1f}")


if __name__ == "__main__":
    measure_image_grid()
    measure_cardinality()
    measure_growth()
