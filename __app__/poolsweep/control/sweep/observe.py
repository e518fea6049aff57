"""Reading the cloud for one pool. Observing changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeVar

from poolsweep.cloud.port import Cloud
from poolsweep.control.context import Context
from poolsweep.control.sweep.executors import Executor
from poolsweep.control.sweep.rate_limiter import RateLimiter
from poolsweep.model.bucket import SET_READS
from poolsweep.model.cloud import Failure, Listing, Progress
from poolsweep.model.core.node import FENCED, Node
from poolsweep.model.core.scale_set import ScaleSet
from poolsweep.model.core.states import NodeState, SetState
from poolsweep.planner.snapshot import Snapshot, View
from poolsweep.planner.sync.instances import QUIET_LISTING

Result = TypeVar("Result")


@dataclass(frozen=True)
class CloudSession:
    """The cloud, and what one tick needs to call it within its limits."""

    context: Context
    cloud: Cloud
    rate_limiter: RateLimiter
    executor: Executor

    @property
    def patience(self) -> float:
        """How long a call may take, which leaves time to store its answer under the lock."""
        return self.context.timing.lock_ttl / 3


def poll_operations(session: CloudSession, snapshot: Snapshot) -> dict[str, Progress | Failure]:
    urls = {
        item.name: item.operation.url
        for item in snapshot.sets
        if item.operation and item.operation.url
    }
    jobs = [
        partial(session.rate_limiter.call, "poll", "poll", partial(session.cloud.poll, url))
        for url in urls.values()
    ]
    return dict(zip(urls, map(as_failure, session.executor(jobs, session.patience)), strict=True))


def sets_due(
    session: CloudSession, snapshot: Snapshot, progress: Mapping[str, Progress | Failure]
) -> list[str]:
    """Sets that are changing, or about to be. Quiet ones are listed now and then."""
    now = session.context.clock()
    quiet_before = now - session.context.timing.scaled(QUIET_LISTING)
    unsettled = {
        node.scaleset
        for node in snapshot.nodes
        if node.missing_from_listings or (node.state in FENCED and _awaits_a_call(node))
    }
    due, next_to_grow = [], _next_to_grow(snapshot)
    for item in snapshot.sets:
        state = progress.get(item.name)
        running = isinstance(state, Progress) and state.status == "running"
        # While a scale-up runs, its VMs must be listed for their agents to register, or may fail.
        all_listed = running and item.capacity >= item.expected and not item.filling
        changing = (
            (item.expected and (snapshot.expects_faults or not all_listed))
            or item is next_to_grow
            or item.read_error
            or item.unconfirmed_resize
            or (not running and (item.operation or item.name in unsettled))
        )
        overdue = snapshot.expects_faults and item.listed_at <= quiet_before
        if changing or (overdue and session.rate_limiter.has_plenty("read")):
            due.append(item.name)
    return due


def _next_to_grow(snapshot: Snapshot) -> ScaleSet | None:
    """A guess at the set in which new tasks get VMs. A right one saves planning twice."""
    last, tasks = snapshot.pool_status, chain.from_iterable(snapshot.queue.values())
    if last.reservations.full or last.closed or all(task.since <= last.at for task in tasks):
        return None
    sets = (item for item in snapshot.sets if item.state == SetState.RUNNING and not item.operation)
    with_room = (item for item in sets if item.capacity < snapshot.set_size)
    return max(with_room, key=lambda item: item.capacity, default=None)


def _awaits_a_call(node: Node) -> bool:
    kept = node.held_until or node.sessions
    return node.state == NodeState.HALT or (node.state == NodeState.DONE and not kept)


def look(
    session: CloudSession, snapshot: Snapshot, names: Iterable[str]
) -> dict[str, View | Failure]:
    """Reads scale sets, longest unread first, as far as the rate limits allow."""
    context = session.context
    wanted = set(names)
    sets = sorted(
        (item for item in snapshot.sets if item.name in wanted), key=lambda item: item.listed_at
    )
    sets = [
        item for item in sets if SET_READS.left(item.reads, context.clock(), context.timing) >= 1
    ]
    views = session.executor([partial(_view, session, item) for item in sets], session.patience)
    return {item.name: as_failure(view) for item, view in zip(sets, views, strict=True) if view}


def as_failure(result: Result | Exception) -> Result | Failure:
    if isinstance(result, Exception):
        return Failure("unanswered", type(result).__name__, str(result))
    return result


def _view(session: CloudSession, scale_set: ScaleSet) -> View | Failure | None:
    rate_limiter, cloud, name = session.rate_limiter, session.cloud, scale_set.name
    if not rate_limiter.allows("read"):
        return None
    info = rate_limiter.call("read", "get_set", partial(cloud.get_set, name))
    if isinstance(info, Failure):
        return info
    if info is None:
        return View(None, Listing(()))
    # The set and its listing draw on separate buckets at Azure, and the listing's is smaller.
    rate_limiter.spend("read", -1)
    listing = rate_limiter.call("read", "list_instances", partial(cloud.list_instances, name))
    if isinstance(listing, Failure):
        return listing
    if listing.pages > 1:
        rate_limiter.spend("read", listing.pages - 1)
    return View(info, listing)
