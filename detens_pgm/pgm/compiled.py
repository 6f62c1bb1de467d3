"""A pgmpy model in the forms that queries need, rebuilt only when the model changes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.models import DynamicBayesianNetwork

from detens_pgm.inference.queries.exact_inference import ExactInference
from detens_pgm.pgm.dynamic import count_slices, unroll_network
from detens_pgm.pgm.factor import SubstructureFactor, potentials
from detens_pgm.pgm.named import NamedProblem, factors_of
from detens_pgm.pgm.state_names import has_default_names


class CompiledModel:
    """A model as it was when it was read. A dynamic network is unrolled to `slice_count` slices."""

    def __init__(self, model: Any, slice_count: int | None, fingerprint: list[object]) -> None:
        self.slice_count, self.fingerprint = slice_count, fingerprint
        self.is_bayesian = hasattr(model, "cpds")
        self.named = NamedProblem(unroll_network(model, slice_count) if slice_count else model)

    @cached_property
    def exact(self) -> ExactInference:
        """The engine for marginals, which keeps the plans of earlier queries."""
        return ExactInference(self.named.problem, self.is_bayesian)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the engine, whose kernel addresses hold only in this process."""
        return {name: value for name, value in vars(self).items() if name != "exact"}


def compile_model(
    model: Any, previous: CompiledModel | None = None, variables: Iterable[Any] = ()
) -> CompiledModel:
    """Return `previous` if it still holds for `model`; `variables` are those a query names."""
    slice_count = count_slices(variables) if isinstance(model, DynamicBayesianNetwork) else None
    fingerprint: list[object] = [*map(_describe_factor, factors_of(model)), len(model)]
    if hasattr(model, "cpds"):  # Only here are the edges checked against the factors.
        fingerprint += [list(children) for _, children in model.adjacency()]
    if previous and (previous.slice_count, previous.fingerprint) == (slice_count, fingerprint):
        return previous
    return CompiledModel(model, slice_count, fingerprint)


def _describe_factor(factor: DiscreteFactor) -> list[object]:
    """Return what changes when the factor does, at a fraction of the cost of reading it."""
    is_wrapper = isinstance(factor, SubstructureFactor)
    description = [factor.table if is_wrapper else potentials(factor).tobytes()]
    for variable in factor.variables:
        states = factor.state_names.get(variable, ())
        description.append(variable)
        description += states
        if states and not isinstance(states[0], str):  # because `[False, True] == [0, 1]`
            description += [has_default_names(factor, variable), *map(type, states)]
    return description
