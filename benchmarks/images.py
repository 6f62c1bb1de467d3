"""`exact` against PyMaxflow on image labelling, from arrays to labels.

    python -m benchmarks.images [--first-seed 103] [--seeds 3]

The energy, which is minimised, sums `unary_costs[y, x, label]` and `pairwise_costs[a, b]` over the
4-connected grid. PyMaxflow runs one minimum cut for two labels, and alpha-expansion for more. With
more than two labels `exact` gets half of PyMaxflow's time, building the `Problem` included. Times
are processor times. The solvers' settings were chosen on the seeds 0 to 11.
"""

import argparse
from time import process_time
from typing import NamedTuple

import maxflow
import numpy as np

from benchmarks.timing import heading, ms, row, timed
from detens_pgm import Problem, Solution, solve
from detens_pgm.inference import make_grid_edges
from detens_pgm.inference.arrays import Floats, Ints

SIDES = {"binary": 700, "potts": 256, "stereo": 256}
WARM_UP_SIDE = 32
TIME_LIMIT_SHARE = 0.45  # The rest of one half is for the last slice and for returning the labels.
BACKENDS = ["alpha-expansion", "trws[iterations=20]"]


class Image(NamedTuple):
    unary_costs: Floats
    pairwise_costs: Floats


def make_image(kind: str, side: int, seed: int) -> Image:
    """Return the costs of denoising (binary), or of stereo matching, an image of discs."""
    rng, label_count = np.random.default_rng(seed), 2 if kind == "binary" else 16
    y, x = np.mgrid[:side, :side] / side
    true_labels = np.zeros((side, side), int)
    distances = abs(np.subtract.outer(np.arange(label_count), np.arange(label_count)))
    for centre_x, centre_y, radius in rng.uniform([0, 0, 0.08], [1, 1, 0.3], (12, 3)):
        true_labels[np.hypot(x - centre_x, y - centre_y) < radius] = rng.integers(label_count)
    if kind == "binary":
        noisy_image = true_labels + rng.normal(0, 0.9, true_labels.shape)
        return Image((noisy_image[..., None] - [0, 1]) ** 2 / 1.6, 0.9 * distances)
    right = rng.random((side, side + label_count))
    left = np.take_along_axis(right, np.arange(side) + label_count - true_labels, 1)
    left += rng.normal(0, 0.25, (side, side))
    shifted = [right[:, label_count - disparity :][:, :side] for disparity in range(label_count)]
    unary_costs = 10 * abs(left[..., None] - np.stack(shifted, -1)).clip(0, 0.4)
    weight, truncation = (1.5, 1) if kind == "potts" else (1.0, 4)
    return Image(unary_costs, weight * distances.clip(0, truncation))


def compute_energy(image: Image, labels: Ints) -> float:
    vertical = image.pairwise_costs[labels[1:], labels[:-1]].sum()
    horizontal = image.pairwise_costs[labels[:, 1:], labels[:, :-1]].sum()
    unary = np.take_along_axis(image.unary_costs, labels[..., None], 2).sum()
    return float(unary + (vertical + horizontal))


def run_pymaxflow(image: Image) -> Ints:
    unary_costs, pairwise_costs = image
    if len(pairwise_costs) > 2:
        return maxflow.fastmin.aexpansion_grid(unary_costs, pairwise_costs).astype(int)
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(unary_costs.shape[:2])
    structure = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])
    graph.add_grid_edges(nodes, pairwise_costs[0, 1], structure=structure, symmetric=True)
    graph.add_grid_tedges(nodes, unary_costs[..., 1], unary_costs[..., 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(int)


def run_backend(image: Image, backend: str, seconds: float | None = None) -> tuple[Ints, Solution]:
    """Build the problem and solve it, within `seconds` for both."""
    start, (height, width, label_count) = process_time(), image.unary_costs.shape
    unaries, edges = -image.unary_costs.reshape(-1, label_count), make_grid_edges(height, width)
    problem = Problem.from_pairwise(unaries, edges, -image.pairwise_costs)
    time_limit = None if seconds is None else max(seconds - (process_time() - start), 0)
    solution = solve(problem, backend, time_limit)
    return np.reshape(solution.labels, (height, width)), solution


def compare_solvers(kind: str, seed: int) -> None:
    image = make_image(kind, SIDES[kind], seed)
    peer_seconds, peer_labels = timed(lambda: run_pymaxflow(image))
    peer_energy = compute_energy(image, peer_labels)
    row(kind, seed, "PyMaxflow", ms(peer_seconds), "", f"{peer_energy:,.2f}", "", "")
    budgets = {"exact": None if kind == "binary" else TIME_LIMIT_SHARE * peer_seconds}
    for backend, budget in (budgets | dict.fromkeys([] if kind == "binary" else BACKENDS)).items():
        seconds, (labels, solution) = timed(lambda: run_backend(image, backend, budget))  # noqa: B023
        energy = compute_energy(image, labels)
        times = ms(seconds), f"{seconds / peer_seconds:.2f}"
        gap = "proved" if solution.optimal else f"{solution.gap:,.2f}"
        row("", "", f"`{backend}`", *times, f"{energy:,.2f}", f"{energy - peer_energy:+.2f}", gap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=103)
    parser.add_argument("--seeds", type=int, default=3, help="images of each kind")
    arguments = parser.parse_args()
    columns = ["ms", "Time ratio", "Energy", "Energy difference", "Gap to the bound"]
    heading("Image labelling", ["Kind", "Seed", "Solver", *columns])
    for kind in SIDES:
        warm_up = make_image(kind, WARM_UP_SIDE, 0)
        run_pymaxflow(warm_up)
        for backend in ["exact", *BACKENDS]:
            run_backend(warm_up, backend, 1.0)
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            compare_solvers(kind, seed)


if __name__ == "__main__":
    main()
