"""Which wake-up blob a node watches, and when a sweep changes it. See control/wakeups.py."""

import math
from collections.abc import Iterable
from typing import Literal

from poolsweep.model.core.node import FENCED, STARTING, Node
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.model.core.states import TaskState
from poolsweep.model.timing import Timing
from poolsweep.scheduling.eligibility import why_pool_is_closed

Audience = Literal["idle", "busy"]
"""A pool's nodes with an empty slot, or those with none, whom a new task does not concern."""

_NEVER_WATCH = STARTING | FENCED


def audience_of(node: Node) -> Audience | None:
    """None for a node that polls: it is in the middle of something, or its agent cannot watch."""
    if not node.heartbeat_every or node.state in _NEVER_WATCH:
        return None
    if any(assignment.phase == TaskState.SETTING_UP for assignment in node.work):
        return None
    return "busy" if node.work and len(node.work) >= node.slots else "idle"


def idle_nodes_must_poll(
    nodes: Iterable[Node], pool: Pool, before: PoolStatus, after: PoolStatus, timing: Timing
) -> bool:
    """Whether a sweep wakes the idle nodes.

    It does for as long as tasks wait beside them. That makes up for a lost wake-up, and covers
    every obstacle to a claim that ends with no write, such as a hold. It also does when their
    number has changed so much that each should take another share of their common rate.
    """
    was, every = (
        timing.idle_poll(status.idle, pool.spec.timeouts.heartbeat) for status in (before, after)
    )
    # The nodes may not have read the blob yet since a younger task changed it.
    overlooked = after.oldest_queued_at is not None and after.at - after.oldest_queued_at > every
    new_pace = round(2 * math.log2(was)) != round(2 * math.log2(every))
    has_news = new_pace or (overlooked and not why_pool_is_closed(pool, after))
    with_room = (node for node in nodes if len(node.work) < node.slots)
    return has_news and any(map(audience_of, with_room))
