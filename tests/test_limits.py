from detens_pgm.covering.budget import Budget
from detens_pgm.limits import CLOCK, Deadline


def test_compiling_uses_up_no_time_limit(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr("detens_pgm.limits.perf_counter", lambda: seconds[0])
    monkeypatch.setattr(CLOCK, "_paused_seconds", 0.0)
    deadline, budget = Deadline(1), Budget.of_seconds(1)
    with CLOCK.pause():
        seconds[0] += 10
        with CLOCK.pause():
            seconds[0] += 20
    assert deadline.remaining_seconds == budget.seconds == 1
    seconds[0] += 2
    assert deadline.is_expired
    assert budget.spent
