"""One poll is the heartbeat, fetches commands and claims work."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from poolsweep.control.agents.claim import claim
from poolsweep.control.agents.dispatch import work_for
from poolsweep.control.agents.session import Session
from poolsweep.control.context import Context
from poolsweep.control.db.transaction import retrying_counted
from poolsweep.control.wakeups import watch_for
from poolsweep.model.base import because
from poolsweep.model.core.node import FENCED, STARTING, Heartbeat
from poolsweep.model.core.states import NodeState, TaskState
from poolsweep.model.core.task import Task
from poolsweep.model.timing import scattered
from poolsweep.model.wire.agent import Poll, Polled
from poolsweep.planner.nodes.faults import with_fault
from poolsweep.planner.nodes.maintenance import with_maintenance
from poolsweep.scheduling.commands import commands_for
from poolsweep.scheduling.eligibility import why_no_work
from poolsweep.scheduling.wakeups import audience_of
from poolsweep.store import layout

_WAITING_POLL = 2
_FENCED_POLL = 10


class _Answer(NamedTuple):
    poll_after: float
    claimed: Sequence[Task] = ()
    may_watch: bool = False
    """Polling again would find nothing until something is written."""
    keep_watching: bool = False


def poll(context: Context, token: str, body: Poll) -> Polled:
    session, answer = retrying_counted(context, partial(_poll, context, token, body))
    node = session.node
    known = {(ref.task_id, ref.attempt) for ref in body.attempts}
    unsent = [
        assignment
        for assignment in node.work
        if assignment.phase == TaskState.SETTING_UP
        and not {(assignment.task_id, assignment.attempt), (assignment.task_id, None)} & known
    ]
    watch = None
    if answer.may_watch and (audience := audience_of(node)):
        watch = watch_for(context, session.pool, audience, node.heartbeat_every)
    reply = Polled(
        state=node.state,
        poll_after=answer.poll_after,
        watch=watch,
        keep_watching=answer.keep_watching,
        commands=commands_for(node, body.attempts, body.execs),
        work=work_for(context, session.pool, node, unsent, answer.claimed),
    )
    for feature in context.features:
        reply = feature.add_to_reply(reply, node)
    return reply


def _poll(context: Context, token: str, body: Poll, tries: int) -> tuple[Session, _Answer]:
    session = Session(context, token, body.machine_id, body.seq)
    if session.is_latest and session.node.state not in FENCED:
        _record_report(session, body)
    answer = _find_work(session, body, tries)
    if not session.commit():
        note_heartbeat(session)
    return session, answer


def note_heartbeat(session: Session) -> None:
    beat = layout.HEARTBEATS.upsert(session.node.id, Heartbeat(at=session.now))
    session.context.store.apply(layout.heartbeat_partition(session.pool), [beat], "heartbeat")


def _record_report(session: Session, body: Poll) -> None:
    if body.evicting:
        session.note_eviction()
    if body.evicting or not body.can_watch:
        _record_heartbeat_every(session, 0)
    if body.maintenance:
        session.node = with_maintenance(session.node, session.now)
    if body.used and not session.node.used:
        reason = because("used", "A task has ended on its disk.")
        session.node = session.node.replace(used=True).settled(reason, session.now)
    if body.ready:
        session.node = with_fault(session.node, body.fault and body.fault[:500], session.now)
        if body.host and body.host != session.node.address:
            session.node = session.node.replace(address=body.host)
        if (body.capabilities, body.gpus) != (session.node.capabilities, session.node.gpus):
            session.node = session.node.replace(capabilities=body.capabilities, gpus=body.gpus)
        session.become_ready()
    for feature in session.context.features:
        session.node = feature.on_poll(session.node, body, session.now)
    if "attempts" not in body.model_fields_set:
        return
    node = session.node
    known = [node.assignment(ref.task_id, ref.attempt) for ref in body.attempts]
    for assignment in (item for item in node.work if item not in known):
        if assignment.phase != TaskState.SETTING_UP:
            reason = because("attempt_lost", "The node's agent no longer knows the attempt.")
            # One that was told to stop may never have reached the agent, and is then no loss.
            stopping = assignment.phase == TaskState.STOPPING
            session.end_attempt(assignment, "return" if stopping else "lose", reason)
        elif body.evicting or body.maintenance or (body.used and not node.reuse):
            reason = because("not_started", "Its node could no longer start it.")
            session.end_attempt(assignment, "return", reason)


def _find_work(session: Session, body: Poll, tries: int) -> _Answer:
    """What the node claims, and how long it waits before it polls again."""
    node, timing = session.node, session.context.timing
    if node.state in STARTING or (node.state == NodeState.REIMAGING and node.reregistered):
        return _Answer(max(timing.scaled(_WAITING_POLL), 0.25))
    if node.state in FENCED:
        return _Answer(max(timing.scaled(_FENCED_POLL), 0.5))
    if body.unchanged and body.unchanged == audience_of(node) and not session.transaction.writes:
        return _Answer(node.heartbeat_every, keep_watching=True)
    if node.work and len(node.work) >= node.slots:
        return _Answer(node.poll_every, may_watch=True)

    pool, pool_status = session.settings
    if pool is None:
        return _Answer(timing.scaled(_FENCED_POLL))
    # An attempt that the row does not know is being stopped, and must end before another starts.
    clear = all(node.assignment(ref.task_id, ref.attempt) for ref in body.attempts)
    claimed = []
    # A node that begins to watch polls again at its first look, and reads the queue then.
    in_vain = node.managed and node.ready_at == session.now and not pool_status.queued
    willing = session.is_latest and clear and not (body.maintenance or (in_vain and body.can_watch))
    if willing and not why_no_work(node, pool, pool_status, session.now):
        claimed = claim(session, pool, pool_status, tries)
    # After a lost race, or a claim that only ended tasks, more may be waiting.
    may_watch = session.is_latest and clear and not (tries or session.transaction.writes)
    heartbeat = timing.watch_heartbeat(pool.spec.timeouts.heartbeat)
    if len(session.node.work) >= pool.spec.slots:
        every = poll_after = session.node.poll_every
        worthwhile = 2 * every <= heartbeat
    else:
        every = timing.idle_poll(pool_status.idle, pool.spec.timeouts.heartbeat)
        poll_after = scattered(every, session.context.random.random())
        worthwhile = every <= heartbeat
    watches = worthwhile and body.can_watch and not body.evicting
    _record_heartbeat_every(session, heartbeat if watches else 0)
    return _Answer(poll_after, claimed, may_watch)


def _record_heartbeat_every(session: Session, seconds: float) -> None:
    """Sweeps must know how long the node may be silent, and writers whether to wake it."""
    if session.is_latest and session.node.heartbeat_every != seconds:
        session.node = session.node.replace(heartbeat_every=seconds)
