"""Read the scopes and tables of a UAI model into flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detens_pgm.formats.tokens import Tokens
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.jit import as_spans, span_kernel


class TableTokens(NamedTuple):
    """The factors of a model, one after another."""

    arities: Ints
    sizes: Floats  # by factor; as floats, an absurd product does not wrap around
    variables: Ints
    entry_tokens: Ints  # by table entry: the index of its token


def read_tables(tokens: Tokens, cardinalities: Sequence[int]) -> TableTokens:
    """Read from the number of factors to the last entry, or raise `ValueError`."""
    factor_count, token_count = tokens.read_integer("the number of factors"), len(tokens)
    capacity = min(factor_count, token_count + 1)  # A larger count fails within the scopes.
    arities, sizes = np.empty(capacity, np.int64), np.empty(capacity)
    variables, entry_tokens = np.empty(token_count, np.int64), np.empty(token_count, np.int64)
    step, tokens.position, edge_count, entry_count = _walk_tables(
        tokens.integers,
        tokens.position,
        np.array(cardinalities, np.int64),
        np.zeros(len(cardinalities), np.int64),
        TableTokens(arities, sizes, variables, entry_tokens),
    )
    if step < capacity:
        raise _explain_scope(tokens, len(cardinalities), f"factor {step}'s scope")
    if (index := step - capacity) < capacity:
        raise _explain_table(tokens, float(sizes[index]), index)
    return TableTokens(arities, sizes, variables[:edge_count], entry_tokens[:entry_count])


def _explain_scope(tokens: Tokens, variable_count: int, name: str) -> ValueError:
    scope = tokens.read_integers(tokens.read_integer(f"the size of {name}"), name)
    if max(scope) >= variable_count:
        return ValueError(
            f"{name} has variable {max(scope)}; they run from 0 to {variable_count - 1}"
        )
    return ValueError(f"{name} has a variable twice")


def _explain_table(tokens: Tokens, expected_size: float, index: int) -> ValueError:
    if (size := tokens.read_integer(f"the size of table {index}")) != expected_size:
        return ValueError(
            f"table {index} declares {size} entries, but its scope has {expected_size:.15g}"
        )
    return ValueError(f"is cut short, at table {index}, of {size} entries")


@span_kernel
def _walk_tables(
    integers: Ints, position: int, cardinalities: Ints, last_uses: Ints, tables: TableTokens
) -> tuple[int, int, int, int]:
    """Fill `tables` up to the first invalid scope or table.

    Returns the number of valid scopes and tables, the position after them, and the lengths of
    `variables` and `entry_tokens`.
    """
    integers, cardinalities, last_uses, tables = as_spans(
        (integers, cardinalities, last_uses, tables)
    )
    factor_count, edge_count, entry_count = len(tables.arities), 0, 0
    for step in range(2 * factor_count):
        count = integers[position] if position < len(integers) else -1
        if not 0 <= count < len(integers) - position:
            return step, position, 0, 0
        if step < factor_count:
            size = 1.0
            for index in range(position + 1, position + 1 + count):
                variable = integers[index]
                if not 0 <= variable < len(cardinalities) or last_uses[variable] > step:
                    return step, position, 0, 0
                last_uses[variable], size = step + 1, size * cardinalities[variable]
                tables.variables[edge_count], edge_count = variable, edge_count + 1
            tables.arities[step], tables.sizes[step] = count, size
        elif count != tables.sizes[step - factor_count]:
            return step, position, 0, 0
        else:
            for index in range(position + 1, position + 1 + count):
                tables.entry_tokens[entry_count], entry_count = index, entry_count + 1
        position += 1 + count
    return 2 * factor_count, position, edge_count, entry_count
