"""Ctrl-C at any step of a search keeps a valid cover."""

from itertools import combinations, count

import numpy as np
import pytest

from detens_pgm.covering import SearchInterrupted, find_cover, methods, moves, trade_off


def interrupt_call(monkeypatch, step, call_index):
    """Raise `KeyboardInterrupt` in one call of the function `step` of `moves`."""
    moves.load_kernels()
    function, indices = getattr(moves, step), count()

    def interrupted(*arguments):
        if next(indices) == call_index:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(moves, step, interrupted)


@pytest.mark.parametrize(
    ("method", "step", "listed_entries", "size"),
    [
        ("local", "walk", 10**6, 3),
        ("paper", "prune", 10**6, 3),
        ("local", "walk", 0, 3),
        ("local", "walk", 0, 2),
    ],
)
def test_an_interrupt_carries_the_best_cover_so_far(
    monkeypatch, method, step, listed_entries, size
):
    edges = list(combinations(range(12), size))
    costs = dict(zip(edges, 1 + np.random.default_rng(0).random(len(edges)), strict=True))
    monkeypatch.setattr(methods, "LISTED_ENTRIES", listed_entries)
    totals = []
    for call_index in 1, 12:
        with monkeypatch.context() as patch:
            interrupt_call(patch, step, call_index)
            with pytest.raises(SearchInterrupted) as interrupt:
                find_cover(12, 6, size=size, costs=costs, method=method)
        cover = interrupt.value.cover
        for parts in combinations(range(12), 6):
            assert not set(cover.edges).isdisjoint(combinations(parts, size))
        assert 0 < cover.bound < cover.cost == pytest.approx(sum(map(costs.get, cover.edges)))
        totals.append(cover.cost)
    assert totals[1] <= totals[0]


def test_an_interrupt_before_any_cover_carries_none(monkeypatch):
    interrupt_call(monkeypatch, "walk", 0)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        find_cover(9, 5)
    assert interrupt.type is KeyboardInterrupt


def test_an_interrupt_stops_a_loop_of_searches(monkeypatch):
    interrupt_call(monkeypatch, "walk", 2)
    with pytest.raises(KeyboardInterrupt):
        trade_off(9)
