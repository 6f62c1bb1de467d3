import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from detens_pgm import solve
from detens_pgm.covering import smallest_hitting_set
from detens_pgm.ensemble import find_objects
from detens_pgm.testing import covers, scenes


@given(st.one_of(scenes(), scenes(rule="soft")))
def test_a_planted_labelling_holds_a_valid_triple(scene):
    assert len(scene.objects) >= 1
    for number in range(len(scene.objects)):
        labels = scene.labels(number)
        assert (
            solve(scene.problem).score + 1e-9
            >= scene.problem.score(labels)
            > np.count_nonzero(labels)
        )


@given(scenes(max_objects=1, max_clutter=0))
def test_within_the_tolerance_the_pipeline_finds_the_object_and_the_witness_hides_it(scene):
    (found,) = find_objects(scene.ensemble, scene.candidates)
    x, y, width, height = found.box
    assert complex(x + width / 2, y + height / 2) == pytest.approx(scene.objects[0].centre)
    hidden = scene.without(smallest_hitting_set(scene.ensemble.hypergraph))
    assert not find_objects(hidden.ensemble, hidden.candidates)


HARD_CASES = {
    "no candidates": lambda s: len(s.candidates) == 0,
    "two partly hidden objects": lambda s: (
        len(s.objects) == 2 and 0 in s.labels(0) and 0 in s.labels(1)
    ),
    "clutter in a valid triple": lambda s: (
        s.owners[s.ensemble.rows(s.candidates).members] < 0
    ).any(),
    "clutter that wins": lambda s: len(s.objects) == 1 and solve(s.problem).labels != s.labels(),
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_scenes_reach(case):
    options = settings(max_examples=300, phases=[Phase.generate])
    assert find(scenes(min_objects=0), HARD_CASES[case], settings=options)


def test_scenes_shrink():
    scene = find(scenes(hypergraphs=covers(max_parts=4)), lambda scene: (scene.owners < 0).any())
    assert (len(scene.candidates), scene.objects[0].axis) == (4, 100)
