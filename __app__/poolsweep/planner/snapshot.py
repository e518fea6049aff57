"""What the planner is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from poolsweep.model.base import Reason, Record, Time
from poolsweep.model.cloud import Failure, Listing, Progress, SetInfo
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.pool_status import Decision, PoolStatus
from poolsweep.model.core.scale_set import ScaleSet
from poolsweep.model.core.spend import Ledger, Spending
from poolsweep.model.core.task import Waiting
from poolsweep.model.spec.size import ResourceRequest
from poolsweep.model.timing import Timing
from poolsweep.planner.hooks import PlannerHooks
from poolsweep.planner.scaling.capacity import Wait
from poolsweep.scheduling.attempts import Intervention

R = TypeVar("R", bound=Record)


@dataclass(frozen=True, slots=True)
class View:
    """A scale set and its instances, read in this sweep. `info` is None if it does not exist."""

    info: SetInfo | None
    listing: Listing


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that is known of a pool: its rows, then what this sweep observed, then settings."""

    pool: Pool
    pool_status: PoolStatus = field(default_factory=PoolStatus)
    ledger: Ledger = field(default_factory=Ledger)
    sets: Sequence[ScaleSet] = ()
    nodes: Sequence[Node] = ()
    feature_rows: Sequence[Record] = ()
    """The rows that features keep with the pool. Only their own rules read them."""
    queue: Mapping[ResourceRequest, Sequence[Waiting]] = field(default_factory=dict)
    more_queued: bool = False
    """The queue is longer than what was read of it."""
    stopped_runs: tuple[str, ...] = ()
    """Runs that are being stopped and still have queued tasks, which are left out of `queue`."""
    has_halted: bool = False
    """Tasks from before a halt are still queued. They are left out too."""
    skips: Mapping[str, str] = field(default_factory=dict)
    """For `PoolStatus.skips`."""
    misfiled: Sequence[Waiting] = ()
    """Those of `queue` that wait in another queue than that of their request class."""
    expired: Sequence[Waiting] = ()
    """Queued past their `queue_timeout`. They are about to fail, and are left out of `queue`."""
    unreadable_nodes: frozenset[str] = frozenset()
    unreadable_sets: frozenset[str] = frozenset()
    unreadable_rows: Sequence[str] = ()

    heartbeats: Mapping[str, Time] | None = None
    """Only agents write these. None in a sweep that did not read them."""
    excuses: Mapping[str, Time] = field(default_factory=dict)
    """When a node's row was last unreadable, which made its agent's polls fail."""
    reachable: bool = True
    """A fresh heartbeat, or the sweep's own probe, shows that the HTTP side works."""
    progress: Mapping[str, Progress | Failure] = field(default_factory=dict)
    views: Mapping[str, View | Failure] = field(default_factory=dict)
    orphaned_sets: Sequence[SetInfo] = ()
    may_look: bool = False
    """The planner may ask for more views, and is then run again with them."""
    writes_resume_at: Time = 0

    deployment: str = "poolsweep"
    set_size: int = 100
    timing: Timing = field(default_factory=Timing)
    expects_faults: bool = True
    hooks: Sequence[PlannerHooks] = ()

    def rows_of(self, kind: type[R]) -> list[R]:
        return [row for row in self.feature_rows if isinstance(row, kind)]


@dataclass(slots=True)
class NodeChange:
    """One conditional write, and the tasks that change with it."""

    before: Node | None
    after: Node
    interventions: list[Intervention] = field(default_factory=list)
    if_silent: bool = False
    """Holds only while no newer heartbeat has come."""

    @property
    def forgotten(self) -> bool:
        return self.after.deleted_at is not None


@dataclass(frozen=True, slots=True)
class Plan:
    """The rows to write, the calls to make once they are written, and the reasons."""

    pool: Pool
    pool_status: PoolStatus
    ledger: Ledger
    ended_days: Mapping[str, Spending]
    nodes: Mapping[str, NodeChange]
    sets: Mapping[str, ScaleSet | None]
    """Changed sets. None removes the row."""
    calls: Sequence[str]
    """Sets whose operation is to be sent."""
    decisions: Sequence[Decision]
    order: Sequence[Waiting]
    """The queued tasks that may start, as they would."""
    waits: Mapping[ResourceRequest, Wait]
    rejected: Mapping[ResourceRequest, Reason]
    """Kinds of queued task that will never run here."""
    arithmetic: Sequence[str]
    """The sum behind the pool's size."""
    look_at: frozenset[str]
    """If not empty, this plan assumed what these sets hold, and must not be committed."""
