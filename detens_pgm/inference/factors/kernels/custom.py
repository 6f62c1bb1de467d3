"""The kernel of a user's factor, which calls its `compute_messages` in Python."""

from numba import objmode

from detens_pgm.inference.factors.custom import call_factor
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.jit import callback_kernel
from detens_pgm.jit.spans import as_array


@callback_kernel
def marginalize_in_python(factor: KernelArguments) -> int:
    values, temperature = as_array(factor.values[:2]), factor.temperature
    incoming, marginals = as_array(factor.incoming), as_array(factor.marginals)
    with objmode():
        call_factor(values, incoming, marginals, temperature)
    return 0
