"""How a feature receives events from the outbox."""

from collections.abc import Mapping, Sequence

from poolsweep.control.context import Context
from poolsweep.control.db.transaction import Transaction
from poolsweep.control.sweep.fleet import Alarms, Tick
from poolsweep.model.core.event import Entry
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.store.layout import Stored
from poolsweep.store.port import Row

OwnRows = Mapping[str, Row]
"""By key, a partition's rows from "out0" to "out9". They are read with its outbox, at no cost."""


class Subscriber:
    """One is made for each tick."""

    writes = 0
    """The most rows that `observe` and `receive` add to a transaction."""

    def __init__(self, context: Context, fleet_rows: OwnRows) -> None:
        self.context, self.fleet_rows = context, fleet_rows

    def is_urgent(self) -> bool:
        """Whether somebody waits for the events, so that they cannot be left to the next tick."""
        return False

    def observe(self, transaction: Transaction, pool_status: PoolStatus) -> None:
        """Once for each pool that was swept. What it adds shares a batch with the first events."""

    def receive(
        self, transaction: Transaction, entries: Sequence[Stored[Entry]], rows: OwnRows
    ) -> None:
        """The transaction deletes the entries, which are one partition's and oldest first.

        So what is added to it happens exactly once, and anything else at least once.
        """

    def finish(self, tick: Tick, *, received: bool) -> Alarms:
        """Runs after all outboxes, and returns the alarms that should stand."""
        return {}
