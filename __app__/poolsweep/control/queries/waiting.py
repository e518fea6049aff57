"""Why a queued task has not started, and which command tells more or helps."""

from collections.abc import Container, Iterable
from itertools import takewhile
from typing import NamedTuple

from poolsweep.control.context import Context
from poolsweep.control.db.paging import Paging
from poolsweep.control.queries.lists import list_events
from poolsweep.control.tasks.queue import row_name, waiting_of
from poolsweep.model import ids
from poolsweep.model.base import Reason, because
from poolsweep.model.core.event import Event
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool_status import BootBreaker, TeamStatus
from poolsweep.model.core.task import Task, Waiting
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.model.units import plural
from poolsweep.planner.snapshot import Plan, Snapshot
from poolsweep.scheduling.eligibility import can_host, why_no_work
from poolsweep.scheduling.order import Usage, why_at_limit
from poolsweep.scheduling.reservation import Host
from poolsweep.store import layout

PLACES_COUNTED = 10_000
_KINDS_COMPARED = 20

_BOOT_FAILURES = ("setup_failed", "provisioning_failed", "boot_timeout")
"""The codes with which the log records a node that never became ready."""
_NEXT_COMMANDS: dict[str, str | None] = {
    "pool_paused": "pool resume {}",
    "no_machine": "agent --pool {}",
    **dict.fromkeys(("queued", "node_coming", "set_occupied", "paced")),
    **dict.fromkeys(("reserved", "reserving", "stopping")),
}
"""By the obstacle's code. One that passes by itself needs none, and the pool explains the rest."""


class Diagnosis(NamedTuple):
    reason: Reason
    next_command: str | None = None
    failed_node: Node | None = None
    """A node that never became ready, if that may be why the task waits."""


def position_of(context: Context, task: Task, stopping: Container[str]) -> int:
    """From 1, in the queue of its team and request class. Counting ends at PLACES_COUNTED."""
    partition, end = layout.pool_partition(task.pool), row_name(task)
    start = end.partition(":")[0] + ":"
    ahead = layout.QUEUE.scan(context.store, partition, start=start, end=end, limit=PLACES_COUNTED)
    return 1 + sum(row.value.run not in stopping for row in ahead)


def diagnose(
    context: Context, task: Task, position: int, snapshot: Snapshot, plan: Plan
) -> Diagnosis:
    reason, breaker = _obstacle(task, position, snapshot, plan), plan.pool_status.boot_breaker
    failed = None if reason.code == "pool_paused" else _failed_node(context, snapshot, breaker)
    if failed is None:
        command = _NEXT_COMMANDS.get(reason.code, "why {}")
        return Diagnosis(reason, command and f"poolsweep {command.format(task.pool)}")
    if reason.code != "nodes_never_ready":  # That reason names the cause already.
        cause = breaker.cause or failed.error
        reason = reason.replace(text=f"{reason.text} The last node never became ready. {cause}")
    return Diagnosis(reason, f"poolsweep why {failed.id[:8]}", failed)


def _obstacle(task: Task, position: int, snapshot: Snapshot, plan: Plan) -> Reason:
    spec, teams = plan.pool.spec, plan.pool_status.teams
    if plan.pool.halted_since(ids.submitted_at(task.id)) or task.run in snapshot.stopped_runs:
        return because("stopping", "It has been stopped with its job or pool, and will not start.")
    wait = plan.waits.get(task.resources)
    if wait and wait.blocked and not wait.task_ids:
        return wait.blocked if spec.managed else _reservation(task, snapshot, plan) or wait.blocked
    if all(waiting.id != task.id for waiting in plan.order):
        own = teams.get(task.team) or TeamStatus()
        running = own.running + sum(waiting.team == task.team for waiting in plan.order)
        if reason := why_at_limit(task.team, spec, {task.team: own.replace(running=running)}):
            return reason
    if wait is None:
        return task.reason
    if reason := _reservation(task, snapshot, plan):
        return reason
    if task.id in wait.task_ids[: max(wait.served, 0)]:
        return because("node_coming", "A node for it is ready or on its way.")
    reason = wait.blocked or because("behind", f"It is behind {plural(position - 1, 'task')}.")
    if wait.lacks_room and len(teams) > 1:
        return because("team_share", f"{reason.text} {_share(task.team, spec, teams)}")
    return reason


