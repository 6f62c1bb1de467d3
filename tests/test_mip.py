from unittest.mock import Mock

import highspy
import numpy as np
import pytest

from detens_pgm.mip import Mip


def make_knapsack():
    return Mip(np.array([3.0, 2.0, 2.0, -np.inf]), [[3, 2, 2, 0]], 0, 4)


def test_a_knapsack_is_solved():
    (program := make_knapsack()).run()
    assert (program.is_solved, program.solution.tolist()) == (True, [False, True, True, False])


def test_an_error_on_the_solver_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "run", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        make_knapsack().run()
