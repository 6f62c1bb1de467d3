"""What message passing and search cannot run. Asking loads no kernel."""

from detens_pgm.inference.problem import Problem
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

MAX_MESSAGE_ENTRIES = 2**28
_EDGE_WORK = 24


def get_unsupported_reason(problem: Problem) -> str | None:
    """Return why `problem` can have no reparameterisation, if so."""
    for group in problem.groups:
        if reason := group.get_unsupported_reason():
            return reason
    if (entry_count := count_message_entries(problem)) > MAX_MESSAGE_ENTRIES:
        return f"the messages need {entry_count:,} entries; the limit is {MAX_MESSAGE_ENTRIES:,}"
    return None


def count_message_entries(problem: Problem) -> int:
    """Return the sum, over factors, of their variables' labels, without compiling the graph."""
    return sum([group.message_entry_count for group in problem.groups])


def estimate_set_up_work(problem: Problem) -> float:
    """Return about the steps of one pass that builds arrays by edge, or by entry of a table."""
    return sum([
        _EDGE_WORK * group.scopes.size + 2 * len(group.values) for group in problem.groups
    ])  # fmt: skip


def get_slice_work(problem: Problem) -> int:
    """Return how many steps a kernel may take on `problem` before the deadline is checked."""
    return DEADLINE_CHECK_INTERVAL // max([group.step_cost for group in problem.groups], default=1)