def _reservation(task: Task, snapshot: Snapshot, plan: Plan) -> Reason | None:
    """If the room that the task could use is kept for another, or room is kept for it."""
    status, waiting = plan.pool_status, waiting_of(task, 0)
    hosts = [
        Host(node, plan.pool.spec, status.reservations)
        for node in snapshot.nodes
        if not why_no_work(node, plan.pool, status, status.at)
    ]
    before = takewhile(lambda other: other.id != task.id, plan.order)
    ahead = _distinct(before)
    if roomy := [host for host in hosts if host.can_start(waiting)]:
        heads = [
            host.kept_for((other for other in ahead if not host.can_start(other)), waiting)
            for host in roomy
        ]
        if not all(heads) or (head := heads[0]) is None:
            return None
        return because(
            "reserved",
            f"The room on node {roomy[0].node.id[:8]} is reserved for task {head.id[:8]}, which is"
            f" ahead of it, has priority {head.priority} and needs {head.resources}.",
        )
    if ahead or task.id in status.reservations.gathered:
        return None
    if task.resources.nodes > 1 and (reason := _gathering(waiting, hosts, plan)):
        return reason
    behind = _distinct(plan.order[1:])
    keeping = sum(
        any(host.can_start(other) and host.kept_for([waiting], other) for other in behind)
        for host in hosts
    )
    if not keeping:
        return None
    text = f"It is next. The free room on {plural(keeping, 'node')} is reserved for it"
    return because("reserving", f"{text} until there is enough for {task.resources}.")


def _gathering(task: Waiting, hosts: Iterable[Host], plan: Plan) -> Reason | None:
    """If whole nodes are kept for it, while the pool has no room for the rest."""
    wait, spec = plan.waits.get(task.resources), plan.pool.spec
    if not (wait and wait.blocked) or wait.served > 0 or (spec.managed and not wait.lacks_room):
        return None
    free = (h for h in hosts if not h.node.work and can_host(task.resources, h.node, spec))
    kept, needed = (
        sum(host.kept_for([task], task) is not None for host in free),
        task.resources.nodes,
    )
    text = f"It is next. Of the {needed} nodes that it needs, the pool keeps {kept} free for it."
    if not kept:
        return None
    return because("reserving", f"{text} {wait.blocked.text}" if spec.managed else text)


def _distinct(tasks: Iterable[Waiting]) -> list[Waiting]:
    """The first of each kind, and no more kinds than a request has time for."""
    kinds: dict[object, Waiting] = {}
    for task in tasks:
        kinds.setdefault((task.resources, task.priority, task.team), task)
    return list(kinds.values())[:_KINDS_COMPARED]


def _share(team: str, spec: PoolSpec, teams: Usage) -> str:
    rivals = {team, *(n for n in teams if teams[n].queued and not why_at_limit(n, spec, teams))}
    part = spec.team(team).share / sum(spec.team(name).share for name in rivals)
    has, busy = teams[team].slots if team in teams else 0, sum(t.slots for t in teams.values())
    text = f"The team {team} has {has:,} of {plural(busy, 'busy slot')}."
    return f"{text} Its share among the teams that wait is {part:.0%}."


def _failed_node(context: Context, snapshot: Snapshot, breaker: BootBreaker) -> Node | None:
    """The last node that never became ready, unless a later one did or the template changed."""
    pool = snapshot.pool
    if not pool.spec.managed:
        unready = (node for node in snapshot.nodes if node.ready_at is None)
        return next((node for node in unready if node.error), None)
    if not breaker.failures:
        return None

    def is_failure(event: Event) -> bool:
        return event.kind == "node" and event.reason.code in _BOOT_FAILURES

    events, _ = list_events(context, [pool.name], None, is_failure, Paging(1))
    if not events:
        return None
    node_id = events[0].event.subject
    gone = layout.GONE.get(context.store, layout.pool_partition(pool.name), node_id)
    return gone.value if gone else next((n for n in snapshot.nodes if n.id == node_id), None)
