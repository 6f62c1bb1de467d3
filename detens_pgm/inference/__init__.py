"""Inference on discrete graphical models: a `Problem` of factors goes in, a `Solution` comes out.

Each back end is one module, found through `registry`. Importing this package loads no kernel.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detens_pgm.inference.errors import (
    ApproximateSamplesWarning,
    InfeasibleError,
    UnsupportedProblemError,
)
from detens_pgm.inference.factors import (
    CardinalityFactor,
    DistanceFactor,
    Factor,
    NoisyOrFactor,
    ParityFactor,
    PottsFactor,
    SparseTable,
    SubstructureTable,
    Table,
)
from detens_pgm.inference.problem import Problem, make_grid_edges
from detens_pgm.inference.registry import (
    Backend,
    backend_names,
    get_backend,
    refuses,
    register_backend,
    solve,
    why_not,
)
from detens_pgm.inference.solution import Run, Solution, TracePoint, loose_bound

if TYPE_CHECKING:
    from detens_pgm.inference.approximations.convergence import SamplingDiagnostics
    from detens_pgm.inference.learning.fitting import compute_log_likelihoods, fit_parameters
    from detens_pgm.inference.message_passing.belief_propagation import MessagePassing
    from detens_pgm.inference.queries.marginal_map import solve_marginal_map
    from detens_pgm.inference.queries.marginal_query import MarginalResult
    from detens_pgm.inference.queries.marginals import compute_marginals
    from detens_pgm.inference.queries.sampling import draw_samples

__all__ = [
    "ApproximateSamplesWarning",
    "Backend",
    "CardinalityFactor",
    "DistanceFactor",
    "Factor",
    "InfeasibleError",
    "MarginalResult",
    "MessagePassing",
    "NoisyOrFactor",
    "ParityFactor",
    "PottsFactor",
    "Problem",
    "Run",
    "SamplingDiagnostics",
    "Solution",
    "SparseTable",
    "SubstructureTable",
    "Table",
    "TracePoint",
    "UnsupportedProblemError",
    "backend_names",
    "compute_log_likelihoods",
    "compute_marginals",
    "draw_samples",
    "fit_parameters",
    "get_backend",
    "loose_bound",
    "make_grid_edges",
    "refuses",
    "register_backend",
    "solve",
    "solve_marginal_map",
    "why_not",
]
_LAZY_MODULES = {  # by name; `solve` does not wait for these to load
    "MarginalResult": "queries.marginal_query",
    "MessagePassing": "message_passing.belief_propagation",
    "SamplingDiagnostics": "approximations.convergence",
    "compute_log_likelihoods": "learning.fitting",
    "compute_marginals": "queries.marginals",
    "draw_samples": "queries.sampling",
    "fit_parameters": "learning.fitting",
    "solve_marginal_map": "queries.marginal_map",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
