"""One tick of the timer: it sweeps every pool and runs the background jobs. Each fails alone."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from poolsweep.cloud.port import Cloud
from poolsweep.control.context import Context
from poolsweep.control.db.lookup import read_index
from poolsweep.control.db.transaction import Transaction
from poolsweep.control.fleet.pools import list_pool
from poolsweep.control.sweep.commit import SWEEP, note_alarms
from poolsweep.control.sweep.executors import Executor, one_by_one
from poolsweep.control.sweep.garbage import rare_collections
from poolsweep.control.sweep.observe import CloudSession, as_failure
from poolsweep.control.sweep.pool import Rider, sweep_pool
from poolsweep.control.sweep.rate_limiter import RateLimiter
from poolsweep.model.base import Time, because
from poolsweep.model.cloud import Failure, SetInfo
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.pool_status import FleetStatus, PoolStatus
from poolsweep.model.core.states import PoolState
from poolsweep.model.spec.fleet import PoolSpec, is_pool_name
from poolsweep.model.spec.size import Size
from poolsweep.planner.status import raised
from poolsweep.store import layout
from poolsweep.store.port import Conflict, Row

_ORPHAN_SEARCH_EVERY = 600
_SIGN_OF_LIFE_EVERY = 60
_STORE_IS_NEW = 3600
_log = logging.getLogger("poolsweep.sweep")

Alarms = Mapping[tuple[str, str], str]
"""Messages by code and subject."""


@dataclass
class Tick:
    """One run of the timer."""

    at: Time
    last_at: Time
    names: list[str]
    """Of all pools, removed ones too."""
    executor: Executor
    """For a background job that has work for each pool."""
    pools: dict[str, PoolStatus] = field(default_factory=dict)
    """The status of those that exist and were swept."""
    errors: dict[str, Exception] = field(default_factory=dict)
    in_use: set[str] = field(default_factory=set)
    """The features that an earlier job found to be set up, which saves a later one the read."""
    rows: list[Row] = field(default_factory=list)
    """Features' rows in the fleet's partition from `1a` to `1o`, which cost no further request."""
    rider: Rider | None = None
    """A job before the sweeps may set it."""
    events_are_urgent: bool = False
    """Kept from one tick to the next."""
    due_at: Time | None = None
    """The earliest time at which a background job has something to do."""

    def wake(self, at: Time) -> None:
        self.due_at = at if self.due_at is None else min(at, self.due_at)

    def passes(self, period: float, phase: float = 0) -> bool:
        """True in one tick of each period. Jobs take different phases, from 0 to 1."""
        return (self.at / period - phase) // 1 != (self.last_at / period - phase) // 1

    @property
    def next_at(self) -> Time | None:
        """Unless something happens, no sweep before this time will decide anything."""
        times = [pool.next_at for pool in self.pools.values() if pool.next_at is not None]
        times += [] if self.due_at is None else [self.due_at]
        return self.at if self.errors else min(times, default=None)


BackgroundJob = Callable[[Context, Tick], Alarms | None]
"""Work for the timer beside the pools. It returns the alarms that it wants to stand."""


@rare_collections()
def sweep_fleet(
    context: Context,
    cloud: Cloud,
    *,
    probe: Callable[[], bool] = lambda: True,
    executor: Executor = one_by_one,
    before: Sequence[BackgroundJob] = (),
    after: Sequence[BackgroundJob] = (),
) -> Tick:
    """`probe` tells whether the HTTP side answers."""
    started = context.clock()
    stored, names, rows = read_index(context)
    last = stored.value if stored else FleetStatus()
    session = CloudSession(context, cloud, RateLimiter(context, stored), executor)
    tick = Tick(started, last.at, names, executor, rows=rows)
    tick.events_are_urgent = last.events_are_urgent
    alarms = _run_jobs(session, tick, before)

    orphaned_sets, searched = _find_orphaned_sets(session, tick, last)
    probe = cache(probe)
    sweep = partial(sweep_pool, session, probe=probe, rider=tick.rider)
    jobs = [partial(sweep, name, orphaned_sets[name]) for name in names]
    for name, result in zip(names, executor(jobs, context.timing.lock_ttl), strict=True):
        if isinstance(result, Exception):
            tick.errors[name] = result
            alarms["sweep_failed", name] = _report(f"The sweep of {name}", result, name)
        elif result:
            tick.pools[name] = result
    alarms |= _run_jobs(session, tick, after)

    def new_status(transaction: Transaction, row: FleetStatus) -> FleetStatus:
        standing = raised(row.alarms, alarms, transaction.now)
        note_alarms(transaction, row.alarms, standing)
        listed_at = started if searched else row.sets_listed_at
        return row.replace(
            at=started,
            first_at=row.first_at or started,
            seconds=transaction.now - started,
            sets_listed_at=listed_at,
            events_are_urgent=tick.events_are_urgent,
            alarms=standing,
        )

    session.rate_limiter.save(new_status)
    if tick.passes(_SIGN_OF_LIFE_EVERY):  # Azure's alert looks for this line, and each is billed.
        _log.info("sweep finished")
    return tick


def _find_orphaned_sets(
    session: CloudSession, tick: Tick, last: FleetStatus
) -> tuple[dict[str, list[SetInfo]], bool]:
    """Now and then lists all scale sets with our tag, by pool. Also returns whether it did."""
    timing = session.context.timing
    found: dict[str, list[SetInfo]] = defaultdict(list)
    if tick.at < last.sets_listed_at + timing.scaled(_ORPHAN_SEARCH_EVERY):
        return found, False
    call = partial(session.rate_limiter.call, "read", "list_sets", session.cloud.list_sets)
    sets = as_failure(session.executor([call], session.patience)[0])
    for info in () if isinstance(sets, Failure) else sets:
        if is_pool_name(info.pool):
            found[info.pool].append(info)
    # A store that is new may be the wrong one, or may be waiting for a restore.
    store_is_new = tick.at < (last.first_at or tick.at) + timing.scaled(_STORE_IS_NEW)
    for name in sorted(found.keys() - tick.names):
        if store_is_new or session.context.why_read_only():
            _log.warning(
                "Azure has scale sets of a pool that the store lacks", extra={"pool": name}
            )
        else:
            _halt_unknown_pool(session.context, found[name][0])
            tick.names.append(name)
    return found, True


def _halt_unknown_pool(context: Context, info: SetInfo) -> None:
    list_pool(context, info.pool)
    transaction = Transaction(context, info.pool, SWEEP)
    reason = because("stray", f"The scale set {info.name} belongs to no known pool.")
    spec = PoolSpec(sizes=(Size(name=info.size),), max=0)
    pool = Pool(
        name=info.pool, spec=spec, state=PoolState.HALT, reason=reason, created_at=transaction.now
    )
    transaction.add(layout.POOL.insert("", pool))
    transaction.emit("pool", pool.state, pool.name, reason)
    with suppress(Conflict):
        transaction.commit()


def _run_jobs(
    session: CloudSession, tick: Tick, jobs: Sequence[BackgroundJob]
) -> dict[tuple[str, str], str]:
    alarms: dict[tuple[str, str], str] = {}
    results = session.executor(
        [partial(job, session.context, tick) for job in jobs], session.patience
    )
    for job, result in zip(jobs, results, strict=True):
        if isinstance(result, Exception):
            name = getattr(job, "__name__", type(job).__name__).replace("_", " ")
            alarms["chore_failed", name] = _report(f"The background job '{name}'", result, None)
        else:
            alarms.update(result or {})
    return alarms


def _report(what: str, error: Exception, pool: str | None) -> str:
    _log.error("%s failed", what, exc_info=error, extra={"pool": pool})
    return f"{what} failed. {type(error).__name__}: {str(error)[:300]}"
