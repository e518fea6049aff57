"""The subscription's call budgets and Retry-After, shared by all pools and kept across sweeps."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypeVar

from poolsweep.cloud.port import CloudError
from poolsweep.control.context import Context
from poolsweep.control.db.transaction import Transaction, retrying
from poolsweep.model.base import Time
from poolsweep.model.bucket import SUBSCRIPTION, Bucket
from poolsweep.model.cloud import Failure
from poolsweep.model.core.pool_status import FleetStatus
from poolsweep.store import layout
from poolsweep.store.layout import Stored, Unreadable
from poolsweep.store.port import StoreError

Result = TypeVar("Result")
Kind = Literal["read", "write", "poll"]

_DEFAULT_RETRY_AFTER = 60
_FULL = Bucket()
_WAITING = Failure("throttled", "Paced", "Calls are paused to stay within Azure's limits.")


class RateLimiter:
    """Thread-safe, for one run of the timer."""

    def __init__(self, context: Context, stored: Stored[FleetStatus] | None) -> None:
        self._context = context
        self._stored = stored
        last = stored.value if stored else FleetStatus()
        self._buckets = dict(last.buckets)
        self._retry_at = dict(last.retry_at)
        self._calls: Counter[str] = Counter()
        self._lock = threading.RLock()

    def resumes_at(self, kind: Kind) -> Time:
        return self._retry_at.get(kind, 0)

    def has_plenty(self, kind: Kind) -> bool:
        """Whether calls that can wait may be made, leaving half for those that cannot."""
        return self._left(kind) > SUBSCRIPTION[kind].burst / 2

    def allows(self, kind: Kind) -> bool:
        return self._context.clock() >= self.resumes_at(kind) and self._left(kind) >= 1

    def spend(self, kind: Kind, calls: int) -> None:
        with self._lock:
            bucket = self._buckets.get(kind, _FULL)
            now, timing = self._context.clock(), self._context.timing
            self._buckets[kind] = SUBSCRIPTION[kind].spent(bucket, calls, now, timing)

    def call(self, kind: Kind, name: str, call: Callable[[], Result]) -> Result | Failure:
        with self._lock:
            if not self.allows(kind):
                return _WAITING
            self.spend(kind, 1)
        result: Result | Failure
        try:
            result = call()
        except CloudError as error:
            result = error.failure
        with self._lock:
            self._calls[f"{name}/{result.kind if isinstance(result, Failure) else 'ok'}"] += 1
            if isinstance(result, Failure) and result.kind == "throttled":
                wait = result.retry_after or self._context.timing.scaled(_DEFAULT_RETRY_AFTER)
                self._retry_at[kind] = max(self.resumes_at(kind), self._context.clock() + wait)
                with suppress(StoreError):
                    self.save()  # At once, so that a restart respects it.
        return result

    def save(
        self, update: Callable[[Transaction, FleetStatus], FleetStatus] = lambda _, row: row
    ) -> None:
        with self._lock:
            retrying(self._context, lambda: self._save(update))

    def _save(self, update: Callable[[Transaction, FleetStatus], FleetStatus]) -> None:
        # The row in hand serves once. After a conflict it is read again.
        stored, self._stored = self._stored or read_fleet_status(self._context), None
        last = stored.value if stored else FleetStatus()
        transaction = Transaction(self._context, None, "sweep")
        merged = last.replace(
            buckets=self._buckets,
            retry_at={
                kind: max(self._retry_at.get(kind, 0), last.retry_at.get(kind, 0))
                for kind in last.retry_at | self._retry_at
            },
            cloud_calls=dict(Counter(last.cloud_calls) + self._calls),
        )
        row = update(transaction, merged)
        transaction.add(stored.replaced(row) if stored else layout.FLEET_SWEEP.upsert("", row))
        transaction.commit()
        self._calls.clear()

    def _left(self, kind: Kind) -> float:
        bucket = self._buckets.get(kind, _FULL)
        return SUBSCRIPTION[kind].left(bucket, self._context.clock(), self._context.timing)


def read_fleet_status(context: Context) -> Stored[FleetStatus] | None:
    with suppress(Unreadable):
        return layout.FLEET_SWEEP.get(context.store, layout.FLEET)
    return None
