"""The members of the portfolio for problems that are not easy."""

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.message_passing.limits import estimate_set_up_work
from detens_pgm.inference.message_passing.tightening import CycleTightening
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.best_first import BestFirstSearch
from detens_pgm.inference.search.local_search.annealing import Annealing
from detens_pgm.inference.search.local_search.decimation import Decimation
from detens_pgm.inference.search.local_search.guided import GuidedLocalSearch
from detens_pgm.inference.search.local_search.lns import NeighbourhoodSearch
from detens_pgm.inference.search.local_search.subproblems import SubproblemSolver
from detens_pgm.inference.search.local_search.tabu import TabuSearch
from detens_pgm.inference.search.mini_bucket_search import BUDGET_GROWTH, MiniBucketSearch
from detens_pgm.inference.search.root import SharedRoot
from detens_pgm.inference.search.root_passes import RootPasses
from detens_pgm.inference.search.scheduler import Member
from detens_pgm.inference.solution import Run

_MAJOR_SHARE, _MINOR_SHARE, _HEURISTIC_SHARE = 1.0, 0.2, 0.3
_MIN_PAIRWISE_FRACTION = 0.5
_BYTES_PER_REDUCED_ENTRY = 64  # Its tables are copied several times.


def list_members(
    problem: Problem,
    root: SharedRoot,
    mini_buckets: MiniBucketSearch,
    mini_bucket_work: float,
    run: Run,
    memory_limit: int,
    seed: int,
) -> list[Member]:
    """Return the members. The open nodes, subproblems and cycles each get `memory_limit` bytes.

    Each heuristic's results are fused with the incumbent, which does far more than either alone.
    """
    solver = SubproblemSolver(problem, run, seed, memory_limit // 8)
    best_first = BestFirstSearch(root.search, run, memory_limit)
    root.release_search, root.drops_dominated_labels = best_first.suspend_probe, True

    def create_tightening() -> CycleTightening | None:
        if (reduced := root.reduce_problem(memory_limit // _BYTES_PER_REDUCED_ENTRY)) is None:
            return None
        graph = reduced.graph
        min_pair_count = max(graph.variable_count, _MIN_PAIRWISE_FRACTION * graph.factor_count)
        is_pairwise = (graph.arities == 2).sum() >= min_pair_count
        if not is_pairwise or (pairwise_problem := reduced.build_problem()) is None:
            return None

        def fuse_labels(labels: Ints) -> None:
            solver.report_labels(labels := reduced.get_original_labels(labels))
            solver.fuse_labels(labels)

        return CycleTightening(pairwise_problem, run, fuse_labels, memory_limit)

    def create_lns() -> NeighbourhoodSearch:
        return NeighbourhoodSearch(problem, run, solver, root.get_beliefs(), seed)

    # On a large problem annealing pays soonest, and the members that start in debt pay last.
    arguments, debt = (problem, run, seed, solver.fuse_labels), 2 * estimate_set_up_work(problem)
    share = _HEURISTIC_SHARE
    return [
        Member(lambda: RootPasses(root, run), _MAJOR_SHARE),
        Member(lambda: Annealing(*arguments), share, is_primal=True, credit=debt),
        Member(lambda: Decimation(*arguments), 1.5 * share, is_primal=True),
        Member(create_lns, share, is_primal=True),
        Member(lambda: GuidedLocalSearch(*arguments), share, is_primal=True, credit=-debt),
        Member(lambda: TabuSearch(problem, run, seed), share / 3, is_primal=True, credit=-debt),
        Member(create_tightening, _MINOR_SHARE, credit=-4 * debt),
        Member(
            lambda: mini_buckets,
            _MINOR_SHARE,
            get_bonus=lambda: _MAJOR_SHARE * mini_buckets.is_promising,
            credit=mini_bucket_work / 2 * mini_buckets.is_promising,
            turn_work=mini_bucket_work,
            turn_growth=BUDGET_GROWTH,
        ),
        Member(
            lambda: best_first,
            _MINOR_SHARE,
            get_bonus=lambda: _MAJOR_SHARE * (not mini_buckets.is_promising),
        ),
    ]
