"""The background jobs that hand each event to the features' subscribers, and then delete it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from poolsweep.control.context import Context
from poolsweep.control.db.transaction import Transaction
from poolsweep.control.sweep.fleet import Alarms, Tick
from poolsweep.control.sweep.subscriber import OwnRows
from poolsweep.model.base import Time
from poolsweep.model.core.event import Entry
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.store import layout
from poolsweep.store.layout import Stored, Unreadable
from poolsweep.store.port import BATCH_ROWS, Conflict, Row, scan

_MOST_ROWS = 10_000
_FEW = 30
"""Entries that leave a sweep most of its batch."""
_REMOVED_POOLS_EVERY = 60


@dataclass
class _Outbox:
    entries: list[Stored[Entry]] = field(default_factory=list)
    """Oldest first."""
    subscribers_rows: dict[str, Row] = field(default_factory=dict)


def open_outboxes(context: Context, tick: Tick) -> None:
    """Has each pool's sweep take its outbox along, which saves a request.

    The events of that sweep then wait for the next one, so it is not done if they are urgent.
    """
    if not tick.events_are_urgent:
        # Subscribers are as they were when the tick began, so later events are left to the next.
        drain = _Drain(context, until=tick.at)
        tick.rider = None if drain.is_urgent else drain


def drain_outboxes(context: Context, tick: Tick) -> Alarms:
    drain = tick.rider if isinstance(tick.rider, _Drain) else _Drain(context)
    tick.events_are_urgent = drain.is_urgent
    return drain.finish(tick)


class _Drain:
    """One tick's subscribers, and the outboxes that it has read."""

    def __init__(self, context: Context, until: Time = math.inf) -> None:
        self._context, self._until = context, until
        fleet = self._read(None)
        kinds = (kind for feature in context.features for kind in feature.subscribers)
        self._subscribers = [kind(context, fleet.subscribers_rows) for kind in kinds]
        self._unsent: dict[str | None, _Outbox] = {None: fleet}
        self._taken_along: set[str] = set()
        self.is_urgent = any(subscriber.is_urgent() for subscriber in self._subscribers)

    def __call__(self, pool: str, swept: PoolStatus) -> Transaction | None:
        """The writes that empty a pool's outbox, if they are few. `finish` reports any error."""
        with suppress(Exception):
            outbox = self._unsent[pool] = self._read(pool)
            if len(outbox.entries) <= _FEW:
                batch = self._batch(pool, outbox.entries, outbox.subscribers_rows, swept)
                self._taken_along.add(pool)
                return batch
        return None

    def finish(self, tick: Tick) -> Alarms:
        context = self._context
        everywhere = tick.passes(context.timing.scaled(_REMOVED_POOLS_EVERY))
        pools = tick.names if everywhere else [*tick.pools, *tick.errors]
        left = [pool for pool in pools if pool not in self._taken_along or pool in tick.errors]
        jobs = [partial(self._drain, pool, tick.pools.get(pool or "")) for pool in (None, *left)]
        results = tick.executor(jobs, context.timing.lock_ttl / 4)
        alarms: dict[tuple[str, str], str] = {}
        for subscriber in self._subscribers:
            alarms.update(subscriber.finish(tick, received=any(results)))
        for result in results:
            if isinstance(result, Exception):
                raise result
        return alarms

    def _read(self, pool: str | None) -> _Outbox:
        outbox, end = _Outbox(), layout.OUTBOX.key(layout.END)
        partition = layout.pool_partition(pool) if pool else layout.FLEET
        for row in scan(self._context.store, partition, "out", end, _MOST_ROWS):
            if not row.key.startswith(layout.OUTBOX.prefix):
                outbox.subscribers_rows[row.key] = row
                continue
            with suppress(Unreadable):
                if (entry := layout.OUTBOX.decode(row)).value.at <= self._until:
                    outbox.entries.append(entry)
        outbox.entries.reverse()
        return outbox

    def _drain(self, pool: str | None, swept: PoolStatus | None) -> bool:
        """Works for up to half a sweep's interval. Returns whether there were any events."""
        context, outbox = self._context, self._unsent.get(pool) or self._read(pool)
        until = context.clock() + max(context.timing.sweep_every / 2, 1)
        size = BATCH_ROWS - sum(subscriber.writes for subscriber in self._subscribers)
        rows = dict(outbox.subscribers_rows)
        with suppress(Conflict):  # Another instance has got further.
            for start in range(0, len(outbox.entries) or 1, size):
                entries = outbox.entries[start : start + size]
                batch = self._batch(pool, entries, rows, None if start else swept)
                batch.commit()
                for key, write in batch.writes.items():
                    if write.body is None:
                        rows.pop(key, None)
                    else:
                        rows[key] = Row(key, write.body, write.format, "", batch.etag_of(key))
                if context.clock() > until:
                    break
        return bool(outbox.entries)

    def _batch(
        self,
        pool: str | None,
        entries: Sequence[Stored[Entry]],
        rows: OwnRows,
        swept: PoolStatus | None,
    ) -> Transaction:
        batch = Transaction(self._context, pool, "outbox")
        for subscriber in self._subscribers:
            if swept:
                subscriber.observe(batch, swept)
            if entries:
                subscriber.receive(batch, entries, rows)
        batch.add(*(entry.deleted() for entry in entries))
        return batch
