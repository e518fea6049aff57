"""`plan` and `why`: the sweep's own planner, run on the live rows with no writes."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from poolsweep.control.context import Context
from poolsweep.control.db.lookup import find_node, find_task, live_pools, pool_names, read_pool
from poolsweep.control.db.paging import Paging
from poolsweep.control.dependencies.explain import explain_dependencies
from poolsweep.control.fleet.pools import Proposal, propose, same_settings
from poolsweep.control.jobs.commands import find_job
from poolsweep.control.jobs.runs import read_run
from poolsweep.control.queries.jobs import why_job
from poolsweep.control.queries.lists import Logged, list_events, logged
from poolsweep.control.queries.status import last_tick
from poolsweep.control.queries.views import decision_view, event_view, explained, pool_view
from poolsweep.control.queries.waiting import PLACES_COUNTED, Diagnosis, diagnose, position_of
from poolsweep.control.sweep.load import PoolRows, read_rows, snapshot_of
from poolsweep.model.core.event import Entry, Event
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.states import NodeState, TaskState
from poolsweep.model.core.task import Task
from poolsweep.model.core.token import Token
from poolsweep.model.errors import Invalid, NotFound
from poolsweep.model.wire import responses
from poolsweep.model.wire.requests import PlanRequest
from poolsweep.planner import plan as planner
from poolsweep.planner.forecast import outlook
from poolsweep.planner.snapshot import Snapshot
from poolsweep.scheduling.eligibility import why_no_work
from poolsweep.scheduling.retry_on import why_paused
from poolsweep.store import layout

_HISTORY = 100
_SHOWN_ID = 8
"""How many characters of an id the command line shows."""
_SCRIPT_LINES = 10
_POOL_EVENTS = ("pool", "scaleset", "alarm")


def plan_fleet(context: Context, caller: Token, request: PlanRequest) -> responses.Planned:
    if request.fleet:
        proposals = propose(context, caller, request.fleet, prune=request.prune)
    else:
        proposals = [same_settings(pool) for pool, _ in live_pools(context, caller)]
    return responses.Planned(pools=[_pool_plan(context, proposal) for proposal in proposals])


def why(context: Context, caller: Token, text: str) -> responses.Why:
    """`text` is a pool's or a job's name, a run's id, or the start of a task's or a node's id."""
    if text in pool_names(context, caller) and (pool := read_pool(context, text)[0]):
        return _why_pool(context, pool.value)
    # A job may be called `a`, with which many ids start. Longer text matches no id by chance.
    lookups = (_why_job, _why_id) if len(text) < _SHOWN_ID else (_why_id, _why_job)
    for lookup in lookups:
        if answer := lookup(context, caller, text):
            return answer
    raise NotFound(f"There is no task, job, node or pool {text[:64]!r}.")


def _why_job(context: Context, caller: Token, text: str) -> responses.Why | None:
    try:
        job = find_job(context, caller, text)
    except NotFound:
        return None
    return why_job(context, caller, job, partial(_why_task, context, caller))


def _why_id(context: Context, caller: Token, text: str) -> responses.Why | None:
    task = node = None
    with suppress(NotFound):
        task = find_task(context, caller, text).value
    with suppress(NotFound):
        node = find_node(context, caller, text)
    if task and node:
        raise Invalid(f"Both a task and a node start with {text!r}.", field="id", code="ambiguous")
    if task:
        return _why_task(context, caller, task)
    return _why_node(context, node[0], node[1].value) if node else None


def _snapshot(context: Context, pool: Pool, rows: PoolRows | None = None) -> Snapshot:
    snapshot = snapshot_of(context, pool, rows or read_rows(context, pool.name))
    return replace(snapshot, writes_resume_at=last_tick(context).retry_at.get("write", 0))


def _pool_plan(context: Context, proposal: Proposal) -> responses.PoolPlan:
    snapshot = _snapshot(context, proposal.pool)
    decisions, hourly_cost = outlook(snapshot, context.clock())
    return responses.PoolPlan(
        **dict(proposal.change),
        decisions=[decision_view(decision) for decision in decisions],
        hourly_cost_before=snapshot.ledger.hourly.total,
        hourly_cost_after=hourly_cost,
    )


