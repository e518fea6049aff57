"""In each tick, turns the outbox's events into deliveries and starts those that are due."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

from poolsweep.control.db.transaction import Transaction
from poolsweep.control.queries.lists import logged
from poolsweep.control.queries.views import event_view
from poolsweep.control.sweep.fleet import Alarms, Tick
from poolsweep.control.sweep.subscriber import OwnRows, Subscriber
from poolsweep.features.webhooks.dispatcher import deliver
from poolsweep.features.webhooks.queue import FLAGS, WEBHOOKS, enqueue
from poolsweep.features.webhooks.records import Webhook
from poolsweep.model.core.event import Entry
from poolsweep.store import layout
from poolsweep.store.layout import Rows, Stored, Unreadable, Value
from poolsweep.store.port import scan

_ALARMING_FAILURES = 10
_WAIT_SECONDS = 0.5


class Notifier(Subscriber):
    """Deliveries are stored before their events leave the outbox, so each is sent at least once."""

    @cached_property
    def _webhooks(self) -> list[Webhook]:
        return [stored.value for stored in _readable(WEBHOOKS, self.fleet_rows).values()]

    def is_urgent(self) -> bool:
        return bool(self._webhooks)

    def receive(
        self, transaction: Transaction, entries: Sequence[Stored[Entry]], rows: OwnRows
    ) -> None:
        if self._webhooks:
            pool = transaction.pool
            named = ((row.key.removeprefix(layout.OUTBOX.prefix), row.value) for row in entries)
            items = (item for name, entry in named for item in logged(name, pool, entry))
            enqueue(self.context, self._webhooks, [event_view(item) for item in items])

    def finish(self, tick: Tick, *, received: bool) -> Alarms:
        context, rows = self.context, self.fleet_rows
        if self._webhooks and received:  # Read again, so that new deliveries go out in this tick.
            keys = FLAGS.key(), WEBHOOKS.key(layout.END)
            rows = {row.key: row for row in scan(context.store, layout.FLEET, *keys)}
        now, webhooks, jobs = context.clock(), _readable(WEBHOOKS, rows), []
        for name, flag in _readable(FLAGS, rows).items():
            webhook = webhooks.get(name)
            if webhook is None and WEBHOOKS.key(name) in rows:
                continue  # An unreadable webhook keeps its deliveries.
            if webhook is None or now >= max(flag.value.due_at, webhook.value.busy_until):
                jobs.append(partial(deliver, context, webhook, flag))
        # Those that take longer than a moment are left to finish by themselves.
        tick.executor(jobs, context.timing.scaled(_WAIT_SECONDS))
        enabled = (hook for hook in self._webhooks if hook.disabled_at is None)
        failing = (hook for hook in enabled if hook.failures >= _ALARMING_FAILURES)
        text = "The webhook {0.id} takes no messages. {0.last_error}"
        return {("webhook_failing", hook.id): text.format(hook) for hook in failing}


def _readable(kind: Rows[Value], rows: OwnRows) -> dict[str, Stored[Value]]:
    """The rows of one kind, by name."""
    found = {}
    for key, row in rows.items():
        if key.startswith(kind.prefix):
            with suppress(Unreadable):
                found[key.removeprefix(kind.prefix)] = kind.decode(row)
    return found
