"""Where each kind of row lives, and how it is read and written.

A pool is a partition, so one batch can change a node, its task and the log. Heartbeats and output
have partitions of their own. What belongs to no pool is in the partition `fleet`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from poolsweep.model import ids
from poolsweep.model.base import Record
from poolsweep.model.core.event import Entry
from poolsweep.model.core.job import Job, Member, Pointer, Receipt
from poolsweep.model.core.node import Disk, ExecResult, Heartbeat, Node
from poolsweep.model.core.pool import Listed, Pool
from poolsweep.model.core.pool_status import FleetStatus, PoolStatus
from poolsweep.model.core.queue import Seat, Stop
from poolsweep.model.core.scale_set import ScaleSet
from poolsweep.model.core.spend import Ledger, Spending
from poolsweep.model.core.task import DeferredTaskUpdate, Secrets, Task, Waiting
from poolsweep.model.core.token import Token
from poolsweep.model.wire.agent import OutputChunk
from poolsweep.store.port import ANY, NEW, Row, Store, Write, scan

FORMAT = 1
FLEET = "fleet"
END = "~"
"""Sorts after every character that a key has."""

Value = TypeVar("Value", bound=Record)


def pool_partition(pool: str) -> str:
    return f"pool:{pool}"


def heartbeat_partition(pool: str) -> str:
    return f"beat:{pool}"


def output_partition(pool: str) -> str:
    return f"output:{pool}"


class Unreadable(Exception):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"The stored row {key} cannot be read: {cause}.")
        self.key = key


class _Unencoded(str):
    """Passes for a row's text, and holds its value instead."""

    __slots__ = ("value",)
    value: Any


_encodes = ContextVar("encodes", default=True)


@contextmanager
def unencoded() -> Iterator[None]:
    """Saves writing and parsing JSON, for a store that hands back the very body that it got."""
    token = _encodes.set(False)
    try:
        yield
    finally:
        _encodes.reset(token)


class Stored(NamedTuple, Generic[Value]):
    """A value, and the version of the row that it was read from."""

    value: Value
    key: str
    etag: str

    def replaced(self, value: Value) -> Write:
        return Write(self.key, encode(value), self.etag, FORMAT)

    def deleted(self) -> Write:
        return Write(self.key, None, self.etag)


@dataclass(frozen=True, slots=True)
class Rows(Generic[Value]):
    """One kind of row. A row's name is its key without the prefix."""

    prefix: str
    type: type[Value]
    remembered: int = 0
    """How many texts stay parsed, for rows that are read far more often than they change."""
    secret: bool = False
    """Removing such a row leaves no trace of it."""

    def key(self, name: str = "") -> str:
        return self.prefix + name

    def insert(self, name: str, value: Value) -> Write:
        return Write(self.key(name), encode(value), NEW, FORMAT)

    def upsert(self, name: str, value: Value) -> Write:
        return Write(self.key(name), encode(value), ANY, FORMAT)

    def remove(self, name: str) -> Write:
        """Deletes a row that is known to exist, whatever its version."""
        return Write(self.key(name), None, ANY, erases=self.secret)

    def decode(self, row: Row) -> Stored[Value]:
        key, body, row_format, _, etag = row
        if row_format > FORMAT:
            raise Unreadable(key, f"a later release wrote it, in format {row_format}")
        try:
            return Stored(self.value_of(body), key, etag)
        except ValidationError as error:
            raise Unreadable(key, error.errors()[0]["msg"]) from None

    def value_of(self, body: str) -> Value:
        value: Value = (
            body.value if type(body) is _Unencoded else _parser(self.type, self.remembered)(body)
        )
        return value

    def get(self, store: Store, partition: str, name: str = "") -> Stored[Value] | None:
        row = store.get(partition, self.key(name))
        return self.decode(row) if row else None

    def scan(
        self,
        store: Store,
        partition: str,
        under: str = "",
        *,
        start: str = "",
        end: str = END,
        limit: int | None = None,
        step: int | None = None,
    ) -> Iterator[Stored[Value]]:
        """The readable rows whose names start with `under`, from `under + start` on."""
        base = self.key(under)
        for row in scan(store, partition, base + start, base + end, limit, step):
            try:
                yield self.decode(row)
            except Unreadable:
                continue


@cache
def _parser(kind: type[Record], remembered: int) -> Callable[[str], Any]:
    # Settings are strict when a person writes them, but a later release may have stored more.
    return lru_cache(remembered)(partial(kind.model_validate_json, extra="ignore"))


def encode(value: Record) -> str:
    if not _encodes.get():
        body = _Unencoded(type(value).__name__)
        body.value = value
        return body
    # A pool and a scale set store their defaults too, so a later release cannot change them.
    return value.model_dump_json(exclude_defaults=not isinstance(value, Pool | ScaleSet))


# In a pool's partition. A sweep reads the first seven as one range, in this order. The range goes
# on through the features' `pool_rows` to the queue's timeouts.
POOL = Rows("0pool", Pool, remembered=256)
SWEEP = Rows("1sweep", PoolStatus, remembered=16)
LEDGER = Rows("2ledger", Ledger)
DEFERRED_UPDATES = Rows("2owed:", DeferredTaskUpdate)  # by task id, and then in order
STOPS = Rows("2stop:", Stop)  # by run id
SETS = Rows("3set:", ScaleSet, remembered=64)
NODES = Rows("4node:", Node, remembered=2048)
QUEUE = Rows("queue:", Waiting)  # through control/tasks/queue.py
SEATS = Rows("seat:", Seat)  # by team, through control/tasks/seats.py
TASKS = Rows("task:", Task)  # newest first
TASK_IDS = Rows("id:", Pointer)  # by id, for prefixes
SECRETS = Rows("secret:", Secrets, secret=True)  # by task id, through control/secrets/encryption.py
KEYS = Rows("key:", Pointer)  # by `key_name` in control/jobs/rows.py
RECEIPTS = Rows("receipt:", Receipt)
JOBS = Rows("job:", Job)  # release 0.1.0's unfinished runs, until a sweep moves them to RUNS
RUNS = Rows("run:", Job)  # by run id, which is newest first
LAST_RUNS = Rows("last:", Pointer)  # the latest run of each name, by `team_digest`
MEMBERS = Rows("member:", Member)  # by `member_name`
GONE = Rows("gone:", Node)  # deleted nodes, by id
DISKS = Rows("disk:", Disk)
EXECS = Rows("exec:", ExecResult)
DAYS = Rows("day:", Spending)

# In a pool's partition and in the fleet's.
LOG = Rows("log:", Entry)  # newest first
HISTORY = Rows("history:", Entry)  # a node's share of the log, by its id and then as the log
# All keys that start with "out" are read as one range, with subscribers' own rows among them.
OUTBOX = Rows("outbox:", Entry)  # as the log, until subscribers have received it

# In the fleet's partition. The timer reads the first two as one range.
FLEET_SWEEP = Rows("0sweep", FleetStatus)
POOLS = Rows("1pool:", Listed)
TOKENS = Rows("token:", Token)

HEARTBEATS = Rows("", Heartbeat, remembered=2048)  # by node id
OUTPUT = Rows("", OutputChunk)  # by `chunk_name`


def members_of(run: str, *, final: bool) -> str:
    """Unfinished members sort first, so a scan that races a task's end still meets it."""
    return f"{run}:{final:d}:"


def member_name(task: Task) -> str:
    return members_of(task.run or "", final=task.state.final) + ids.newest_task_first(task.id)


def chunk_name(chunk: OutputChunk) -> str:
    return f"{chunk.source}:{chunk.attempt:04}:{chunk.offset:08x}"
