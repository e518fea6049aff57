"""Writing a plan: first the nodes, then the operations on scale sets that depend on them.

A node is fenced by a write that stops it from claiming tasks. Only then may its VM be touched.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from poolsweep.control.context import Context
from poolsweep.control.db.save import intervene, save_node
from poolsweep.control.db.transaction import Guard, Outdated, Transaction
from poolsweep.control.sweep.load import PoolRows
from poolsweep.model.base import Time, because
from poolsweep.model.core.event import Alarm
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.model.core.scale_set import ScaleSet
from poolsweep.planner.snapshot import NodeChange, Plan, Snapshot
from poolsweep.store import layout
from poolsweep.store.layout import Stored
from poolsweep.store.port import Conflict

SWEEP = "sweep"


class LockLost(Exception):
    """Another sweep has committed since this one read the pool."""


@dataclass(slots=True)
class Unit:
    """Writes that stand or fall together."""

    name: str
    transaction: Transaction


class Committer:
    """Packs units into batches, each of which also rewrites the pool's status, as a lock."""

    def __init__(
        self, context: Context, pool: str, row: Stored[PoolStatus], pool_status: PoolStatus
    ) -> None:
        self.context = context
        self.pool = pool
        self.pool_status = pool_status
        self.dropped: set[str] = set()
        """Units whose rows had changed. The next sweep decides them again."""
        self.changed: set[str] = set()
        """The keys of the rows that its units write."""
        self.pool_guard: Guard | None = None
        """Whatever ends a task or a job requires that the pool is still as the plan had it."""
        self._row = row
        self._units: list[Unit] = []
        self._batch = self.transaction()

    def transaction(self) -> Transaction:
        return Transaction(self.context, self.pool, SWEEP)

    def add(self, name: str, transaction: Transaction) -> None:
        if not self._batch.has_room_for(transaction, spare_rows=1):
            self.flush()
        self._units.append(Unit(name, transaction))
        self._batch.merge(transaction)
        self.changed.update(transaction.writes)

    def overlaps(self, transaction: Transaction) -> bool:
        """Whether it changes a row that a unit which is not yet written changes too."""
        return self._batch.overlaps(transaction)

    def flush(self) -> None:
        while True:
            try:
                return self._send(self._batch)
            except (Conflict, Outdated) as conflict:
                self._drop(conflict.key)

    def flush_with(self, units: Iterable[Unit]) -> bool:
        """Flushes only if these units fit the batch too, and nothing at all has to be dropped."""
        batch = self.transaction()
        batch.merge(self._batch)
        for unit in units:
            if not batch.has_room_for(unit.transaction, spare_rows=1):
                return False
            batch.merge(unit.transaction)
        try:
            self._send(batch)
        except (Conflict, Outdated):
            return False
        return True

    def _send(self, batch: Transaction) -> None:
        batch.add(self._row.replaced(self.pool_status))
        batch.commit()
        self._row = Stored(self.pool_status, self._row.key, batch.etag_of(self._row.key))
        self._units, self._batch = [], self.transaction()

    def _drop(self, key: str) -> None:
        losers = [unit for unit in self._units if key in unit.transaction.writes]
        if not losers:
            raise LockLost
        for unit in losers:
            self.dropped.add(unit.name)
            self._units.remove(unit)
        self._batch = self.transaction()
        for unit in self._units:
            self._batch.merge(unit.transaction)


def commit(
    context: Context,
    rows: PoolRows,
    snapshot: Snapshot,
    plan: Plan,
    riding: Transaction | None = None,
) -> tuple[Committer, list[ScaleSet]]:
    """Returns the sets whose operation may now be sent. `riding` is no part of the plan."""
    locked_until = plan.pool_status.at + context.timing.lock_ttl if plan.calls else 0
    committer = Committer(
        context,
        plan.pool.name,
        rows.pool_status,
        plan.pool_status.replace(locked_until=locked_until),
    )
    if riding:
        committer.add("rider", riding)
    _add_pool(committer, rows, plan)
    for node_id, planned in plan.nodes.items():
        if planned.if_silent and _has_spoken(context, snapshot, node_id):
            committer.dropped.add(node_id)
        else:
            _add_node(committer, rows, planned)

    # Usually no node has changed since it was read, so the operations can share the batch.
    sets = _set_units(committer, rows, plan)
    if not committer.flush_with([unit for unit, _ in sets]):
        committer.flush()
        sets = _set_units(committer, rows, plan)
        for unit, _ in sets:
            committer.add(unit.name, unit.transaction)
        if sets:
            committer.flush()
    written = [after for unit, after in sets if after and unit.name not in committer.dropped]
    return committer, [item for item in written if item.name in plan.calls and item.operation]


