"""Cover search against HiGHS and the paper's Fig. 4, and the time of the exact checks.

python -m benchmarks.covers FOLDER    # holds weighted.jsonl and turan.csv
"""

import argparse
import csv
import json
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from math import comb
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, milp

from benchmarks import timing
from detens_pgm.covering import (
    conservative_rate,
    delaunay,
    detection_rate,
    find_cover,
    random_ensemble,
    tolerance,
)
from detens_pgm.covering.rows import all_rows

Result = TypeVar("Result")
FRESH = [(9, 5), (13, 5), (16, 6), (18, 4), (19, 7)]


def timed(function: Callable[..., Result], *args: Any, **options: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    timing.heading(title, header)
    for cells in rows:
        timing.row(*cells)


def random_costs(n: int, rng: np.random.Generator) -> NDArray[np.float64]:
    return np.ceil(100 * rng.lognormal(size=comb(n, 3)))


def highs(n: int, t: int, costs: NDArray[np.float64]) -> tuple[float, bool]:
    """Return HiGHS's cost after 10 s on the whole integer program, and whether it is proved."""
    result = milp(
        costs,
        integrality=1,
        bounds=(0, 1),
        constraints=LinearConstraint(all_rows(n, t, 3).matrix.astype(float), lb=1),
        options={"time_limit": 10, "mip_rel_gap": 0},
    )
    return np.inf if result.x is None else round(result.fun), result.status == 0


def weighted(folder: Path, seed: int) -> None:
    cases = [json.loads(line) for line in (folder / "weighted.jsonl").read_text().splitlines()]
    rng = np.random.default_rng(seed)
    cases += [{"n": n, "t": t, "costs": random_costs(n, rng)} for n, t in FRESH]
    rows, speedups = [], []
    for case in cases:
        n, t, costs = case["n"], case["t"], np.array(case["costs"], float)
        ours, seconds = timed(find_cover, n, t, costs=costs, time_limit=1)
        paper, paper_seconds = timed(find_cover, n, t, costs=costs, method="paper")
        (peer, proved), peer_seconds = timed(highs, n, t, costs)
        best = case.get("best_known")
        if best is None:
            longer = ours if proved else find_cover(n, t, costs=costs, time_limit=5, seed=1)
            best = min(ours.cost, longer.cost, paper.cost, peer)
        sooner = "proved"
        if not proved:
            goal = min(peer, case.get("highs_10s", peer))  # HiGHS did better in some earlier runs
            found, needed = timed(find_cover, n, t, costs=costs, time_limit=10, target=goal)
            speedups.append(10 / needed if found.cost <= goal else 0)
            sooner = f"{speedups[-1]:.0f}x" if speedups[-1] else "not reached"
        results = (ours.cost, seconds), (peer, peer_seconds), (paper.cost, paper_seconds)
        gaps = [f"{cost / best - 1:+.2%} in {taken:.2f} s" for cost, taken in results]
        kind = "fresh" if "best_known" not in case else "file" if np.ptp(costs) else "equal"
        mark = "*" if proved or case.get("proved") else ""
        rows.append([n, t, kind, f"{best:.0f}{mark}", *gaps, sooner])
    header = ["n", "t", "Costs", "Best known", "Ours", "HiGHS", "Fig. 4", "HiGHS's cost, sooner by"]
    print_table("Weighted covers (* marks a proved optimum)", header, rows)
    print(f"\nWhere HiGHS has no proof in 10 s, the median is {np.median(speedups):.0f}x sooner.")


def turan(folder: Path) -> None:
    with (folder / "turan.csv").open(encoding="utf-8") as file:
        references = list(csv.DictReader(file))
    # Beating a size that only a formula or an earlier search gives sets no record.
    groups: dict[tuple[int, str], list[dict[str, str]]] = {}
    for reference in references:
        source = "published" if reference["kind"] == "published" else "formula or search"
        groups.setdefault((int(reference["m"]), source), []).append(reference)
    rows = []
    for (size, source), group in sorted(groups.items()):
        excess, times, misses = [], [], []
        for reference in group:
            n, t, best = (int(reference[key]) for key in ("n", "t", "best_known"))
            found, seconds = timed(find_cover, n, t, size=size)
            excess.append(len(found.edges) - best)
            times.append(seconds)
            misses += [f"({n}, {t}): {len(found.edges)} for {best}"] * (excess[-1] > 0)
        met, beaten = sum(e <= 0 for e in excess), sum(e < 0 for e in excess)
        slowest = f"{max(times):.2f} s"
        rows.append([size, source, len(excess), met, beaten, slowest, "; ".join(misses)])
    header = ["m", "Reference", "Rows", "Met", "Of which smaller", "Slowest", "Missed (n, t)"]
    print_table("Smallest covers, with default settings", header, rows)


def scale(seed: int) -> None:
    rng, rows = np.random.default_rng(seed), []
    graphs = {"Delaunay": delaunay(rng.random((68, 2)))}
    graphs |= {"random": random_ensemble(68, 136, seed=seed)}
    graphs |= {"denser random": random_ensemble(68, 400, seed=seed)}
    for name, graph in graphs.items():
        about = f"68 parts, {name}, {len(graph.edges)} triples"
        found, seconds = timed(tolerance, graph)
        rows.append([f"Tolerance, {about}", found, f"{seconds:.3f} s"])
        rate, seconds = timed(detection_rate, graph, 0.8, 0.95)
        rows.append([f"Eq. 4, {about}", rate, f"{seconds:.3f} s"])
    complete = random_ensemble(25, comb(25, 3))
    rates = rng.uniform(0.5, 0.9, 25), rng.uniform(0.8, 1, comb(25, 3))
    for name, function in (("Eq. 4", detection_rate), ("Eq. 6", conservative_rate)):
        rate, seconds = timed(function, complete, *rates)
        tracemalloc.start()
        function(complete, *rates)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        rows.append([f"{name}, all triples of 25 parts", rate, f"{seconds:.2f} s, {peak:.0f} MB"])
    costs = dict(zip(combinations(range(68), 3), random_costs(68, rng), strict=True))
    for k in (20, 33, 45):
        cover, seconds = timed(find_cover, 68, 68 - k, costs=costs)
        result = f"{len(cover.edges)} edges, cost {cover.cost:.0f}, bound {cover.bound:.0f}"
        rows.append([f"Verified cover, 68 parts, K = {k}", result, f"{seconds:.2f} s"])
    print_table("Large ensembles", ["Task", "Result", "Time"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=2007, help="for the fresh costs")
    parser.add_argument("--only", choices=["weighted", "turan", "scale"])
    arguments = parser.parse_args()
    find_cover(7, 4, costs=np.arange(35.0))  # loads the kernels
    for edge_count in (30, 1000):
        detection_rate(random_ensemble(30, edge_count), 0.8, 0.95)
    if arguments.only in (None, "weighted"):
        weighted(arguments.folder, arguments.seed)
    if arguments.only in (None, "turan"):
        turan(arguments.folder)
    if arguments.only in (None, "scale"):
        scale(arguments.seed)


if __name__ == "__main__":
    main()
