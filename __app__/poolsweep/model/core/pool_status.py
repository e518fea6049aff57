"""What sweeps leave behind: each pool's status, and the fleet's."""

from typing import Literal

from pydantic import Field

from poolsweep.model.base import Reason, Record, Time, because
from poolsweep.model.bucket import Bucket
from poolsweep.model.core.arrivals import Arrivals
from poolsweep.model.core.event import Alarm
from poolsweep.model.core.node import Node
from poolsweep.model.core.serving import ServiceMemory
from poolsweep.model.core.states import NodeState
from poolsweep.model.spec.size import ResourceRequest
from poolsweep.model.spec.teams import DEFAULT_TEAM

Action = Literal["create", "reimage", "delete", "drain", "keep", "wait"]


class Decision(Record):
    """One thing that a sweep did, or waits for, and why."""

    action: Action
    subject: str
    """A node's id, a scale set's name or the pool's."""
    reason: Reason
    size: str | None = None
    count: int = 1


class UnavailableSize(Record):
    """A size for which Azure had no capacity or quota."""

    until: Time
    """The end of the back-off."""
    limit: int
    """How many VMs one sweep may request before then."""
    failures: int
    """Back-offs in a row."""
    message: str
    """Azure's last error."""


class BootBreaker(Record):
    """The circuit breaker for nodes that never become ready. Open, it allows one VM at a time."""

    revision: str = ""
    """The VM templates and `max_age` that failed. A change of them resets the breaker."""
    failures: int = 0
    """Nodes in a row that never became ready."""
    failed_at: Time = 0
    cause: str = ""
    """Why the last one failed, as a sentence."""
    probes: int = 0
    """How many single VMs were tried since it opened."""
    probe_at: Time = 0
    """When the next may be tried."""


class SilenceBreaker(Record):
    """The circuit breaker for many nodes that fall silent at once, as in a network fault."""

    since: Time
    """When it opened. After `timeouts.drain` it holds nothing back."""
    probe_at: Time
    """When the next silent node may be replaced."""
    silent: int
    """How many nodes are silent while their VMs run."""


class Spread(Record):
    """Gives each node its own place in the queue, so that simultaneous claims do not collide."""

    line: str = ""
    """Short digests of the nodes that are about to claim, in the order of their places."""
    resources: ResourceRequest = Field(ResourceRequest(), alias="need")
    priority: int = 0
    team: str = DEFAULT_TEAM
    lanes: tuple[str, ...] = ()
    """Positions at even steps from the head of the queue of this class, priority and team."""


class Blocker(Record):
    """What keeps the queued tasks with one resource request waiting."""

    resources: ResourceRequest = Field(alias="need")
    text: str


class Reservations(Record):
    """What a claim must know of the rest of the pool, to keep room for the tasks ahead."""

    full: bool = False
    """A VM can be added only in place of another. So a node may have to stay empty, and be given
    up, for a task that it cannot run itself."""
    provided_for: tuple[ResourceRequest, ...] = ()
    """While full: request classes that would gain nothing by that."""
    homeless: tuple[ResourceRequest, ...] = ()
    """While full: request classes that cannot start without it."""
    gathered: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Free nodes on which a task for several can start, by its id. The first to poll starts it."""
    out_of_reach: tuple[ResourceRequest, ...] = ()
    """Classes for several nodes, of which the pool cannot get enough now. They reserve nothing."""


class TeamStatus(Record):
    """One team's work in a pool."""

    running: int = 0
    """Its tasks on nodes."""
    slots: int = 0
    """The slots that they take."""
    unseated: int = 0
    """Of `running`, those that started before the pool had teams."""
    queued: int = 0
    owed: float = 0
    """The slot-seconds by which it has had less than its share, while it wanted more."""


