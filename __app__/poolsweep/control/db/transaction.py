"""One conditional batch, with the events that explain it."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

from poolsweep.control.context import Context
from poolsweep.control.jobs.rows import MOVES
from poolsweep.control.wakeups import wake
from poolsweep.model import ids
from poolsweep.model.base import Reason
from poolsweep.model.core.event import Entry, Event, Kind
from poolsweep.model.core.job import Moves
from poolsweep.model.core.states import IllegalMove, TaskState
from poolsweep.scheduling.wakeups import Audience
from poolsweep.store import layout
from poolsweep.store.port import ANY, BATCH_BYTES, BATCH_ROWS, Conflict, StoreError, Write

Result = TypeVar("Result")

_SENDS = 3
_TRIES = 12
_LOG_ROWS = 2
"""The events take one row in the log and one in the outbox."""
_EVENT_BYTES = 8000
_log = logging.getLogger("poolsweep.events")


@dataclass(slots=True)
class Guard:
    """A row on which a decision rests, for any number of batches to require.

    The store cannot just check a row's version, so each of those batches writes the row again.
    """

    write: Write


class _Move(NamedTuple):
    run: str
    old: TaskState
    new: TaskState


class Outdated(Exception):
    """A guard's row has changed. Trying the batch again is no use: the decision is void."""

    def __init__(self, key: str) -> None:
        super().__init__(f"row {key} has changed")
        self.key = key


