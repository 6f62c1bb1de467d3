"""The pgmpy plugin: a sparse factor, graphs of it, and inference on any discrete model.

This folder converts between pgmpy's models and `Problem`; the solving is in `inference`.
"""

import warnings

from detens_pgm.inference.errors import NotProvedError

# Importing pgmpy's inference warns about a class of pgmpy's that we do not use.
with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from detens_pgm.pgm.dynamic import unroll_network
    from detens_pgm.pgm.factor import SubstructureFactor
    from detens_pgm.pgm.graph import factor_graph
    from detens_pgm.pgm.map_inference import Explanation, MAPInference
    from detens_pgm.pgm.named import NamedProblem, to_problem

__all__ = [
    "Explanation",
    "MAPInference",
    "NamedProblem",
    "NotProvedError",
    "SubstructureFactor",
    "factor_graph",
    "to_problem",
    "unroll_network",
]
