"""One pool's sweep: observe, plan, commit, act."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from poolsweep.control.context import Context
from poolsweep.control.db.transaction import Guard, Transaction, delete_rows
from poolsweep.control.jobs.reconcile import reconcile_jobs
from poolsweep.control.sweep import observe
from poolsweep.control.sweep.act import act
from poolsweep.control.sweep.commit import SWEEP, Committer, LockLost, commit
from poolsweep.control.sweep.load import read_heartbeats, read_rows, snapshot_of
from poolsweep.control.sweep.observe import CloudSession
from poolsweep.control.sweep.unreadable import (
    apply_deferred_updates,
    excuse_silence,
    excuses_before,
    split_excuses,
)
from poolsweep.control.tasks.heads import halted_ids
from poolsweep.control.tasks.outcomes import index_history
from poolsweep.control.tasks.pauses import paused_ids
from poolsweep.control.tasks.queue_timeout import expire_tasks
from poolsweep.control.tasks.refile import refile_tasks
from poolsweep.control.tasks.stop import stop_tasks
from poolsweep.control.wakeups import wake
from poolsweep.model.base import Reason, Time
from poolsweep.model.cloud import SetInfo
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.model.core.states import TaskState
from poolsweep.model.core.task import Verdict
from poolsweep.planner import plan as planner
from poolsweep.planner.nodes.liveness import none_is_late
from poolsweep.planner.snapshot import Plan, Snapshot
from poolsweep.scheduling.jobs import halted
from poolsweep.scheduling.wakeups import idle_nodes_must_poll
from poolsweep.store import layout
from poolsweep.store.port import PAGE_ROWS

_NOW_AND_THEN = 60

Rider = Callable[[str, PoolStatus], Transaction | None]
"""Gives a background job's writes for a pool, which then share the batch of the pool's sweep."""


def sweep_pool(
    session: CloudSession,
    name: str,
    orphaned_sets: Sequence[SetInfo],
    *,
    probe: Callable[[], bool],
    rider: Rider | None = None,
) -> PoolStatus | None:
    """Returns the pool's status, or None if there is no such pool any more."""
    context = session.context
    started = context.clock()
    rows = read_rows(context, name)
    last = rows.pool_status.value
    if rows.pool is None:
        return None
    pool = rows.pool.value
    if (
        pool.removed
        and not (orphaned_sets or rows.sets)
        and started < last.at + context.timing.scaled(_NOW_AND_THEN)
    ):
        return None
    if started < last.locked_until:
        return last.replace(next_at=last.locked_until)

    snapshot, plan = _plan(session, snapshot_of(context, pool, rows, orphaned_sets), probe)
    if plan.pool_status.at > started + context.timing.lock_ttl / 2:
        raise TimeoutError("Reading the pool took too long to act on. The next sweep tries again.")
    # Before the commit, or a crash could leave these nodes blamed for this silence.
    excuse_silence(context, name, snapshot.unreadable_nodes)
    riding = rider(name, plan.pool_status) if rider and not plan.pool.removed else None
    try:
        committer, to_send = commit(context, rows, snapshot, plan, riding)
        if plan.calls:
            # A call names only nodes that this plan has fenced.
            ids = {name: change.after.instance_id for name, change in plan.nodes.items()}
            act(session, committer, to_send, ids)
    except LockLost:
        return last.replace(next_at=started)
    if idle_nodes_must_poll(snapshot.nodes, plan.pool, last, plan.pool_status, context.timing):
        wake(context, name, ["idle"])
    apply_deferred_updates(context, name, rows.deferred_updates)
    expire_tasks(context, plan.pool, plan.pool_status, rows.timeouts)
    _clean_up(context, snapshot, plan, committer)
    refile_tasks(context, plan.pool, snapshot.misfiled)
    return None if plan.pool.removed else committer.pool_status


