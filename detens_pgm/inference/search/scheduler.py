"""Share a run's work among components, by their recent progress.

Work is counted in steps, never in seconds, so the schedule is the same on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from detens_pgm.inference.slices import Component
from detens_pgm.inference.solution import Run, compute_pruning_threshold

_ROUND_FRACTION, _MIN_ROUND_WORK = 0.2, 2**16  # Rounds grow, so "recent" does too.
_PROGRESS_DECAY = 0.6  # for each turn
_FULL_GAP_FRACTION = 0.5  # Closing this much of the gap counts as much as a better assignment.
_MIN_STALLED_SHARE = 0.15


@dataclass(eq=False)
class Member:
    """A component, with the terms on which it gets turns."""

    create_component: Callable[[], Component | None]
    share: float  # of the work, relative to the others', while it makes no progress
    get_bonus: Callable[[], float] = float  # what the problem's structure adds to `share`
    is_primal: bool = False  # It finds assignments only, so its share falls while none improves.
    turn_work: float = 0  # If set, it saves up for turns of this size, which then grows.
    turn_growth: float = 1
    credit: float = 0  # the work that it has earned and not used
    progress: float = 0
    component: Component | None = None


def run_members(members: list[Member], run: Run) -> None:
    """Give turns until the run finishes; one of the members must be complete."""
    improvement_work, score = run.work, run.score
    while not run.finished:
        if run.score > score or score == -math.inf:
            improvement_work, score = run.work, run.score
        primal_scale = max(math.sqrt((1 + improvement_work) / (1 + run.work)), _MIN_STALLED_SHARE)
        weights = [
            member.share * (primal_scale if member.is_primal else 1)
            + member.get_bonus()
            + member.progress
            for member in members
        ]
        work = (_MIN_ROUND_WORK + _ROUND_FRACTION * run.work) / sum(weights)
        for member, weight in zip(members.copy(), weights, strict=True):
            member.credit += weight * work
            if member.credit > member.turn_work and not run.finished:
                _take_turn(member, run)
                if member.component is None or getattr(member.component, "is_exhausted", False):
                    members.remove(member)


def _take_turn(member: Member, run: Run) -> None:
    start, score, bound = run.work, run.score, run.bound
    member.component = member.component or member.create_component()
    if member.component is not None:
        member.component.advance(member.turn_work or member.credit)
    member.credit -= run.work - start
    member.turn_work *= member.turn_growth
    progress = float(run.score > compute_pruning_threshold(score))
    if bound > run.bound and math.isfinite(bound - run.score):
        progress += min((bound - run.bound) / (bound - run.score) / _FULL_GAP_FRACTION, 1)
    member.progress = _PROGRESS_DECAY * member.progress + (1 - _PROGRESS_DECAY) * progress
