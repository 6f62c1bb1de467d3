"""The kinds of factor. Code outside this package asks for a capability, never for a kind.

Each module holds a kind's class and its `FactorGroup`. The kernels that compute its messages are
in the module of the same name under `kernels`, which is imported when a solver first needs it.
"""

from detens_pgm.inference.factors.base import Factor
from detens_pgm.inference.factors.cardinality import CardinalityFactor
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.factors.logical import NoisyOrFactor, ParityFactor
from detens_pgm.inference.factors.pairwise import DistanceFactor, PottsFactor
from detens_pgm.inference.factors.sparse import SparseTable
from detens_pgm.inference.factors.substructure import SubstructureTable

__all__ = [
    "CardinalityFactor",
    "DistanceFactor",
    "Factor",
    "NoisyOrFactor",
    "ParityFactor",
    "PottsFactor",
    "SparseTable",
    "SubstructureTable",
    "Table",
]