def _plan(
    session: CloudSession, snapshot: Snapshot, probe: Callable[[], bool]
) -> tuple[Snapshot, Plan]:
    context = session.context
    progress = observe.poll_operations(session, snapshot)
    views = observe.look(session, snapshot, observe.sets_due(session, snapshot, progress))
    heartbeats: dict[str, Time] | None = None
    excuses: dict[str, Time] = {}
    if _heartbeats_due(context, snapshot):
        heartbeats, excuses = split_excuses(read_heartbeats(context, snapshot.pool.name))
    # A probe is a billed call, so it is made only where there is a silence to explain.
    heard = max(heartbeats.values(), default=0) > snapshot.pool_status.at if heartbeats else False
    snapshot = replace(
        snapshot,
        reachable=heard
        or none_is_late(snapshot.nodes, heartbeats or {}, context.clock())
        or probe(),
        progress=progress,
        views=views,
        heartbeats=heartbeats,
        excuses=excuses,
        writes_resume_at=session.rate_limiter.resumes_at("write"),
    )
    plan = planner.plan(snapshot, context.clock())
    if plan.look_at:
        views |= observe.look(session, snapshot, plan.look_at)
        snapshot = replace(snapshot, views=views, may_look=False)
        plan = planner.plan(snapshot, context.clock())
    return snapshot, plan


def _heartbeats_due(context: Context, snapshot: Snapshot) -> bool:
    if not snapshot.expects_faults:
        return any(node.missing_from_listings for node in snapshot.nodes)
    if len(snapshot.nodes) <= PAGE_ROWS:
        return bool(snapshot.nodes)
    every = min(context.timing.scaled(_NOW_AND_THEN), snapshot.pool.spec.timeouts.heartbeat / 5)
    return context.clock() >= snapshot.pool_status.heard_at + every


def _end_unwanted(context: Context, snapshot: Snapshot, plan: Plan, guard: Guard | None) -> None:
    """Ends a sweep's share of the queued tasks that may never start."""
    pool = plan.pool

    def end(task_ids: Iterable[str], state: TaskState, reason: Reason, guard: Guard | None) -> None:
        verdict = Verdict(state=state, reason=reason)
        stop_tasks(context, pool.name, task_ids, verdict, SWEEP, if_queued=True, guard=guard)

    if snapshot.has_halted:
        end(halted_ids(context, pool), TaskState.STOPPED, halted(pool), None)
    if pool.closing:
        end(paused_ids(context, pool.name), TaskState.STOPPED, pool.reason, guard)
    if pool.closing and plan.rejected:
        # The snapshot has only the head of the queue.
        rows = layout.QUEUE.scan(context.store, layout.pool_partition(pool.name))
        end((row.value.id for row in rows), TaskState.STOPPED, pool.reason, guard)
        return
    for resources, reason in plan.rejected.items():
        end((waiting.id for waiting in snapshot.queue[resources]), TaskState.FAILED, reason, guard)


def _clean_up(context: Context, snapshot: Snapshot, plan: Plan, committer: Committer) -> None:
    """What follows from the plan, but is safe to do without the pool's lock."""
    pool, guard = plan.pool, committer.pool_guard
    _end_unwanted(context, snapshot, plan, guard)
    reconcile_jobs(context, pool.name, pool.reason if pool.closing else None, guard)
    index_history(context, pool)

    for feature in context.features:
        feature.after_sweep(context, snapshot)
    if snapshot.heartbeats is not None:
        _delete_old_heartbeats(context, snapshot, plan, committer.dropped)


def _delete_old_heartbeats(
    context: Context, snapshot: Snapshot, plan: Plan, dropped: set[str]
) -> None:
    pool = plan.pool
    forgotten = {name for name, change in plan.nodes.items() if change.forgotten} - dropped
    kept = ({node.id for node in snapshot.nodes} - forgotten) | snapshot.unreadable_nodes
    # A machine that joined during this sweep has a recent heartbeat and no row yet.
    long_ago = plan.pool_status.at - pool.spec.timeouts.heartbeat
    beats = (snapshot.heartbeats or {}).items()
    unowned = [
        name for name, at in beats if name in forgotten or (name not in kept and at < long_ago)
    ]
    stale = [*unowned, *excuses_before(snapshot.excuses, long_ago)]
    delete_rows(context, layout.heartbeat_partition(pool.name), stale)
