"""Finding pools, tasks and nodes by what a person typed, among those that their token may see."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import NamedTuple, TypeVar

from poolsweep.control.context import Context
from poolsweep.model import ids
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.pool_status import UNSWEPT, FleetStatus, PoolStatus
from poolsweep.model.core.task import Task
from poolsweep.model.core.token import Token
from poolsweep.model.errors import Invalid, NotFound
from poolsweep.store import layout
from poolsweep.store.layout import Rows, Stored, Unreadable, Value
from poolsweep.store.port import Row, scan

Item = TypeVar("Item")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Index(NamedTuple):
    """The start of the fleet's partition."""

    status: Stored[FleetStatus] | None
    pools: list[str]
    """The names of all pools, removed ones too."""
    feature_rows: list[Row]


def read_index(context: Context) -> Index:
    """In one request. An unreadable status counts as none yet."""
    status, pools, feature_rows = None, [], []
    end = layout.POOLS.key(layout.END)
    for row in scan(context.store, layout.FLEET, layout.FLEET_SWEEP.key(), end):
        if row.key.startswith(layout.POOLS.prefix):
            pools.append(row.key.removeprefix(layout.POOLS.prefix))
        elif row.key == layout.FLEET_SWEEP.key():
            with suppress(Unreadable):
                status = layout.FLEET_SWEEP.decode(row)
        else:
            feature_rows.append(row)
    return Index(status, pools, feature_rows)


def pool_names(context: Context, caller: Token | None = None, only: str | None = None) -> list[str]:
    """The pools that the caller may see. A removed one counts while its history is kept."""
    if caller and only:
        caller.require_pool(only)
    listed = [row.value.name for row in layout.POOLS.scan(context.store, layout.FLEET)]
    if only and only not in listed:
        raise _no_pool(context, caller, only)
    return [name for name in listed if only in (None, name) and (not caller or caller.sees(name))]


def in_each_pool(context: Context, pools: Sequence[str], read: Callable[[str], Item]) -> list[Item]:
    """What `read` gives for each, in order. Each pool is a partition, so the reads overlap."""
    if (width := min(len(pools), context.reads_at_once)) <= 1:
        return [read(pool) for pool in pools]
    with ThreadPoolExecutor(width, "read") as threads:
        futures = [threads.submit(copy_context().run, read, pool) for pool in pools]
        return [future.result() for future in futures]


def read_pool(context: Context, name: str) -> tuple[Stored[Pool] | None, PoolStatus]:
    """A pool's row and its status, in one request. An unreadable status counts as none yet."""
    pool, pool_status = None, UNSWEPT
    if _NAME.fullmatch(name):
        partition = layout.pool_partition(name)
        for row in scan(context.store, partition, layout.POOL.key(), layout.LEDGER.key()):
            if row.key == layout.POOL.key():
                pool = layout.POOL.decode(row)
            else:
                with suppress(Unreadable):
                    pool_status = layout.SWEEP.decode(row).value
    return pool, pool_status


def live_pools(context: Context, caller: Token | None = None) -> Iterator[tuple[Pool, PoolStatus]]:
    return live_among(context, pool_names(context, caller))


def live_among(context: Context, names: Sequence[str]) -> Iterator[tuple[Pool, PoolStatus]]:
    def read(name: str) -> tuple[Stored[Pool] | None, PoolStatus]:
        try:
            return read_pool(context, name)
        except Unreadable:
            return None, UNSWEPT  # The sweep raises the alarm.

    for pool, pool_status in in_each_pool(context, names, read):
        if pool and not pool.value.removed:
            yield pool.value, pool_status


def find_pool(context: Context, caller: Token, name: str | None) -> tuple[Stored[Pool], PoolStatus]:
    """Without a name, it is the pool of the caller's token, or else the fleet's only pool."""
    name = name or caller.pool or _only_pool(context, caller)
    caller.require_pool(name)
    pool, pool_status = read_pool(context, name)
    if pool is None or pool.value.removed:
        raise _no_pool(context, caller, name)
    return pool, pool_status


def read_task(context: Context, pool: str, task_id: str) -> Stored[Task] | None:
    """The task with this whole id. Any other text gives None."""
    if not ids.is_task_id(task_id):
        return None
    name = ids.newest_task_first(task_id)
    stored = layout.TASKS.get(context.store, layout.pool_partition(pool), name)
    return stored if stored and stored.value.id == task_id else None


def find_task(context: Context, caller: Token, text: str) -> Stored[Task]:
    return find_tasks(context, caller, [text])[0]


def find_tasks(context: Context, caller: Token, texts: list[str]) -> list[Stored[Task]]:
    names = pool_names(context, caller)
    return [_find_task(context, names, text.lower()) for text in texts]


def find_node(context: Context, caller: Token, text: str) -> tuple[str, Stored[Node]]:
    """Its pool and its row. A deleted node is found while its history is kept."""
    text = text.lower()
    names = pool_names(context, caller) if _NAME.fullmatch(text) else []
    return find_by_prefix(context, "node", text, names, layout.NODES, layout.GONE)


def find_by_prefix(
    context: Context, kind: str, text: str, pools: Sequence[str], *places: Rows[Value]
) -> tuple[str, Stored[Value]]:
    """The pool and the row whose id is or starts with `text`, in the first place that has any."""

    def matches(rows: Rows[Value], pool: str) -> list[tuple[str, tuple[str, Stored[Value]]]]:
        found = rows.scan(context.store, layout.pool_partition(pool), text, limit=2)
        return [(stored.key.removeprefix(rows.prefix), (pool, stored)) for stored in found]

    each_place = (
        [match for found in in_each_pool(context, pools, partial(matches, rows)) for match in found]
        for rows in places
    )
    return one_match(kind, text, next(filter(None, each_place), []), field="id")


def one_match(
    kind: str, text: str, found: Sequence[tuple[str, Item]], field: str | None = None
) -> Item:
    """Picks from the (id, item) pairs that match what a person typed. A whole id beats a prefix."""
    found = [pair for pair in found if pair[0] == text] or found
    if not found:
        raise NotFound(f"There is no {kind} {text[:64]!r}.")
    if len(found) > 1:
        examples = f"{found[0][0]} and {found[1][0]}"
        message = f"More than one {kind} starts with {text!r}, such as {examples}."
        raise Invalid(message, field=field, code="ambiguous")
    return found[0][1]


def _find_task(context: Context, names: list[str], text: str) -> Stored[Task]:
    whole = text
    if _NAME.fullmatch(text) and not ids.is_task_id(text):
        whole = find_by_prefix(context, "task", text, names, layout.TASK_IDS)[1].value.id
    for name in names:
        # An id ends with a mark of its pool, so the other pools need not be read.
        if whole.endswith(ids.pool_mark(name)) and (stored := read_task(context, name, whole)):
            return stored
    raise NotFound(f"There is no task {text[:64]!r}.")


def _only_pool(context: Context, caller: Token) -> str:
    names = [pool.name for pool, _ in live_pools(context, caller)]
    if not names:
        raise NotFound("There is no pool yet. Apply a fleet file first.", field="pool")
    if len(names) > 1:
        raise Invalid(f"Name a pool: there are {', '.join(names)}.", field="pool")
    return names[0]


def _no_pool(context: Context, caller: Token | None, name: str) -> NotFound:
    others = ", ".join(pool.name for pool, _ in live_pools(context, caller))
    hint = f"The pools are {others}." if others else "Apply a fleet file first."
    return NotFound(f"There is no pool {name[:64]!r}. {hint}", field="pool")
