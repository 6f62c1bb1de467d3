"""Subroutines for the factors that only distinguish label 0 from all other labels."""

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.semiring import reduce_scores
from detens_pgm.jit import subroutine


@subroutine
def merge_nonzero_labels(factor: KernelArguments) -> tuple[Floats, Floats, Floats]:
    """Return each variable's incoming scores for zero and non-zero, and the free workspace."""
    arity, workspace, start = len(factor.cardinalities), factor.float_workspace, 0
    for axis in range(arity):
        stop = start + factor.cardinalities[axis]
        workspace[axis] = factor.incoming[start]
        workspace[arity + axis] = reduce_scores(
            factor.incoming[start + 1 : stop], factor.temperature
        )
        start = stop
    return workspace[:arity], workspace[arity : 2 * arity], workspace[2 * arity :]


@subroutine
def write_marginals(factor: KernelArguments, zero_messages: Floats, other_messages: Floats) -> None:
    """Write `marginals`, given each variable's message for label 0 and for the other labels."""
    start = 0
    for axis in range(len(factor.cardinalities)):
        factor.marginals[start] = factor.incoming[start] + zero_messages[axis]
        message, stop = other_messages[axis], start + factor.cardinalities[axis]
        for label in range(start + 1, stop):
            factor.marginals[label] = factor.incoming[label] + message
        start = stop
