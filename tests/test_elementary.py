import numpy as np

from detens_pgm.jit import as_spans, span_kernel
from detens_pgm.jit.elementary import compute_exp, compute_log


@span_kernel
def apply_function(values, is_log):
    values = as_spans(values)
    for index in range(len(values)):
        values[index] = compute_log(values[index]) if is_log else compute_exp(values[index])


def test_exp_is_accurate_and_underflows_to_zero():
    values = np.append(-np.geomspace(1e-20, 707.9, 2000), 0.0)
    actual = np.append(values, [-709, -1e300, -np.inf])
    apply_function(actual, False)
    np.testing.assert_allclose(actual, np.append(np.exp(values), [0, 0, 0]), rtol=1e-15)


def test_log_is_accurate():
    values = np.append(1 + np.geomspace(1e-15, 1e30, 2000), 1.0)
    apply_function(actual := values.copy(), True)
    np.testing.assert_allclose(actual, np.log(values), rtol=1e-15)
