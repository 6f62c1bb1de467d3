"""Between data frames of states and rows of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from detens_pgm.inference import InfeasibleError
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.table_arrays import UNOBSERVED
from detens_pgm.pgm.named import NamedProblem


def list_columns(frame: pd.DataFrame) -> list[Any]:
    """Return the names of a frame's columns, or raise `ValueError`."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"data must be a pandas DataFrame, got {type(frame).__name__}")
    if not frame.columns.is_unique:
        raise ValueError(
            f"data repeats the column {frame.columns[frame.columns.duplicated()][0]!r}"
        )
    return list(frame.columns)


def read_rows(named: NamedProblem, frame: pd.DataFrame) -> Ints:
    """Return labels of shape (rows, variables), with `UNOBSERVED` for NaN and absent columns."""
    rows = np.full((len(frame), len(named.variables)), UNOBSERVED)
    for variable, column in frame.items():
        number, (codes, states) = named.number(variable), pd.factorize(column.array)
        labels = np.full(len(states) + 1, UNOBSERVED)  # The code of NaN is -1.
        for code, state in enumerate(np.asarray(states, object).tolist()):
            try:
                labels[code] = named.labels({variable: state})[number]
            except ValueError as error:
                raise ValueError(f"{_describe_row(frame, codes == code)}: {error}") from None
        rows[:, number] = labels[codes]
    return rows


def check_feasible(frame: pd.DataFrame, scores: Floats) -> None:
    """Raise `InfeasibleError`, which names the first row whose score is `-inf`."""
    if count := np.count_nonzero(is_infeasible := scores == -np.inf):
        first = int(is_infeasible.argmax())
        (cells,) = frame.iloc[first : first + 1].dropna(axis=1).to_dict("records") or [{}]
        others = f"; so is that of {count - 1} more" if count > 1 else ""
        raise InfeasibleError(
            f"{_describe_row(frame, is_infeasible)}: the evidence {cells} is impossible{others}"
        )


def build_probability_frame(
    named: NamedProblem, numbers: Sequence[int], marginals: Floats, index: pd.Index
) -> pd.DataFrame:
    """Return a column `variable_state` for each state of the variables with these `numbers`."""
    columns = [f"{named.variables[v]}_{state}" for v in numbers for state in named.states[v]]
    return pd.DataFrame(marginals, index, columns, copy=False)


def build_state_frame(named: NamedProblem, labels: Ints, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the states of `labels`: first `frame`'s columns, then the other variables."""
    numbers = dict.fromkeys([*map(named.number, frame.columns), *range(len(named.variables))])
    columns = [pd.Series(named.states[v]).array.take(labels[:, v]) for v in numbers]
    states = pd.DataFrame(dict(enumerate(columns)), frame.index)
    states.columns = pd.Index([named.variables[v] for v in numbers], tupleize_cols=False)
    return states


def _describe_row(frame: pd.DataFrame, is_selected: Any) -> str:
    return f"row {frame.index[is_selected].tolist()[0]!r} of data"
