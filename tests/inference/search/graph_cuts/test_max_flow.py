import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from detens_pgm.inference import make_grid_edges
from detens_pgm.inference.search.graph_cuts import max_flow
from tests.inference.pairwise import seeds


def solve_network(excesses, edges, capacities):
    def generate_slices():
        network = yield from max_flow.build_network(len(excesses), np.ravel(edges))
        network.excesses[:], network.residuals[:] = excesses, np.ravel(capacities)
        yield from max_flow.maximize_flow(network)
        yield network

    return list(generate_slices())[-1]


def find_smallest_source_side(excesses, edges, capacities):
    source, sink = len(excesses), len(excesses) + 1
    matrix = np.zeros((sink + 1, sink + 1), np.int32)
    np.add.at(matrix, (edges.ravel(), edges[:, ::-1].ravel()), capacities.ravel())
    matrix[source, :source], matrix[:source, sink] = excesses.clip(0), (-excesses).clip(0)
    flow = maximum_flow(csr_array(matrix), source, sink).flow.toarray()
    reached = breadth_first_order(csr_array(matrix > flow), source, return_predecessors=False)
    return sorted(reached[1:])


@given(seeds, st.booleans(), st.sampled_from([1, 2**21]))
def test_the_flow_is_feasible_and_its_cut_is_the_smallest_minimum_cut(seed, is_grid, slice_work):
    rng = np.random.default_rng(seed)
    edges = make_grid_edges(15, 15) if is_grid else rng.integers(225, size=(600, 2))
    edges = rng.permutation(225)[edges[edges[:, 0] != edges[:, 1]]]
    capacities = rng.integers(rng.choice([2, 9, 60]), size=edges.shape)
    excesses = rng.integers(-40, 41, 225) * (rng.random(225) < rng.choice([0.1, 1]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(max_flow, "DEADLINE_CHECK_INTERVAL", slice_work)
        network = solve_network(excesses, edges, capacities)
    outflows = network.flows[:, None] * [1, -1]
    assert (network.residuals >= 0).all()
    assert (network.residuals == (capacities - outflows).ravel()).all()
    assert (network.excesses == excesses - np.bincount(edges.ravel(), outflows.ravel(), 225)).all()
    source_side = np.flatnonzero(network.trees == max_flow.SOURCE_TREE).tolist()
    assert source_side == find_smallest_source_side(excesses, edges, capacities)


@pytest.mark.parametrize(("capacity", "expected"), [(np.inf, True), (1e200, False)])
def test_only_a_path_of_infinite_capacity_is_unbounded(capacity, expected):
    network = solve_network([np.inf, 0, -np.inf], [[0, 1], [1, 2]], [[np.inf, 0], [capacity, 0]])
    assert network.is_unbounded == expected