class Transaction:
    """Collects writes and events for one partition, and commits all of them or none."""

    def __init__(self, context: Context, pool: str | None, actor: str) -> None:
        """Without a pool, the batch is for the fleet's partition."""
        self.context = context
        self.pool = pool
        self.partition = layout.pool_partition(pool) if pool else layout.FLEET
        self.actor = actor
        self.now = context.clock()
        self.writes: dict[str, Write] = {}
        self.events: list[Event] = []
        self.expires: list[str] = []
        self.wakes: set[Audience] = set()
        """The pool's nodes that are woken once the batch has landed."""
        self._guards: dict[str, Guard] = {}
        self._nodes: set[str] = set()
        self._moves: dict[str, _Move] = {}
        self._bytes = 0
        self._write_id = ""
        self._etags: dict[str, str] = {}

    def add(self, *writes: Write) -> None:
        for write in writes:
            self.writes[write.key] = write
            self._bytes += write.weight

    def require(self, guard: Guard | None) -> None:
        """Makes the commit fail with Outdated if the guard's row has changed."""
        if guard:
            self._guards[guard.write.key] = guard
            self.writes[guard.write.key] = guard.write

    def emit(
        self, kind: Kind, what: str, subject: str, reason: Reason, **data: float | str
    ) -> None:
        if not self.context.keeps_log:
            return
        self.events.append(Event(kind=kind, what=what, subject=subject, reason=reason, data=data))
        self._bytes += _EVENT_BYTES
        if kind == "node":
            self._nodes.add(subject)

    def count(self, run: str, task_id: str, old: TaskState, new: TaskState) -> None:
        """Notes a task's move for its run's counts. As with its row, the last save holds."""
        earlier = self._moves.get(task_id)
        self._moves[task_id] = _Move(run, earlier.old if earlier else old, new)

    def expire(self, key: str) -> None:
        """Has a row purged when this batch's events are."""
        self.expires.append(key)

    def child(self) -> Self:
        """An empty batch, to be merged into this one if it fits."""
        return type(self)(self.context, self.pool, self.actor)

    def has_room_for(self, other: "Transaction", spare_rows: int = 0) -> bool:
        rows = sum(len(part.writes) + len(part._nodes) for part in (self, other))
        rows += len({move.run for part in (self, other) for move in part._moves.values()})
        guards = sum(guard.write.weight for guard in (self._guards | other._guards).values())
        return rows + _LOG_ROWS + spare_rows <= BATCH_ROWS and (
            self._bytes + other._bytes + guards <= BATCH_BYTES - spare_rows * 200_000
        )

    def overlaps(self, other: "Transaction") -> bool:
        """Whether both change the same row."""
        return bool((self.writes.keys() & other.writes.keys()) - self._guards.keys())

    def merge(self, other: "Transaction") -> None:
        self.writes.update(other.writes)
        self.events += other.events
        self.expires += other.expires
        self.wakes |= other.wakes
        self._guards |= other._guards
        self._nodes |= other._nodes
        for task_id, move in other._moves.items():
            self.count(move.run, task_id, move.old, move.new)
        self._bytes += other._bytes

    def commit(self) -> None:
        """Raises Conflict or Outdated if a row has changed. After StoreError it may have landed."""
        self._write_id = self.context.new_id(16)
        self.writes.update((key, guard.write) for key, guard in self._guards.items())
        writes = [*self._log_rows(), *self._moves_rows(), *self.writes.values()]
        if not writes:
            return
        unsure = False
        for sends_left in reversed(range(_SENDS)):
            try:
                self._etags = self.context.store.apply(self.partition, writes, self._write_id)
                break
            except Conflict as conflict:
                # After a lost reply, the rival may be our own first send.
                if unsure and self._landed(writes):
                    break
                if conflict.key in self._guards:
                    raise Outdated(conflict.key) from None
                raise
            except StoreError:
                unsure = True
                if self._landed(writes):
                    break
                if not sends_left:
                    raise
        self._announce()
        if self.pool:
            wake(self.context, self.pool, self._audiences())
        for key, guard in self._guards.items():
            with suppress(Conflict):  # It has changed since, so the guard's next batch must fail.
                guard.write = guard.write._replace(etag=self.etag_of(key))

    def etag_of(self, key: str) -> str:
        """The version that this batch wrote."""
        if key in self._etags:
            return self._etags[key]
        row = self.context.store.get(self.partition, key)
        if row is None or row.write_id != self._write_id:
            raise Conflict(key)
        return row.etag

    def _landed(self, writes: list[Write]) -> bool:
        """Whether a send with no reply took effect. Each row keeps its last write's id."""
        witness = next((write for write in writes if write.body is not None), None)
        row = self.context.store.get(self.partition, witness.key) if witness else None
        return row is not None and row.write_id == self._write_id

    def _audiences(self) -> set[Audience]:
        """A queued task or a changed pool may give any idle node work."""
        put = (key for key, write in self.writes.items() if write.body and key not in self._guards)
        news = any(key.startswith((layout.QUEUE.prefix, layout.POOL.prefix)) for key in put)
        return self.wakes | {"idle"} if news else self.wakes

    def _log_rows(self) -> Iterator[Write]:
        if not (self.context.keeps_log and (self.events or self.expires)):
            return
        name = ids.newest_first(self.now, next(self.context.serials)) + self._write_id[:8]
        entry = Entry(
            at=self.now, actor=self.actor, events=tuple(self.events), expires=tuple(self.expires)
        )
        logged = layout.LOG.insert(name, entry)
        yield logged
        yield logged._replace(key=layout.OUTBOX.key(name))
        for node in sorted(self._nodes):
            own = tuple(event for event in self.events if event.subject == node)
            yield layout.HISTORY.insert(f"{node}:{name}", entry.replace(events=own, expires=()))

    def _moves_rows(self) -> Iterator[Write]:
        counts: dict[str, Counter[TaskState]] = defaultdict(Counter)
        for move in self._moves.values():
            counts[move.run][move.old] -= 1
            counts[move.run][move.new] += 1
        for run, changes in counts.items():
            name = f"{run}:{ids.oldest_first(self.now, next(self.context.serials))}{self._write_id}"
            yield MOVES.insert(name, Moves(run=run, counts=dict(changes), at=self.now))

    def _announce(self) -> None:
        if _log.isEnabledFor(logging.INFO):
            for event in self.events:
                about: dict[str, object] = {
                    "pool": self.pool,
                    "node": event.data.get("node"),
                    event.kind: event.subject,
                }
                level = logging.DEBUG if event.routine else logging.INFO
                _log.log(level, "%s: %s", event.type, event.reason.text, extra=about)


def retrying(context: Context, attempt: Callable[[], Result]) -> Result:
    """Calls `attempt` again after each conflict, so it must read afresh and decide afresh."""
    illegal_moves = 0
    for tries in range(_TRIES):
        try:
            return attempt()
        except IllegalMove:
            # Rows are read one by one, so a rival between two reads can make them disagree.
            # That goes away on the next try, whereas a bug does not.
            illegal_moves += 1
            if illegal_moves > 2:
                raise
        except Conflict:
            if tries > 1:
                context.sleep(context.random.uniform(0, 0.02 * tries))
    raise StoreError("The same rows are being changed by too many requests at once.")


def retrying_counted(context: Context, attempt: Callable[[int], Result]) -> Result:
    """Tells `attempt` how many conflicts it has had, so that its first try can take a chance."""
    tries = itertools.count()
    return retrying(context, lambda: attempt(next(tries)))


def delete_rows(context: Context, partition: str, keys: Iterable[str]) -> None:
    """Deletes in order, whatever the versions. A row that is already gone counts as deleted."""
    left = list(dict.fromkeys(keys))
    while left:
        batch = left[:BATCH_ROWS]
        try:
            writes = [Write(key, None, ANY) for key in batch]
            context.store.apply(partition, writes, context.new_id(16))
            del left[:BATCH_ROWS]
        except Conflict as conflict:
            left.remove(conflict.key)