def note_alarms(transaction: Transaction, before: Iterable[Alarm], after: Iterable[Alarm]) -> None:
    old, new = ({(a.code, a.subject): a for a in alarms} for alarms in (before, after))
    for key, alarm in (old | new).items():
        if key not in old:
            transaction.emit("alarm", "raised", alarm.subject, because(alarm.code, alarm.message))
        elif key not in new:
            reason = because(alarm.code, f"The alarm {alarm.code} has cleared.")
            transaction.emit("alarm", "cleared", alarm.subject, reason)


def _add_pool(committer: Committer, rows: PoolRows, plan: Plan) -> None:
    transaction = committer.transaction()
    if (
        plan.ledger.hourly.vms
        or plan.ledger != rows.ledger.replace(at=plan.ledger.at)
        or not rows.ledger.at
        or layout.LEDGER.key() in rows.unreadable
    ):
        transaction.add(layout.LEDGER.upsert("", plan.ledger))
    note_alarms(transaction, rows.pool_status.value.alarms, plan.pool_status.alarms)
    committer.add("ledger", transaction)
    for day, spending in plan.ended_days.items():
        transaction = committer.transaction()
        transaction.add(layout.DAYS.upsert(day, spending))
        committer.add(day, transaction)
    committer.pool_guard = rows.pool_as_read and Guard(rows.pool_as_read)
    if rows.pool and plan.pool != rows.pool.value:
        committer.pool_guard = Guard(rows.pool.replaced(plan.pool))
        transaction = committer.transaction()
        transaction.require(committer.pool_guard)
        what = "removed" if plan.pool.removed else plan.pool.state
        transaction.emit("pool", what, plan.pool.name, plan.pool.reason)
        committer.add("pool", transaction)


def _has_spoken(context: Context, snapshot: Snapshot, node_id: str) -> bool:
    partition = layout.heartbeat_partition(snapshot.pool.name)
    beat = layout.HEARTBEATS.get(context.store, partition, node_id)
    known: Time = (snapshot.heartbeats or {}).get(node_id, 0)
    return beat is not None and beat.value.at > known


def _add_node(committer: Committer, rows: PoolRows, planned: NodeChange) -> None:
    """The ranks of a task share its row, and the end of one changes the nodes of the others."""
    node_id = planned.after.id
    if layout.NODES.key(node_id) in committer.changed:
        committer.dropped.add(node_id)
        return
    transaction = _node_change(committer, rows, planned)
    if committer.overlaps(transaction):
        committer.flush()
        transaction = _node_change(committer, rows, planned)
    committer.add(node_id, transaction)


def _node_change(committer: Committer, rows: PoolRows, planned: NodeChange) -> Transaction:
    transaction = committer.transaction()
    save_node(transaction, rows.nodes.get(planned.after.id), planned.after)
    intervene(
        transaction, *(each._replace(node_id=planned.after.id) for each in planned.interventions)
    )
    if planned.interventions:
        transaction.require(committer.pool_guard)
    return transaction


def _set_units(
    committer: Committer, rows: PoolRows, plan: Plan
) -> list[tuple[Unit, ScaleSet | None]]:
    units = []
    not_empty = {rows.nodes[name].value.scaleset for name in committer.dropped & rows.nodes.keys()}
    for name, after in plan.sets.items():
        before = rows.sets.get(name)
        if after is None and name in not_empty:
            continue  # Only a listing of its set can show that a node is gone.
        if before and before.operation and committer.dropped.intersection(before.operation.nodes):
            continue  # Its result has not reached all its nodes, so the operation stays.
        if after and name in plan.calls:
            after = _without(after, committer.dropped)
        units.append((Unit(name, _set_change(committer, name, before, after)), after))
    return units


def _without(scale_set: ScaleSet, dropped: set[str]) -> ScaleSet:
    """Leaves out the nodes whose fence was not written, as they may have claimed a task."""
    operation = scale_set.operation
    if operation is None or not operation.nodes:
        return scale_set
    fenced = tuple(node_id for node_id in operation.nodes if node_id not in dropped)
    return scale_set.replace(operation=operation.replace(nodes=fenced) if fenced else None)


def _set_change(
    committer: Committer, name: str, before: ScaleSet | None, after: ScaleSet | None
) -> Transaction:
    transaction = committer.transaction()
    if after:
        transaction.add(layout.SETS.upsert(name, after))
        if before is None or before.state != after.state:
            transaction.emit("scaleset", after.state, name, after.reason)
        elif before.reason != after.reason:
            transaction.emit("scaleset", "changed", name, after.reason)
    elif before:
        transaction.add(layout.SETS.remove(name))
        transaction.emit(
            "scaleset", "deleted", name, because("deleted", "It is gone from the cloud.")
        )
    return transaction
