"""Branch and bound for a smallest set of parts that meets every edge."""

import numpy as np
from numpy.typing import NDArray

from detens_pgm.jit import inline_kernel, kernel

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]

FREE, TAKEN, KEPT = 0, 1, 2  # a part is undecided, in the hitting set, or out of it
SLACK = 1e-7  # more than rounding can add to a bound


@inline_kernel
def _propagate(members: Ints, live: int, state: Ints, share: Floats) -> int:
    """Take the last free part of each edge, and move unmet edges to the front.

    Returns how many are unmet, or -1 if one cannot be met. Their `share` becomes a weight that
    is larger the fewer free parts they have.
    """
    again = True
    while again:
        again = False
        edge = 0
        while edge < live:
            free, seen = 0, 0
            for slot in range(members.shape[1]):
                status = state[members[edge, slot]]
                seen |= status
                free += status == FREE
            if not seen & TAKEN:
                if free > 1:
                    share[edge] = 4.0 if free == 2 else 1.0
                    edge += 1
                    continue
                if free == 0:
                    return -1
                for slot in range(members.shape[1]):
                    if state[members[edge, slot]] == FREE:
                        state[members[edge, slot]] = TAKEN
                again = True
            live -= 1
            for slot in range(members.shape[1]):
                members[edge, slot], members[live, slot] = members[live, slot], members[edge, slot]
    return live


@inline_kernel
def _packing(
    members: Ints, live: int, state: Ints, share: Floats, load: Floats, room: Floats
) -> float:
    """Bound the parts still needed by a fractional packing of the unmet edges.

    Leaves each free part's weighted degree in `load`, and its unused capacity in `room`.
    """
    for part in range(len(state)):
        load[part] = 0.0 if state[part] == FREE else -np.inf
        room[part] = 1.0 if state[part] == FREE else np.inf
    for edge in range(live):
        for slot in range(members.shape[1]):
            load[members[edge, slot]] += share[edge]
    total = 0.0
    for edge in range(live):
        most = 0.0
        for slot in range(members.shape[1]):
            most = max(most, load[members[edge, slot]])
        amount = share[edge] / most
        total += amount
        for slot in range(members.shape[1]):
            room[members[edge, slot]] -= amount
    for edge in range(live):
        amount = 1.0
        for slot in range(members.shape[1]):
            amount = min(amount, room[members[edge, slot]])
        total += amount
        for slot in range(members.shape[1]):
            room[members[edge, slot]] -= amount
    return total


@kernel
def branch(
    members: Ints,
    states: Ints,
    lives: Ints,
    best: Ints,
    scratch: Floats,
    numbers: Longs,
    bits: Longs,
    starts: Longs,
    needs: NDArray[np.int8],
    cells: Longs,
    depth: int,
    size: int,
    work: int,
) -> tuple[int, int, int]:
    """Look for hitting sets smaller than `size`, until `work` is spent or one is found.

    `states[:depth]` and `lives[:depth]` are the stack of open nodes: each part's status, and how
    many leading rows of `members` may be unmet. `numbers` to `needs` are a `Clusters`, and
    `cells` has room for a number a cluster. A set found goes to `best`. Returns the new
    depth (0 once the search is complete), size and work left, with which to go on.
    """
    load, room, share = scratch[0], scratch[1], scratch[2]
    parts = states.shape[1]
    while depth > 0 and work > 0:
        depth -= 1
        state = states[depth]
        work -= int(lives[depth]) + parts
        live = _propagate(members, int(lives[depth]), state, share)
        taken = needed = 0
        for cluster in range(len(starts)):
            cells[cluster] = starts[cluster]
        for part in range(parts):
            taken += state[part] == TAKEN
            cells[numbers[part]] += bits[part] * (state[part] != TAKEN)
        for cluster in range(len(starts)):
            needed += int(needs[cells[cluster]])
        if live < 0 or taken + needed >= size:
            continue
        if live == 0:
            for part in range(parts):
                best[part] = state[part]
            return depth, taken, work
        spare = size - 1 - taken - _packing(members, live, state, share, load, room) + SLACK
        if spare < 0:
            continue
        chosen, fixed = parts - 1, False
        for part in range(parts):
            if state[part] != FREE or load[part] == 0:
                continue
            cell = cells[numbers[part]]
            wasted = taken + needed + 1 == size and needs[cell - bits[part]] == needs[cell]
            if wasted or room[part] > spare:
                state[part], fixed = KEPT, True  # taking it would pass a bound
            elif load[part] > load[chosen]:
                chosen = part
        lives[depth] = live
        depth += 1
        if not fixed:
            for part in range(parts):
                states[depth, part] = state[part]
            state[chosen], states[depth, chosen], lives[depth] = KEPT, TAKEN, live
            depth += 1
    return depth, size, work
