"""`warm: auto`: enough free nodes for the work that may come before a new VM could be ready.

The rate of arrivals is that of the last hour, unless the last minutes differ from it by more than
chance explains. So steady demand gets a steady number, and a surge is followed within minutes.
"""

import math
from statistics import median
from typing import NamedTuple

from poolsweep.model.base import Time
from poolsweep.model.core.arrivals import Arrivals
from poolsweep.model.core.states import NodeState
from poolsweep.model.spec.warm import AutoWarm
from poolsweep.model.timing import Timing
from poolsweep.model.units import plural, show_duration
from poolsweep.planner.state import PlanState

QUIET = 3600
"""After this many seconds with no arrival, no node is kept."""
_SHORT, _LONG = 300, 3600
_LEAST_HISTORY = 600
"""A first arrival says little about a rate, so it is spread over this many seconds."""
_STEP = 60
"""Between arrivals the sum is worked out this often."""
_USUAL_LEAD_TIME = 100
_DEVIATIONS = 1.5
_BATCH = 2


class WarmNodes(NamedTuple):
    wanted: int
    spare: int = 0
    """Kept beyond those if the pool has them anyway, which costs less than starting them."""


def nodes_to_keep(state: PlanState) -> WarmNodes:
    """Call it when all work has been counted into `capacity.in_service`, and nothing else has."""
    setting, timing = state.capacity.warm, state.timing
    arrivals = _note_arrivals(state)
    if isinstance(setting, int):
        return WarmNodes(setting)
    quiet, step = timing.scaled(QUIET), timing.scaled(_STEP)
    if not arrivals.long or state.due(arrivals.last_at + quiet):
        text = f"warm is auto, and keeps no node: no work has arrived in {show_duration(quiet)}."
        state.capacity.arithmetic.append(text)
        return WarmNodes(0)

    as_of = state.now - (state.now - arrivals.last_at) % step
    state.wake(as_of + step)
    rate = arrival_rate(arrivals, as_of, timing)
    lead_time = arrivals.lead_time or timing.scaled(_USUAL_LEAD_TIME)
    expected = round(rate * lead_time, 2)
    margin = round(_DEVIATIONS * math.sqrt(expected), 2)
    wanted, most = (max(rounded(expected + margin), 1) for rounded in (round, math.ceil))
    text = (
        f"warm is auto: work for {rate * 60:,.2f} nodes arrives a minute, so for {expected:,.2f} in"
        f" the {show_duration(lead_time)} that a new VM takes. With {margin:,.2f} for chance, that"
        f" comes to {plural(wanted, 'node')}{', and a spare one is kept' * (most > wanted)}."
    )
    if isinstance(setting, AutoWarm) and most > setting.auto:
        wanted, most = min(wanted, setting.auto), setting.auto
        text += f" The ceiling is {most:,}."
    state.capacity.arithmetic.append(text)
    return WarmNodes(wanted, most - wanted)


def arrival_rate(arrivals: Arrivals, now: Time, timing: Timing) -> float:
    """In a second. The long average, held within two deviations of the short one."""
    faded = _faded(arrivals, now, timing)
    history = max(now - arrivals.first_at, timing.scaled(_LEAST_HISTORY))
    short, long = (
        window * -math.expm1(-history / window) for window in map(timing.scaled, (_SHORT, _LONG))
    )
    # The square root of a count of chance events has a deviation of a half, whatever the count.
    root = math.sqrt(faded.short)
    least, most = max(root - 1, 0) ** 2 / short, (root + 1) ** 2 / short
    return min(max(faded.long / long, least), most)


def _faded(arrivals: Arrivals, now: Time, timing: Timing) -> Arrivals:
    age = max(now - arrivals.last_at, 0)
    if age >= timing.scaled(QUIET):
        return arrivals.replace(first_at=now, short=0.0, long=0.0)
    return arrivals.replace(
        short=arrivals.short * math.exp(-age / timing.scaled(_SHORT)),
        long=arrivals.long * math.exp(-age / timing.scaled(_LONG)),
    )


def _note_arrivals(state: PlanState) -> Arrivals:
    """Also outside the schedule that has `auto`, so that it opens with a history."""
    last, spec, now, timing = state.pool_status.arrivals, state.spec, state.now, state.timing
    settings = spec.warm, *(schedule.warm or 0 for schedule in spec.schedules)
    if all(isinstance(setting, int) for setting in settings):
        new = Arrivals()
    else:
        new = last.replace(demand=state.capacity.in_service, lead_time=_lead_time(state))
        if (count := new.demand - last.demand + _used_up(state)) > 0:
            # A batch that comes at once says little about the next minutes, so it counts as a few.
            usual = arrival_rate(last, now, timing) * timing.sweep_every
            weight, new = min(count, _BATCH * (1 + usual)), _faded(new, now, timing)
            new = new.replace(last_at=now, short=new.short + weight, long=new.long + weight)
    state.remember(arrivals=new)
    return new


def _used_up(state: PlanState) -> int:
    """The nodes whose task has ended since the last sweep, and that are not free again.

    Each hides an arrival from the change in demand, unless a backlog took its place.
    """
    if any(wait.blocked for wait in state.capacity.waits.values()):
        return 0
    swept_at = state.snapshot.pool_status.at
    return sum(
        node.state == NodeState.DONE and node.since > swept_at and node.used and not node.leaving
        for node in state.nodes.values()
    )


def _lead_time(state: PlanState) -> float | None:
    """A need waits for a sweep to order a VM, and the VM for another to give it a row."""
    known, swept_at = state.pool_status.arrivals.lead_time, state.snapshot.pool_status.at
    boots = [
        node.ready_at - node.created_at + 2 * state.timing.sweep_every
        for node in state.nodes.values()
        if node.generation == 1 and node.ready_at and node.ready_at > swept_at and not node.orphan
    ]
    if not boots:
        return known
    return median(boots) if known is None else known + (median(boots) - known) / 4
