"""A priority queue of items 0 to n - 1 whose keys change: the item with the lowest key wins.

The tree is an array of 2n nodes. Node n + i holds item i, and each node below n holds the winner
of its children, so that node 1 holds the overall winner.
"""

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.jit import subroutine


def create_tournament_tree(item_count: int) -> Ints:
    """Return the tree for items whose keys are all equal."""
    tree, stop = np.arange(-item_count, item_count), item_count
    while stop > 1:
        start = (stop + 1) // 2
        tree[start:stop], stop = tree[2 * start : 2 * stop : 2], start
    return tree


@subroutine
def set_key(tree: Ints, keys: Floats, item: int, key: float) -> None:
    """Change an item's key, in time O(log n)."""
    keys[item], node = key, (len(keys) + item) >> 1
    while node:
        left, right = tree[2 * node], tree[2 * node + 1]
        winner = left if keys[left] <= keys[right] else right
        if winner == tree[node] and winner != item:
            break
        tree[node], node = winner, node >> 1
