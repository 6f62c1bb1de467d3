import json
import signal
import threading
from itertools import combinations
from unittest.mock import Mock

import pytest
from PIL import Image

from detens_pgm.covering import Design
from detens_pgm.mip import Mip


def test_json(detens, tmp_path):
    costs = tmp_path / "costs.csv"
    costs.write_text("a;b;cost\n0;1;9\n0;2;1\n1;3;2,5\n2;3;9\n")
    result = detens("cover", 4, 3, "--size", 2, "--costs", costs, "--json")
    expected = {
        "edges": [[0, 2], [1, 3]],
        "cost": 3.5,
        "bound": 3.5,
        "optimal": True,
        "tolerance": 1,
    }
    assert json.loads(result.out) == expected


def test_summary_and_plot(detens, tmp_path):
    result = detens("cover", 8, 5, "--plot", tmp_path / "cover.png")
    for fact in ("8 (optimal)", "any 3 of 8 parts", "guaranteed  0.896532", "0 1 2"):
        assert fact in result.out
    assert Image.open(tmp_path / "cover.png").width > 1000


def test_the_plot_stops_at_the_most_that_the_pool_tolerates(detens, tmp_path):
    costs = tmp_path / "costs.csv"
    costs.write_text("0,1,2,0\n3,4,5,1\n")
    assert detens("cover", 6, 5, "--costs", costs, "--plot", tmp_path / "a.svg").status == 0
    result = detens("cover", 6, 4, "--costs", costs)
    assert result.status == 2
    assert "hold none of its edges" in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((5, 6), "cannot exceed"),
        ((5, 2), "at least 3"),
        ((100_000, 5), "past the limit"),
        ((8, 5, "--method", "best"), "unknown method"),
        ((8, 5, "--costs", "absent.csv"), "absent.csv"),
        ((8, 5, "--plot", "cover.doc"), "cover.doc"),
    ],
)
def test_bad_input_gets_one_message(detens, arguments, cause):
    result = detens("cover", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


def test_the_plot_never_overwrites_the_costs(detens, tmp_path):
    costs = tmp_path / "costs.svg"
    costs.write_text("0,1,2,1\n")
    assert detens("cover", 3, 3, "--costs", costs, "--plot", costs).status == 2
    assert costs.read_text() == "0,1,2,1\n"


def test_ctrl_c_in_an_exact_search_prints_the_best_cover(detens, monkeypatch):
    search = Mip._search

    def interrupted(self, done):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        search(self, done)

    monkeypatch.setattr(Mip, "_search", interrupted)
    run = detens("cover", 12, 6, "--method", "exact", "--json")
    record = json.loads(run.out)
    assert (run.status, record["optimal"], record["cost"]) == (130, False, len(record["edges"]))
    edges = set(map(tuple, record["edges"]))
    assert all(edges.intersection(combinations(parts, 3)) for parts in combinations(range(12), 6))


def test_ctrl_c_while_computing_rates_still_prints_the_cover(detens, monkeypatch):
    monkeypatch.setattr(Design, "of", Mock(side_effect=KeyboardInterrupt))
    run = detens("cover", 8, 5)
    assert (run.status, "8 (optimal)" in run.out, "0 1 2" in run.out) == (130, True, True)