def _why_pool(context: Context, pool: Pool) -> responses.Why:
    snapshot = _snapshot(context, pool)
    plan = planner.preview(snapshot, context.clock())
    view = pool_view(pool, plan.pool_status, last_tick(context).alarms)
    history, _ = list_events(
        context, [pool.name], None, lambda event: event.kind in _POOL_EVENTS, Paging(20)
    )
    return responses.Why(
        kind="pool",
        id=pool.name,
        pool=pool.name,
        state=pool.state,
        reason=view.reason,
        reason_code=view.reason_code,
        details=[*plan.arithmetic, *(alarm.message for alarm in snapshot.pool_status.alarms)],
        history=[event_view(item) for item in reversed(history)],
    )


def _why_task(context: Context, caller: Token, task: Task) -> responses.Why:
    diagnosis, position, details = Diagnosis(task.reason), None, []
    if task.origin:
        details.append(f"It is for {task.origin.label}. {task.origin.url or ''}".strip())
    if task.blocked and (run := read_run(context, task.pool, task.run or "")):
        found = explain_dependencies(context, caller, run.value)
        diagnosis = Diagnosis(found.reason, found.next_command)
        details += found.details
    elif task.state == TaskState.QUEUED and (paused := why_paused(task, context.clock())):
        diagnosis = Diagnosis(paused, f"poolsweep logs {task.id[:8]}")
    elif task.state == TaskState.QUEUED and (pool := (rows := read_rows(context, task.pool)).pool):
        position = position_of(context, task, rows.stopping)
        snapshot = _snapshot(context, pool.value, rows)
        plan = planner.preview(snapshot, context.clock())
        diagnosis = diagnose(context, task, position, snapshot, plan)
        place = f"number {position:,}"
        if position > PLACES_COUNTED:
            place, position = f"behind {PLACES_COUNTED:,} or more", None
        whose = f"the team {task.team}'s " if pool.value.spec.teams else ""
        details.append(f"It is {place} in the queue of {whose}tasks that need {task.resources}.")
    details += [
        f"Rank {number} is on node {rank.node_id}, at {rank.address}."
        + (f" {rank.reason.text}" if rank.reason else "")
        for number, rank in enumerate(task.ranks)
    ]
    failed = diagnosis.failed_node
    history = [
        Logged(
            f"{task.id}.{place}",
            task.pool,
            Entry(at=step.at, actor=step.actor, events=()),
            Event(kind="task", what=step.state, subject=task.id, reason=step.reason),
        )
        for place, step in enumerate(task.steps)
    ]
    return responses.Why(
        **explained(diagnosis.reason),
        kind="task",
        id=task.id,
        pool=task.pool,
        state=task.state,
        position=position,
        details=details,
        script_output=_last_lines(failed.script_output) if failed else None,
        next_command=diagnosis.next_command,
        history=[event_view(item) for item in history],
    )


def _last_lines(text: str | None) -> str | None:
    return "\n".join((text or "").rstrip().splitlines()[-_SCRIPT_LINES:]) or None


def _why_node(context: Context, pool_name: str, node: Node) -> responses.Why:
    details = [text for text in (node.error, node.script_output) if text]
    pool, pool_status = read_pool(context, pool_name)
    if pool and node.deleted_at is None and node.state != NodeState.HALT:
        refusal = why_no_work(node, pool.value, pool_status, context.clock())
        details.insert(0, f"It takes no task. {refusal.text}" if refusal else "It can take a task.")
        details[1:1] = [line for each in context.features for line in each.explain_node(node)]
    partition = layout.pool_partition(pool_name)
    rows = layout.HISTORY.scan(context.store, partition, f"{node.id}:", limit=_HISTORY)
    history = [
        item
        for row in reversed(list(rows))
        for item in logged(row.key.rpartition(":")[2], pool_name, row.value)
    ]
    return responses.Why(
        **explained(node.reason),
        kind="node",
        id=node.id,
        pool=pool_name,
        state="deleted" if node.deleted_at is not None else node.state,
        details=details,
        history=[event_view(item) for item in history],
    )
