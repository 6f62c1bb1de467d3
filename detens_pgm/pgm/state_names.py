"""Match the state names that different factors give to one variable."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor


def get_states(factor: DiscreteFactor, variable: Hashable, cardinality: int) -> list[Any]:
    """Return the state names that `factor` has for `variable`; by default 0, 1, ..."""
    states = list(factor.state_names.get(variable, range(cardinality)))
    if len(states) != cardinality:
        raise ValueError(
            f"variable {variable!r} has {cardinality} states but {len(states)} state names"
        )
    return states


def has_default_names(factor: DiscreteFactor, variable: Hashable) -> bool:
    """Return whether `factor` was built without state names for `variable`.

    pgmpy then assigns the names 0, 1, ..., and uses one dictionary for both `name_to_no` and
    `no_to_name`. Nothing else distinguishes them from the same names given explicitly.
    """
    if variable not in factor.state_names:
        return True
    is_shared = factor.name_to_no.get(variable) is factor.no_to_name.get(variable)
    return is_shared and is_index_range(factor.state_names[variable])


def is_index_range(states: list[Any]) -> bool:
    """Return whether `states` are the integers 0, 1, ...; `False` and `0.0` do not count as 0."""
    return all(
        (type(state) is int or isinstance(state, np.integer)) and state == index
        for index, state in enumerate(states)
    )


def find_state_order(
    factor: DiscreteFactor, variable: Hashable, cardinality: int, model_states: list[Any]
) -> list[int] | None:
    """Return the index in `factor` of each of `model_states`, or `None` if the order is the same.

    A factor without state names is matched by index, and any other by name. The explicit names
    0, 1, ... may stand for indices too, since `TabularCPD.copy` makes default names explicit.
    """
    states = get_states(factor, variable, cardinality)
    if states == model_states:
        return None
    if len(states) == len(model_states):
        if has_default_names(factor, variable):
            return None
        is_boolean = any(isinstance(state, bool | np.bool_) for state in model_states)
        # On the states [True, False], the names [0, 1] could be indices or truth values.
        if set(states) == set(model_states) and not (is_boolean and is_index_range(states)):
            indices = {state: index for index, state in enumerate(states)}
            return [indices[state] for state in model_states]
        if is_index_range(states) and all(
            state == index or state not in states for index, state in enumerate(model_states)
        ):
            return None
    raise ValueError(
        f"variable {variable!r} has the states {model_states} but also {states}; "
        "give all its factors the same state_names"
    )
