"""Exact marginals against pyAgrum and cotengra, on one core.

    python -m benchmarks.marginals --instances DIRECTORY [--only posteriors rows competition]

`posteriors` and `rows` use Bayesian networks in pgmpy's wheel, with a random fifth of the variables
observed at forward samples. `competition` uses the UAI files in DIRECTORY, whose `index.jsonl`
gives each one's `log_z` and, under `odd`, some variables' probabilities of an odd label. The peers
are `pip install pyagrum cotengra cotengrust`. Times are processor seconds, with kernels loaded.
"""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from time import process_time
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.networks import networks
from benchmarks.timing import heading, ms, row, timed
from detens_pgm import MAPInference, Problem, compute_marginals
from detens_pgm.formats.uai import read_evidence, read_uai
from detens_pgm.inference.evidence import condition
from detens_pgm.pgm import NamedProblem

NETWORKS = (
    "alarm andes barley child diabetes hailfinder hepar2 insurance link mildew munin1 munin2 "
    "pathfinder pigs water win95pts"
)
ROW_COUNT = 500
PEER_SECONDS = 0.7  # pyAgrum answers rows for this long, and the others are extrapolated.
TIME_LIMIT = 20.0
MAX_CONTRACTION_WIDTH = 27


class Network:
    """A network with rows of evidence, as pgmpy and pyAgrum take them."""

    def __init__(self, model: Any, seed: int) -> None:
        import pyagrum

        pyagrum.setNumberOfThreads(1)
        self.model, self.named, rng = model, NamedProblem(model), np.random.default_rng(seed)
        tables = {table.scope[-1]: table for table in self.named.problem.factors}
        count = len(self.named.variables)
        labels = np.zeros((ROW_COUNT, count), np.int64)
        for variable in map(self.named.number, nx.lexicographical_topological_sort(model)):
            parents = labels[:, tables[variable].scope[:-1]]
            sums = np.atleast_2d(np.exp(tables[variable].log_values[*parents.T])).cumsum(axis=1)
            labels[:, variable] = (sums < rng.random((ROW_COUNT, 1)) * sums[:, -1:]).sum(axis=1)
        observed = sorted(rng.permutation(count)[: count // 5].tolist())
        self.hidden = [variable for variable in range(count) if variable not in observed]
        self.rows = [dict(zip(observed, r, strict=True)) for r in labels[:, observed].tolist()]
        self.frame = pd.DataFrame([self.named.named(r, observed) for r in self.rows])
        self.peer = pyagrum.BayesNet()
        for variable, size in enumerate(self.named.problem.cardinalities):
            self.peer.add(pyagrum.RangeVariable(f"v{variable}", "", 0, size - 1))
        for variable, table in tables.items():
            for parent in table.scope[-2::-1]:
                self.peer.addArc(parent, variable)
            self.peer.cpt(variable).fillWith(np.exp(table.log_values).ravel().tolist())
        self.engine_types = pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference

    def query_peer(self, engine: Any, row_index: int) -> list[list[float]]:
        engine.setEvidence(self.rows[row_index])
        engine.makeInference()
        return [engine.posterior(variable).tolist() for variable in self.hidden]


def time_posteriors(network: Network) -> tuple[float, float, float]:
    """Return our seconds, the faster peer engine's, and the largest difference."""
    names = [network.named.variables[variable] for variable in network.hidden]
    evidence = network.frame.iloc[0].to_dict()
    seconds, factors = timed(
        lambda: MAPInference(network.model).query(names, evidence, joint=False)
    )
    peer_seconds, expected = min(
        timed(lambda kind=kind: network.query_peer(kind(network.peer), 0))
        for kind in network.engine_types
    )
    actual = np.concatenate([factors[name].values for name in names])
    return seconds, peer_seconds, abs(actual - np.concatenate(expected)).max()


def time_rows(network: Network) -> tuple[float, float, float]:
    """Like `time_posteriors`, for all rows. The peer's engine is set up once."""
    seconds, frame = timed(lambda: MAPInference(network.model).predict_probability(network.frame))
    peer_times, difference = [], 0.0
    for kind in network.engine_types:
        start = process_time()
        expected = [network.query_peer(engine := kind(network.peer), 0)]
        middle = process_time()
        while len(expected) < ROW_COUNT and process_time() - middle < PEER_SECONDS:
            expected.append(network.query_peer(engine, len(expected)))
        row_seconds = (process_time() - middle) / (len(expected) - 1)
        peer_times.append(middle - start + (ROW_COUNT - 1) * row_seconds)
        errors = frame.to_numpy()[: len(expected)] - np.array(list(map(np.concatenate, expected)))
        difference = max(difference, abs(errors).max())
    return seconds, min(peer_times), difference


def compare_networks(title: str, measure: Any, prepared: dict[str, Network]) -> None:
    heading(title, ["Network", "Variables", "ms", "pyAgrum, ms", "Ratio", "Largest difference"])
    ratios = []
    for name, network in prepared.items():
        seconds, peer_seconds, difference = measure(network)
        ratios.append(peer_seconds / seconds)
        cells = ms(seconds), ms(peer_seconds), f"{ratios[-1]:.1f}", f"{difference:.0e}"
        row(name, len(network.named.variables), *cells)
    row("Geometric mean", "", "", "", f"{geometric_mean(ratios):.1f}", "")


def contract_with_cotengra(problem: Problem) -> float | None:
    """Return log Z, or `None` if a tensor would exceed 2^27 entries."""
    import cotengra

    sizes = {cotengra.get_symbol(v): k for v, k in enumerate(problem.cardinalities) if k > 1}
    inputs, arrays = [(symbol,) for symbol in sizes], [np.ones(size) for size in sizes.values()]
    offset = 0.0
    for factor in problem.factors:
        scores = factor.log_values.squeeze()
        offset += scores.max()
        if scores.ndim:
            inputs.append(tuple(s for s in map(cotengra.get_symbol, factor.scope) if s in sizes))
            arrays.append(np.exp(scores - scores.max()))
    optimizer = cotengra.RandomGreedyOptimizer(max_repeats=32, seed=1, parallel=False)
    tree = optimizer.search(inputs, (), sizes)
    if tree.contraction_width() > MAX_CONTRACTION_WIDTH:
        return None
    mantissa, exponent = tree.contract(arrays, strip_exponent=True, check_zero=True)
    return offset + math.log(mantissa) + exponent * math.log(10)


def read_instances(directory: Path) -> Iterator[tuple[str, Problem, dict[int, int], Any]]:
    """Yield each instance's name, problem, evidence and reference results."""
    for reference in map(json.loads, (directory / "index.jsonl").read_text().splitlines()):
        name, problem = reference["file"].split(".")[0], read_uai(directory / reference["file"])
        path = directory / f"{name}.uai.evid"
        yield name, problem, read_evidence(path, problem) if path.exists() else {}, reference


def compare_instances(directory: Path) -> None:
    """We compute log Z and all marginals; cotengra computes log Z alone."""
    instances, ratios, exact_count = list(read_instances(directory)), [], 0
    for _, problem, evidence, _ in instances:  # Load the kernels.
        compute_marginals(problem, evidence, time_limit=0.05)
    columns = [
        "Instance",
        "Exact",
        "Seconds",
        "cotengra",
        "Ratio",
        "Error of log Z",
        "Of marginals",
    ]
    heading(f"log Z and all marginals, in {TIME_LIMIT:g} s", columns)
    for name, problem, evidence, reference in instances:
        seconds, result = timed(
            lambda p=problem, e=evidence: compute_marginals(p, e, "auto", TIME_LIMIT)
        )
        given = condition(problem, evidence)
        peer_seconds, peer_result = timed(lambda p=given: contract_with_cotengra(p))
        peer_cells = "too wide", "-"
        if peer_result is not None:
            assert math.isclose(peer_result, reference["log_z"], abs_tol=1e-6), name
            ratios.append(peer_seconds / seconds)
            peer_cells = f"{peer_seconds:.3g}", f"{ratios[-1]:.1f}"
        error = max(
            abs(result.marginals[int(v)][1::2].sum() - p) for v, p in reference["odd"].items()
        )
        errors = f"{abs(result.log_partition - reference['log_z']):.0e}", f"{error:.0e}"
        row(name, result.is_exact, f"{seconds:.3g}", *peer_cells, *errors)
        exact_count += result.is_exact
    mean = f"{geometric_mean(ratios):.1f}" if ratios else "-"
    row("Geometric mean", f"{exact_count} of {len(instances)}", "", "", mean, "", "")


def main() -> None:
    figures = ["posteriors", "rows", "competition"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--instances", type=Path, metavar="DIRECTORY")
    parser.add_argument("--only", nargs="+", choices=figures, default=figures)
    parser.add_argument("--networks", nargs="+", default=NETWORKS.split(), metavar="NAME")
    parser.add_argument("--seed", type=int, default=1, help="of the evidence")
    arguments = parser.parse_args()
    if "competition" in arguments.only and arguments.instances is None:
        parser.error("the figure `competition` needs --instances")
    threadpool_limits(1)
    if {"posteriors", "rows"} & set(arguments.only):
        prepared = {name: Network(m, arguments.seed) for name, m in networks(arguments.networks)}
        for network in prepared.values():  # Load the kernels.
            MAPInference(network.model).predict_probability(network.frame[:8])
        if "posteriors" in arguments.only:
            compare_networks("All posteriors from a fresh engine", time_posteriors, prepared)
        if "rows" in arguments.only:
            compare_networks(f"`predict_probability` on {ROW_COUNT} rows", time_rows, prepared)
    if "competition" in arguments.only:
        compare_instances(arguments.instances)


if __name__ == "__main__":
    main()
