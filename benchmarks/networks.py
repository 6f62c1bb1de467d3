"""MPE on the 24 Bayesian networks in pgmpy's wheel, from the pgmpy model to named states.

    python -m benchmarks.networks

Each network is solved with no evidence, with a random tenth of its variables observed, and with
all its leaves observed; the evidence is one forward sample. A time covers building the inference
object and one `map_query`, warm, and is the least of three runs if those are short.
"""

import argparse
import gzip
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.resources import files
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import networkx as nx
import numpy as np
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

from detens_pgm.inference import Problem, why_not
from detens_pgm.pgm import MAPInference, NotProvedError

PGMPY_CELLS = 2**27  # its joint table then takes a few gigabytes
TIME_LIMIT = 5.0
States = dict[str, str]


def networks(only: list[str]) -> Iterator[tuple[str, Any]]:
    for path in sorted((files("pgmpy") / "utils/example_models").iterdir(), key=str):
        name = path.name.removesuffix(".bif.gz")
        if name != path.name and (name in only or not only):
            yield name, BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()


def evidence_sets(model: Any, seed: int) -> dict[str, States]:
    rng, sample = np.random.default_rng(seed), {}
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    for name in nx.lexicographical_topological_sort(model):
        column = cpds[name].values[:, *(sample[parent] for parent in cpds[name].variables[1:])]
        sample[name] = rng.choice(len(column), p=column / column.sum())
    tenth = rng.choice(sorted(model), math.ceil(len(model) / 10), replace=False).tolist()
    chosen = {"none": [], "tenth": tenth, "leaves": model.get_leaves()}
    return {
        kind: {name: cpds[name].state_names[name][sample[name]] for name in names}
        for kind, names in chosen.items()
    }


def log_probability(model: Any, states: States) -> float:
    """Score an answer from the CPDs themselves."""
    cells = (c.values[*(c.name_to_no[v][states[v]] for v in c.variables)] for c in model.cpds)
    return float(np.log(list(cells)).sum())


def timed(query: Callable[[], States]) -> tuple[float, States]:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.3:
        start, states = perf_counter(), query()
        times.append(perf_counter() - start)
    return min(times), states


def solvers(model: Any, evidence: States) -> dict[str, Callable[[], States]]:
    def through(backend: str) -> Callable[[], States]:
        return lambda: MAPInference(model, backend, time_limit=TIME_LIMIT).map_query(None, evidence)

    found = {"exact": through("exact")}
    if not why_not("toulbar2", Problem([])):
        found["toulbar2"] = through("toulbar2")
    free = [name for name in model if name not in evidence]
    sizes = model.get_cardinality()
    if math.prod(int(sizes[name]) for name in free) <= PGMPY_CELLS:
        found["pgmpy"] = lambda: VariableElimination(model).map_query(
            free, evidence, show_progress=False
        )
    return found


def measure(model: Any, evidence: States) -> dict[str, float]:
    """Return each solver's seconds, infinite if it gave no proof; stop if answers disagree."""
    seconds, scores = {}, {}
    for name, query in solvers(model, evidence).items():
        try:
            seconds[name], states = timed(query)
            scores[name] = log_probability(model, states | evidence)
        except NotProvedError:
            seconds[name] = math.inf
    if scores and max(scores.values()) - min(scores.values()) > 1e-6:
        raise SystemExit(f"the solvers disagree: {scores}")
    return seconds


def cell(runs: list[dict[str, float]], solver: str) -> str:
    def one(seconds: float | None) -> str:
        if seconds is None:
            return "-"
        return f"{1000 * seconds:,.1f}" if seconds < math.inf else f"over {1000 * TIME_LIMIT:,.0f}"

    return " / ".join(one(run.get(solver)) for run in runs)


def summarise(runs: list[dict[str, float]]) -> None:
    ours = [run["exact"] for run in runs]
    print(f"\n`exact` proved {sum(t < 1 for t in ours)} of {len(ours)} in under 1 s;", end=" ")
    print(f"its slowest took {max(ours):.3f} s.")
    for peer in ("toulbar2", "pgmpy"):
        both = [run for run in runs if max(run.get(peer, math.inf), run["exact"]) < math.inf]
        if both:
            ratio = geometric_mean(run[peer] / run["exact"] for run in both)
            print(
                f"{peer} solved {len(both)} of them, taking {ratio:.1f}x as long (geometric mean)."
            )


def time_first_query() -> float:
    """Time a `map_query` on `alarm` in a new process with an empty kernel cache."""
    script = """
from time import perf_counter
from benchmarks.networks import MAPInference, networks
((_, model),) = networks(["alarm"])
start = perf_counter()
MAPInference(model).map_query()
print(perf_counter() - start)
"""
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": directory}
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these networks")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for _, model in networks(["andes", "link"]):  # compile or load the kernels
        for evidence in evidence_sets(model, 1).values():
            MAPInference(model).map_query(None, evidence)

    print("Milliseconds with no evidence / a tenth observed / the leaves observed.")
    print(f"pgmpy is left out (-) where its joint table has over {PGMPY_CELLS:,} cells.\n")
    print("| Network | Variables | `exact` | toulbar2 | pgmpy |\n| --- | --: | --: | --: | --: |")
    everything = []
    for name, model in networks(arguments.names):
        runs = [measure(model, seen) for seen in evidence_sets(model, arguments.seed).values()]
        cells = [cell(runs, solver) for solver in ("exact", "toulbar2", "pgmpy")]
        print(f"| {name} | {len(model)} | {' | '.join(cells)} |", flush=True)
        everything += runs
    summarise(everything)
    print(
        f"The first query on alarm, which compiles the kernels, takes {time_first_query():.1f} s."
    )


if __name__ == "__main__":
    main()
