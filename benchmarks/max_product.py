"""Our max-product against PGMax: the same flooding schedule, damping and iterations, on one core.

    pip install pgmax jax==0.4.35 jaxlib==0.4.35
    python -m benchmarks.max_product

Our time is the whole of `solve`, with its bound and decoding. PGMax's is its compiled message
passing and beliefs alone, warm, in single precision. On scenes it is given each table in full, and
also as a list of only the allowed entries, which is its best case.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import heading, ms, row, timed
from detens_pgm.evaluation.scenes import make_scene, scene_problem
from detens_pgm.inference import Problem, Table, solve

DAMPING = 0.5


def ours(problem: Problem, iterations: int) -> float:
    options = {"schedule": "flooding", "damping": DAMPING, "tolerance": 0, "restarts": 0}
    job = partial(solve, problem, "max-product", iterations=iterations, decode_every=iterations)
    job(**options)
    seconds, solution = timed(partial(job, **options))
    assert len(solution.residuals) == iterations
    return seconds


def pin_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def time_pgmax(
    unaries: np.ndarray,
    build_factors: Callable[[Any], list[Any]],
    temperature: float,
    iteration_count: int,
) -> tuple[float, np.ndarray]:
    """Return PGMax's warm time and beliefs. `build_factors` lists what `add_factors` is given."""
    import jax
    from pgmax import fgraph, infer, vgroup

    variables = vgroup.NDVarArray(num_states=unaries.shape[1], shape=(len(unaries),))
    graph = fgraph.FactorGraph(variable_groups=variables)
    for factors in build_factors(variables):
        graph.add_factors(factors)
    bp = infer.build_inferer(graph.bp_state, backend="bp")
    arrays = bp.init(evidence_updates={variables: unaries})

    @jax.jit
    def job(arrays: Any) -> Any:
        ended = bp.run(arrays, num_iters=iteration_count, damping=DAMPING, temperature=temperature)
        return bp.get_beliefs(ended)[variables]

    job(arrays).block_until_ready()
    seconds, beliefs = timed(lambda: job(arrays).block_until_ready())
    return seconds, np.asarray(beliefs)


def pgmax(problem: Problem, iterations: int, add: Callable[[Problem, Any], Any]) -> float:
    unaries = problem.graph.unaries.reshape(len(problem.cardinalities), -1)
    return time_pgmax(unaries, lambda variables: [add(problem, variables)], 0.0, iterations)[0]


def triples(problem: Problem, variables: Any, *, full: bool) -> list[Any]:
    from pgmax.factor import EnumFactor

    factors = []
    for factor in problem.factors[len(problem.cardinalities) :]:
        values = np.maximum(factor.dense(problem.cardinalities), -1e6 if full else -np.inf)
        allowed = values > -np.inf
        scope = [variables[v] for v in factor.scope]
        factors.append(
            EnumFactor(
                variables=scope, factor_configs=np.argwhere(allowed), log_potentials=values[allowed]
            )
        )
    return factors


def pairs(problem: Problem, variables: Any) -> Any:
    from pgmax.fgroup import PairwiseFactorGroup

    tables = problem.factors[len(problem.cardinalities) :]
    return PairwiseFactorGroup(
        variables_for_factors=[[variables[v] for v in table.scope] for table in tables],
        log_potential_matrix=np.array([table.dense(problem.cardinalities) for table in tables]),
    )


def grid(side: int, k: int) -> Problem:
    rng, cells = np.random.default_rng(0), np.arange(side**2).reshape(side, side)
    links = [*zip(cells[:-1].flat, cells[1:].flat, strict=True)]
    links += zip(cells[:, :-1].flat, cells[:, 1:].flat, strict=True)
    unaries = [Table((v,), rng.normal(size=k)) for v in cells.flat]
    return Problem([k] * side**2, unaries + [Table(s, rng.normal(size=(k, k))) for s in links])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=50)
    parser.add_argument("--scenes", type=int, default=4)
    arguments = parser.parse_args()
    count = arguments.iterations
    pin_to_one_core()

    columns = ["Candidates", "Ours", "PGMax, full tables", "Ratio", "PGMax, allowed only", "Ratio"]
    heading(f"Scenes, {count} iterations (mean ms)", columns)
    for k in (8, 30):
        scenes = [scene_problem(make_scene(s, k, unaries=True)) for s in range(arguments.scenes)]
        mine, cells = np.mean([ours(problem, count) for problem in scenes]), []
        for full in (True, False):
            theirs = np.mean([pgmax(p, count, partial(triples, full=full)) for p in scenes])
            cells += [ms(theirs), f"{theirs / mine:,.0f}x"]
        row(k, ms(mine), *cells)

    heading(f"Dense grids, {count} iterations (ms)", ["Grid", "Labels", "Ours", "PGMax", "Ratio"])
    for side, k in [(30, 2), (100, 2), (50, 8), (20, 32)]:
        problem = grid(side, k)
        mine, theirs = ours(problem, count), pgmax(problem, count, pairs)
        row(f"{side}x{side}", k, ms(mine), ms(theirs), f"{theirs / mine:.1f}x")


if __name__ == "__main__":
    main()
