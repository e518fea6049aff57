"""Sending the operations that a commit recorded, and storing what the cloud answered."""

from collections.abc import Mapping, Sequence
from functools import partial

from poolsweep.control.auth import join_token
from poolsweep.control.sweep.commit import Committer
from poolsweep.control.sweep.observe import CloudSession, as_failure
from poolsweep.model.cloud import Failure
from poolsweep.model.core.scale_set import Operation, ScaleSet
from poolsweep.store import layout

_TOO_LATE = Failure("stale", "LeaseRanOut", "The sweep ran out of time before it made the call.")


def act(
    session: CloudSession,
    committer: Committer,
    sets: Sequence[ScaleSet],
    instance_ids: Mapping[str, str | None],
) -> None:
    """Waits for no operation. The next sweep draws the conclusions from each answer."""
    calls = [(item, item.operation) for item in sets if item.operation]
    jobs = [
        partial(_send, session, committer, item, operation, instance_ids)
        for item, operation in calls
    ]
    for (item, operation), result in zip(
        calls, session.executor(jobs, session.patience), strict=True
    ):
        transaction = committer.transaction()
        answered = item.replace(operation=_answered(operation, as_failure(result)))
        transaction.add(layout.SETS.upsert(item.name, answered))
        committer.add(item.name, transaction)
        if not isinstance(result, str):  # No operation runs, whose end would call for a sweep.
            committer.pool_status = committer.pool_status.replace(next_at=operation.at)
    committer.pool_status = committer.pool_status.replace(locked_until=0)
    committer.flush()


def _send(
    session: CloudSession,
    committer: Committer,
    scale_set: ScaleSet,
    operation: Operation,
    instance_ids: Mapping[str, str | None],
) -> str | Failure | None:
    context, cloud, name = session.context, session.cloud, scale_set.name
    if context.clock() > committer.pool_status.locked_until - session.patience:
        return _TOO_LATE
    ids = [instance_ids[node_id] or "" for node_id in operation.nodes]
    match operation.verb:
        case "create":
            token = join_token(context, committer.pool, scale_set.join_epoch)
            call = partial(
                cloud.create_set, name, committer.pool, scale_set.model, token, operation.capacity
            )
        case "grow":
            call = partial(cloud.grow, name, operation.capacity, operation.etag)
        case "reimage":
            call = partial(cloud.reimage, name, ids)
        case "delete":
            call = partial(cloud.delete_instances, name, ids, not scale_set.refuses_force)
        case "delete_set":
            call = partial(cloud.delete_set, name, not scale_set.refuses_force)
    return session.rate_limiter.call("write", operation.verb, call)


def _answered(operation: Operation, result: str | Failure | None) -> Operation:
    if not isinstance(result, Failure):
        return operation.replace(answer="accepted" if result else "finished", url=result)
    return operation.replace(
        answer="none" if result.kind == "unanswered" else "refused", failure=result
    )
