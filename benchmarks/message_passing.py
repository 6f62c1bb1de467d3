"""`MessagePassing` against PGMax on the models of PGMax's examples, for max and for sum.

    pip install pgmax jax==0.4.35 jaxlib==0.4.35
    python -m benchmarks.message_passing

Both run the same flooding iterations with the same damping on one core, warm. Our time also covers
allocating the messages and reading all beliefs, in double precision. PGMax's covers its compiled
iterations and beliefs, in single precision. On the pairwise models the beliefs must agree.

PGMax has no noisy-OR factor. As in its authors' paper on such networks, each cause reaches an OR
factor through a pairwise factor and an auxiliary variable, so its messages differ from ours.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.max_product import DAMPING, pin_to_one_core, time_pgmax
from benchmarks.timing import heading, ms, row, timed
from detens_pgm.inference import MessagePassing, NoisyOrFactor, Problem, Table, make_grid_edges


class Model(NamedTuple):
    problem: Problem
    pgmax_unaries: np.ndarray
    build_pgmax_factors: Callable[[Any], list[Any]]
    has_same_messages: bool = True


def make_pairwise_model(unaries: np.ndarray, edges: np.ndarray, tables: np.ndarray) -> Model:
    def build_pgmax_factors(variables: Any) -> list[Any]:
        from pgmax.fgroup import PairwiseFactorGroup

        pairs = [[variables[a], variables[b]] for a, b in edges.tolist()]
        return [PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=tables)]

    return Model(Problem.from_pairwise(unaries, edges, tables), unaries, build_pgmax_factors)


def make_potts_grid(rng: np.random.Generator, side: int, label_count: int) -> Model:
    unaries = rng.gumbel(size=(side**2, label_count))
    return make_pairwise_model(unaries, make_grid_edges(side, side), 0.8 * np.eye(label_count))


def make_rbm(rng: np.random.Generator, visible_count: int, hidden_count: int) -> Model:
    edges = np.argwhere(np.ones((visible_count, hidden_count))) + np.array([0, visible_count])
    tables = np.zeros((len(edges), 2, 2))
    tables[:, 1, 1] = 0.1 * rng.normal(size=len(edges))
    return make_pairwise_model(rng.gumbel(size=(visible_count + hidden_count, 2)), edges, tables)


def make_noisy_or_network(
    rng: np.random.Generator, cause_count: int, effect_count: int, parent_count: int
) -> Model:
    """Return two layers, whose effects are observed as in one forward sample."""
    parents = np.array([rng.permutation(cause_count)[:parent_count] for _ in range(effect_count)])
    activations, leak, prior = rng.uniform(0.2, 0.9, parents.shape), 0.01, 0.1
    causes = rng.random(cause_count) < prior
    effects = rng.random(effect_count) > (1 - leak) * (1 - activations * causes[parents]).prod(1)
    unaries = np.vstack(
        [np.log([[1 - prior, prior]] * cause_count), -30.0 * np.eye(2)[1 - effects]]
    )
    factors: list[Any] = [Table((variable,), scores) for variable, scores in enumerate(unaries)]
    for effect, (scope, probabilities) in enumerate(zip(parents, activations, strict=True)):
        factors.append(NoisyOrFactor([*scope, cause_count + effect], probabilities, leak))
    auxiliaries = len(unaries) + np.arange(effect_count * (parent_count + 1)).reshape(
        effect_count, -1
    )
    auxiliary_unaries = np.zeros((*auxiliaries.shape, 2))
    auxiliary_unaries[:, -1] = np.log([1 - leak, leak])

    def build_pgmax_factors(variables: Any) -> list[Any]:
        from pgmax.fgroup import ORFactorGroup, PairwiseFactorGroup

        tables = np.tile([[0.0, -1e4], [0.0, 0.0]], (parents.size, 1, 1))
        tables[:, 1] = np.log([1 - activations.ravel(), activations.ravel()]).T
        links = zip(parents.ravel().tolist(), auxiliaries[:, :-1].ravel().tolist(), strict=True)
        pairs = [[variables[a], variables[b]] for a, b in links]
        scopes = [[*scope, cause_count + i] for i, scope in enumerate(auxiliaries.tolist())]
        return [
            PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=tables),
            ORFactorGroup([[variables[v] for v in scope] for scope in scopes]),
        ]

    pgmax_unaries = np.vstack([unaries, auxiliary_unaries.reshape(-1, 2)])
    return Model(Problem([2] * len(unaries), factors), pgmax_unaries, build_pgmax_factors, False)


MODELS = {
    "Ising grid, 50 x 50": partial(make_potts_grid, side=50, label_count=2),
    "Ising grid, 200 x 200": partial(make_potts_grid, side=200, label_count=2),
    "Potts grid, 50 x 50, 4 labels": partial(make_potts_grid, side=50, label_count=4),
    "Potts grid, 40 x 40, 16 labels": partial(make_potts_grid, side=40, label_count=16),
    "RBM, 196 x 100": partial(make_rbm, visible_count=196, hidden_count=100),
    "Noisy OR, 100 causes, 1,000 effects of 5": partial(
        make_noisy_or_network, cause_count=100, effect_count=1000, parent_count=5
    ),
    "Noisy OR, 500 causes, 1,000 effects of 20": partial(
        make_noisy_or_network, cause_count=500, effect_count=1000, parent_count=20
    ),
}


def compute_beliefs(problem: Problem, temperature: float, iteration_count: int) -> np.ndarray:
    state = MessagePassing(problem, temperature, damping=DAMPING, schedule="flooding")
    state.run_iterations(iteration_count)
    return state.get_all_beliefs()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pin_to_one_core()
    columns = ["Model", "Max: ours", "PGMax", "Ratio", "Sum: ours", "PGMax", "Ratio"]
    heading(f"{arguments.iterations} flooding iterations (ms)", columns)
    for name, make_model in MODELS.items():
        model, cells = make_model(np.random.default_rng(arguments.seed)), []
        for temperature in (0.0, 1.0):
            compute_beliefs(model.problem, temperature, 1)
            settings = temperature, arguments.iterations
            seconds, beliefs = timed(partial(compute_beliefs, model.problem, *settings))
            peer = time_pgmax(model.pgmax_unaries, model.build_pgmax_factors, *settings)
            differences = peer[1][: len(beliefs)] - beliefs
            if model.has_same_messages and (error := np.ptp(differences, axis=1).max()) > 1e-2:
                raise AssertionError(f"the beliefs on {name} differ by {error}")
            cells += [ms(seconds), ms(peer[0]), f"{peer[0] / seconds:.1f}x"]
        row(name, *cells)


if __name__ == "__main__":
    main()