class PoolStatus(Record):
    """What a pool's last sweep found, and what the next must remember.

    Every commit of a sweep rewrites this row, so of two rival sweeps only one commits anything.
    """

    at: Time = 0
    """When the pool was last swept."""
    next_at: Time | None = None
    """Unless something happens, no sweep before this time will decide anything."""
    locked_until: Time = Field(0, alias="leased_until")
    """Until then the last sweep may still be calling the cloud, so no other begins."""
    serial: int = 0
    """The number from which the newest scale set's name was made."""
    listening_since: Time | None = None
    """Since when agents are known to have been able to reach us."""
    heard_at: Time = 0
    """When a sweep last read the nodes' heartbeats."""
    unavailable_sizes: dict[str, UnavailableSize] = Field(default_factory=dict, alias="shortages")
    """By `Size.key`."""
    boot_breaker: BootBreaker = Field(BootBreaker(), alias="boot_brake")
    silence_breaker: SilenceBreaker | None = Field(None, alias="silence_brake")
    services: ServiceMemory = ServiceMemory()
    arrivals: Arrivals = Arrivals()
    """Only in a pool with `warm: auto`."""
    external_resizes_at: tuple[Time, ...] = Field((), alias="meddled_at")
    """The last few times at which somebody else resized one of its scale sets."""

    # What claims need.
    closed: Reason | None = None
    """Why no node may claim a task, such as a spent budget."""
    closed_sets: tuple[str, ...] = ()
    """Scale sets whose nodes may claim none."""
    idle: int = 0
    """Nodes with an empty slot, which share the rate of idle polls."""
    spread: Spread = Spread()
    reservations: Reservations = Reservations()
    teams: dict[str, TeamStatus] = Field(default_factory=dict)
    """Those with work. Empty in a pool without `teams`."""
    counts_teams: bool = False
    """Whether the pool had `teams` yet when it was swept."""
    stopped_runs: tuple[str, ...] = ()
    """Runs that are being stopped, and still have rows in the queue."""
    skips: dict[str, str] = Field(default_factory=dict)
    """Long stretches of the queue in which all tasks are stopped: from one key up to another."""
    blockers: tuple[Blocker, ...] = ()
    """Only for resource requests of which some task has a `queue_timeout`."""

    # What people see.
    reason: Reason | None = None
    """This and the fields below are shown in `PoolView`, which explains them."""
    nodes: dict[NodeState, int] = Field(default_factory=dict)
    set_aside: dict[str, int] = Field(default_factory=dict)
    """Of the free nodes, how many are `held`, else `cordoned`, else `faulty`."""
    ordered: int = 0
    wanted: int = 0
    queued: int = 0
    more_queued: bool = False
    oldest_queued_at: Time | None = None
    outdated: int = 0
    hourly_cost: float = 0
    spent: float = 0
    decisions: tuple[Decision, ...] = ()
    alarms: tuple[Alarm, ...] = ()

    def why_unavailable(self, node: Node) -> Reason | None:
        """Why the cloud's side of a node keeps it from taking work."""
        if node.scaleset in self.closed_sets:
            return because("scaleset_unavailable", f"Its scale set {node.scaleset} is unavailable.")
        return None


UNSWEPT = PoolStatus()
"""The status of a pool that has none, or whose row is unreadable."""


class FleetStatus(Record):
    """What the timer's last tick left behind, and the rate limiter's state."""

    at: Time = 0
    """When that tick ran."""
    first_at: Time = 0
    """When the first tick ran on this store."""
    seconds: float = 0
    """How long the last tick took."""
    sets_listed_at: Time = 0
    """When all scale sets were last listed, to find orphaned ones."""
    buckets: dict[str, Bucket] = Field(default_factory=dict)
    """The subscription's token buckets, by kind of call."""
    retry_at: dict[str, Time] = Field(default_factory=dict)
    """For each kind of call, the end of Azure's Retry-After."""
    cloud_calls: dict[str, int] = Field(default_factory=dict)
    """Running totals, keyed by `call/result`."""
    events_are_urgent: bool = False
    """As the outbox's subscribers said in that tick."""
    alarms: tuple[Alarm, ...] = ()
