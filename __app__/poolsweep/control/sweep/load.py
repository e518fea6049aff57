"""Reading what the store knows of a pool, for the planner."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from poolsweep.control.context import Context
from poolsweep.control.tasks.heads import Heads
from poolsweep.control.tasks.queue import TIMEOUTS, timeout_name
from poolsweep.control.tasks.refile import misfiled
from poolsweep.model.base import Record, Time
from poolsweep.model.cloud import SetInfo
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.pool_status import UNSWEPT, PoolStatus
from poolsweep.model.core.scale_set import ScaleSet
from poolsweep.model.core.spend import Ledger, Spending
from poolsweep.model.core.task import DeferredTaskUpdate, Waiting
from poolsweep.model.spec.size import ResourceRequest
from poolsweep.planner.snapshot import Snapshot
from poolsweep.store import layout
from poolsweep.store.layout import Stored, Unreadable
from poolsweep.store.port import NEW, Row, Write, scan

_QUEUE_COUNTED = 200
_EXPIRED_AT_ONCE = 1000
_NO_STATUS = Stored(UNSWEPT, layout.SWEEP.key(), NEW)


@dataclass
class PoolRows:
    """The rows that a sweep reads, with their versions."""

    pool: Stored[Pool] | None = None
    pool_as_read: Write | None = None
    """Writes the pool's row again as it is, with any fields that a later release has added."""
    pool_status: Stored[PoolStatus] = _NO_STATUS
    ledger: Ledger = field(default_factory=Ledger)
    sets: dict[str, ScaleSet] = field(default_factory=dict)
    nodes: dict[str, Stored[Node]] = field(default_factory=dict)
    feature_rows: list[Record] = field(default_factory=list)
    deferred_updates: list[Stored[DeferredTaskUpdate]] = field(default_factory=list)
    stopping: set[str] = field(default_factory=set)
    """The ids of the runs that are being stopped."""
    timeouts: list[Stored[Waiting]] = field(default_factory=list)
    """The earliest of those that have passed."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Error messages, by the row's key."""

    def unreadable_names(self, prefix: str) -> frozenset[str]:
        return frozenset(
            key.removeprefix(prefix) for key in self.unreadable if key.startswith(prefix)
        )


def read_rows(context: Context, pool: str) -> PoolRows:
    """One range. The status comes early, so another sweep's commit during the scan voids ours."""
    rows = PoolRows()
    end = TIMEOUTS.key(timeout_name(context.clock()))
    for row in scan(context.store, layout.pool_partition(pool), layout.POOL.key(), end):
        try:
            _sort_into(context, rows, row)
        except Unreadable as error:
            if row.key == layout.POOL.key():
                raise
            rows.unreadable[row.key] = str(error)
            if row.key == layout.SWEEP.key():
                rows.pool_status = Stored(UNSWEPT, row.key, row.etag)
            elif row.key == layout.LEDGER.key() and rows.pool:
                rows.ledger = _ledger_from(rows.pool_status.value, rows.pool.value)
        if len(rows.timeouts) == _EXPIRED_AT_ONCE:
            break
    return rows


def snapshot_of(
    context: Context, pool: Pool, rows: PoolRows, orphaned_sets: Sequence[SetInfo] = ()
) -> Snapshot:
    """With the head of the queue, but before any call to the cloud for this pool."""
    spec = pool.spec
    nodes = [stored.value for stored in rows.nodes.values()]
    most = max(spec.max, *(schedule.max or 0 for schedule in spec.schedules), 0)
    runnable = most * spec.slots - sum(len(node.work) for node in nodes)
    heads = Heads(context, pool, rows.stopping).read(max(runnable + 1, _QUEUE_COUNTED))
    now, expired = context.clock(), [row.value for row in rows.timeouts]
    queue: dict[ResourceRequest, list[Waiting]] = {}
    for waiting in (row.value for row in heads):
        if waiting.start_by and waiting.start_by <= now:
            expired.append(waiting)
        else:
            queue.setdefault(waiting.resources, []).append(waiting)
    return Snapshot(
        pool=pool,
        pool_status=rows.pool_status.value,
        ledger=rows.ledger,
        sets=list(rows.sets.values()),
        nodes=nodes,
        feature_rows=rows.feature_rows,
        hooks=[feature.planner for feature in context.features if feature.planner],
        queue=queue,
        more_queued=bool(heads.cut),
        stopped_runs=tuple(sorted(heads.met_runs)),
        has_halted=heads.met_halted,
        skips=heads.skips,
        misfiled=misfiled(heads, pool),
        expired=expired,
        unreadable_nodes=rows.unreadable_names(layout.NODES.prefix),
        unreadable_sets=rows.unreadable_names(layout.SETS.prefix),
        unreadable_rows=[*rows.unreadable.values(), *heads.unreadable.values()],
        orphaned_sets=orphaned_sets,
        may_look=True,
        deployment=context.settings.deployment,
        set_size=context.settings.scale_set_size,
        timing=context.timing,
        expects_faults=context.expects_faults,
    )


def read_heartbeats(context: Context, pool: str) -> dict[str, Time]:
    """By key. The sweep's excuses for silence are among them: see unreadable.py."""
    rows = layout.HEARTBEATS.scan(context.store, layout.heartbeat_partition(pool))
    return {row.key: row.value.at for row in rows}


def _ledger_from(pool_status: PoolStatus, pool: Pool) -> Ledger:
    """The last sweep's totals stand in, so that a budget does not start again from nothing."""
    ledger = Ledger(
        at=pool_status.at,
        hourly=Spending(idle=pool_status.hourly_cost, vms=sum(pool_status.nodes.values())),
    )
    if pool.spec.budget and pool.spec.budget.per == "day":
        return ledger.replace(today=Spending(idle=pool_status.spent))
    return ledger.replace(earlier_this_month=pool_status.spent)


def _sort_into(context: Context, rows: PoolRows, row: Row) -> None:
    if row.key.startswith(layout.NODES.prefix):
        node = layout.NODES.decode(row)
        rows.nodes[node.value.id] = node
    elif row.key.startswith(layout.SETS.prefix):
        scale_set = layout.SETS.decode(row).value
        rows.sets[scale_set.name] = scale_set
    elif row.key.startswith(TIMEOUTS.prefix):
        rows.timeouts.append(TIMEOUTS.decode(row))
    elif row.key.startswith(layout.DEFERRED_UPDATES.prefix):
        rows.deferred_updates.append(update := layout.DEFERRED_UPDATES.decode(row))
        rows.unreadable[row.key] = f"The row of task {update.value.task_id} could not be read."
    elif row.key.startswith(layout.STOPS.prefix):
        rows.stopping.add(row.key.removeprefix(layout.STOPS.prefix))
    elif row.key == layout.POOL.key():
        rows.pool = layout.POOL.decode(row)
        rows.pool_as_read = Write(row.key, row.body, row.etag, row.format)
    elif row.key == layout.SWEEP.key():
        rows.pool_status = layout.SWEEP.decode(row)
    elif row.key == layout.LEDGER.key():
        rows.ledger = layout.LEDGER.decode(row).value
    else:
        kinds = (kind for feature in context.features for kind in feature.pool_rows)
        rows.feature_rows += [k.decode(row).value for k in kinds if row.key.startswith(k.prefix)]
