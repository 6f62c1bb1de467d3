import json

import numpy as np
import pytest

from detens_pgm.formats.uai import write_uai
from detens_pgm.inference import Problem, Solution, Table, get_backend, solve, why_not

RING = Problem([2] * 3, [Table((v, (v + 1) % 3), [[0, 1], [1.5, 0]]) for v in range(3)])


def test_options_in_a_name_equal_keyword_options():
    named = solve(
        RING, "max-product[damping=0.7, schedule=flooding,iterations=7,tolerance=0,polish=false]"
    )
    options = {"schedule": "flooding", "iterations": np.int64(7), "tolerance": 0, "polish": False}
    assert len(named.residuals) == 7
    assert named.residuals == solve(RING, "max-product", damping=0.7, **options).residuals
    assert named.residuals != solve(RING, "max-product", damping=0.1, **options).residuals
    assert solve(RING, "elimination[memory_limit=1e6]").optimal
    assert "2^100" in why_not("brute-force[]", Problem([2] * 100))


def return_constant(problem, *, time_limit=None, label=0):
    return Solution.of(problem, [label] * len(problem.cardinalities))


def test_a_users_back_end_takes_options_too():
    assert solve(RING, f"{__name__}:return_constant[label=1]").labels == (1, 1, 1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "max-product[dampening=0.7]",
            "no option 'dampening'; its options are iterations, damping",
        ),
        ("highs[seed=1]", "no option 'seed'; it has none"),
        ("exact[time_limit=1]", "no option 'time_limit'"),
        ("max-product[damping=1.5]", r"damping=1\.5.*< 1"),
        ("max-product[damping=high]", "damping='high'"),
        ("max-product[schedule=random]", "'flooding', 'sequential', 'residual'"),
        ("mplp[iterations=2.5]", r"iterations=2\.5"),
        ("mplp[polish]", "option=value, got 'polish'"),
        ("mplp[polish=true,polish=false]", "twice"),
        ("mplp[polish=true", r"name\[option=value"),
    ],
)
def test_a_bad_option_is_refused_before_any_run(name, message):
    with pytest.raises(ValueError, match=message):
        get_backend(name)


def test_solve_lists_the_valid_keyword_options():
    with pytest.raises(ValueError, match="its options are work_limit, memory_limit"):
        solve(RING, damping=0.5)


def test_the_command_line_takes_options(detens, tmp_path):
    write_uai(path := tmp_path / "ring.uai", RING)
    names = ["max-product[damping=0.7,restarts=0]", "max-product[damping=0.1]"]
    result = detens("compare", path, "--backends", ",".join(names), "--json")
    assert [json.loads(line)["backend"] for line in result.out.splitlines()] == names
    assert names[0] in detens("compare", path, "--backends", names[0]).out
    assert "limit is 10" in detens("solve", path, "--backend", "elimination[memory_limit=10]").err
    result = detens("compare", path, "--backends", "exact,mplp[damping=0.7]")
    assert (result.status, result.out) == (2, "")
    assert "its options are iterations, tolerance" in result.err
