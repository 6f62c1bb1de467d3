"""The kernel of a parity constraint."""

import math

from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.factors.kernels.binary import merge_nonzero_labels, write_marginals
from detens_pgm.inference.semiring import combine_scores
from detens_pgm.jit import indirect_kernel, subroutine


@subroutine
def _convolve_parities(
    first_even: float, first_odd: float, second_even: float, second_odd: float, temperature: float
) -> tuple[float, float]:
    return (
        combine_scores(first_even + second_even, first_odd + second_odd, temperature),
        combine_scores(first_even + second_odd, first_odd + second_even, temperature),
    )


@indirect_kernel
def marginalize_parity(factor: KernelArguments) -> int:
    """Combine the parity of each prefix with that of the suffix; `values` scores even and odd."""
    zeros, others, prefixes = merge_nonzero_labels(factor)
    even, odd, temperature = factor.values[0], factor.values[1], factor.temperature
    for axis in range(len(zeros)):
        prefixes[2 * axis], prefixes[2 * axis + 1] = even, odd
        even, odd = _convolve_parities(even, odd, zeros[axis], others[axis], temperature)
    even, odd = 0.0, -math.inf
    for axis in range(len(zeros) - 1, -1, -1):
        messages = _convolve_parities(
            even, odd, prefixes[2 * axis], prefixes[2 * axis + 1], temperature
        )
        even, odd = _convolve_parities(even, odd, zeros[axis], others[axis], temperature)
        zeros[axis], others[axis] = messages
    write_marginals(factor, zeros, others)
    return 0
