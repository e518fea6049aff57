"""What a sweep leaves behind, so that claims and dashboards need no scan."""

from collections import Counter

from poolsweep.model.base import Reason, Time, because
from poolsweep.model.core.event import Alarm
from poolsweep.model.core.node import FENCED
from poolsweep.model.core.set_aside import set_aside_as
from poolsweep.model.units import plural
from poolsweep.planner.state import PlanState
from poolsweep.scheduling.spread import spread

_DECISIONS_KEPT = 20


def report_unreadable_rows(state: PlanState) -> None:
    if rows := state.snapshot.unreadable_rows:
        text = f"{plural(len(rows), 'row')} cannot be read, so their VMs or tasks are left alone."
        state.alarm("unreadable_row", f"{text} {rows[0]}")


def summarise(state: PlanState) -> None:
    capacity, queue, groups = state.capacity, state.snapshot.queue, state.groups()
    states, slots = Counter([node.state for node in state.nodes.values()]), state.spec.slots
    # Every node with an empty slot asks for work, so all of them share the rate of idle polls.
    idle = [n for n in state.nodes.values() if len(n.work) < slots and n.state not in FENCED]
    # Waits are levels, but an action stays on show until the next one.
    waits = [decision for decision in state.decisions if decision.action == "wait"]
    actions = [decision for decision in state.decisions if decision.action != "wait"]
    actions += [decision for decision in state.pool_status.decisions if decision.action != "wait"]
    if _needs_follow_up(state, is_waiting=bool(waits)):
        state.wake(state.now)
    state.remember(
        at=state.now,
        next_at=state.next_at,
        closed=state.closed,
        closed_sets=tuple(group.name for group, _ in groups if not group.takes_work),
        idle=len(idle),
        spread=spread(state.nodes.values(), state.order, state.spec, state.now),
        stopped_runs=state.snapshot.stopped_runs,
        skips=dict(state.snapshot.skips),
        reason=state.headline or _describe(state),
        nodes=dict(states),
        set_aside=dict(Counter(filter(None, map(set_aside_as, idle)))),
        ordered=sum(max(group.expected - len(nodes), 0) for group, nodes in groups),
        wanted=capacity.in_service,
        queued=sum(map(len, queue.values())),
        more_queued=state.snapshot.more_queued,
        oldest_queued_at=min(
            (task.since for tasks in queue.values() for task in tasks), default=None
        ),
        outdated=capacity.outdated,
        hourly_cost=state.ledger.hourly.total,
        spent=state.ledger.spent(state.spec.budget.per if state.spec.budget else "month"),
        decisions=tuple([*waits, *actions][:_DECISIONS_KEPT]),
        alarms=raised(state.pool_status.alarms, state.alarms, state.now),
    )


def raised(
    before: tuple[Alarm, ...], standing: dict[tuple[str, str], str], now: Time
) -> tuple[Alarm, ...]:
    """The alarms that stand now. One that stood before keeps its time."""
    times = {(alarm.code, alarm.subject): alarm.raised_at for alarm in before}
    return tuple(
        Alarm(code=code, subject=subject, message=text, raised_at=times.get((code, subject), now))
        for (code, subject), text in standing.items()
    )


def _needs_follow_up(state: PlanState, *, is_waiting: bool) -> bool:
    """Whether the next sweep may decide something merely because of what this one does."""
    snapshot = state.snapshot
    sizes = state.pool_status.unavailable_sizes != snapshot.pool_status.unavailable_sizes
    if state.rejected or sizes or snapshot.misfiled:
        return True
    if snapshot.expects_faults or is_waiting or state.spec.budget or state.capacity.outdated:
        return bool(state.changes or state.calls)
    if any(decision.action == "create" for decision in state.decisions):
        return True  # The new VMs need rows.
    # Every rule has seen the nodes that came or went, and fenced ones wait for their operation.
    fenced = {item.subject for item in state.decisions if item.action in ("reimage", "delete")}
    return any(
        change.interventions or not (change.before is None or change.forgotten or name in fenced)
        for name, change in state.changes.items()
    )


def _describe(state: PlanState) -> Reason:
    if not state.spec.managed:
        return because("unmanaged", f"{plural(len(state.nodes), 'machine')} joined.")
    capacity = state.capacity
    if not (capacity.in_service or state.nodes):
        return because("idle", "Nothing is waiting, and no VM is running.")
    working = len(capacity.working)
    wanted = plural(capacity.in_service, "node")
    text = f"It wants {wanted} of at most {capacity.max}, {working} at work."
    return because("sized", text)
