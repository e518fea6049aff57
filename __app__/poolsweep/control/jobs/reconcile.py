"""A sweep's work on runs. It reads only those whose tasks have moved, or whose time has come."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from poolsweep.control.context import Context
from poolsweep.control.db.bulk import read_many
from poolsweep.control.db.sharing import commit_each
from poolsweep.control.db.transaction import Guard, Outdated, Transaction
from poolsweep.control.dependencies.release import follow_news
from poolsweep.control.jobs import counts, runs
from poolsweep.control.jobs.rows import CHECKS, MOVES, NEWS, check_name, news_of
from poolsweep.control.jobs.stopping import stop_members
from poolsweep.control.sweep.commit import SWEEP
from poolsweep.control.tasks.stop import STOPPED_IN_SWEEP
from poolsweep.model.base import Reason
from poolsweep.model.core.job import Job, Moves
from poolsweep.model.core.states import JobState
from poolsweep.scheduling import jobs as rules
from poolsweep.store import layout
from poolsweep.store.layout import Stored, Unreadable
from poolsweep.store.port import Conflict, scan

_MOST_ROWS = 5000
_SECONDS = 3
"""For each of folding and checking."""


@dataclass
class _Work:
    released: list[Stored[Job]] = field(default_factory=list)
    moves: dict[str, list[Stored[Moves]]] = field(default_factory=lambda: defaultdict(list))
    """By run."""
    due: list[str] = field(default_factory=list)
    """The runs to check."""
    news: bool = False
    """There is some for runs with dependencies, or this sweep may make some."""


def reconcile_jobs(
    context: Context, pool: str, closed: Reason | None, pool_guard: Guard | None = None
) -> None:
    """`closed` is why the pool takes no more tasks."""
    work = _read(context, pool, every_run=closed is not None)
    if not (work.released or work.moves or work.due or work.news):
        return
    batch = partial(Transaction, context, pool, SWEEP)
    commit_each(_adoptions(batch, work.released), context.clock() + _SECONDS)
    _fold_all(batch, work)
    work.due += [row.value.run for row in work.released]

    due = list(read_many(context, layout.RUNS, pool, work.due))
    context.random.shuffle(due)
    until, stops_left = context.clock() + _SECONDS, STOPPED_IN_SWEEP
    for stored in due:
        work.news |= stored.value.awaited or stored.value.blocked
        with suppress(Conflict, Outdated):
            checked = _check(batch(), stored, closed, pool_guard)
            if checked.value.state == JobState.STOPPING:
                stops_left -= stop_members(context, checked, SWEEP, max(stops_left, 0))
        if context.clock() > until:
            break
    if work.news:
        follow_news(context, pool)


def _read(context: Context, pool: str, *, every_run: bool) -> _Work:
    """One request, unless there is much to do. No run's moves crowd out another's."""
    work, partition = _Work(), layout.pool_partition(pool)
    start = layout.JOBS.key()
    end = CHECKS.key(layout.END if every_run else check_name(context.clock()))
    while rows := list(scan(context.store, partition, start, end, _MOST_ROWS)):
        for row in rows:
            with suppress(Unreadable):
                if row.key.startswith(CHECKS.prefix):
                    work.due.append(CHECKS.decode(row).value.id)
                elif row.key.startswith(NEWS.prefix):
                    work.news = True
                elif row.key.startswith(MOVES.prefix):
                    moves = MOVES.decode(row)
                    work.moves[moves.value.run].append(moves)
                else:
                    work.released.append(layout.JOBS.decode(row))
        last = rows[-1].key
        if len(rows) < _MOST_ROWS or last.startswith(CHECKS.prefix):
            break
        if sum(map(len, work.moves.values())) > _MOST_ROWS:
            start = CHECKS.key()
        else:
            start = last.rpartition(":")[0] + ":" + layout.END
    return work


def _adoptions(
    batch: Callable[[], Transaction], released: list[Stored[Job]]
) -> Iterator[Transaction]:
    for stored in released:
        part = batch()
        runs.save_job(part, stored, stored.value)
        yield part


def _fold_all(batch: Callable[[], Transaction], work: _Work) -> None:
    """Runs with few moves share batches, and the others take several each."""
    reader, size, moves = batch(), runs.MOVES_IN_BATCH, work.moves
    busy: list[Stored[Job]] = []

    def folds() -> Iterator[Transaction]:
        for stored in read_many(reader.context, layout.RUNS, reader.pool or "", list(moves)):
            work.news |= stored.value.awaited
            if len(moves[stored.value.run]) > size:
                busy.append(stored)
            else:
                runs.fold(part := batch(), stored, moves[stored.value.run])
                yield part

    commit_each(folds(), reader.now + _SECONDS)
    for stored in busy:
        own = moves[stored.value.run]
        with suppress(Conflict):
            for start in range(0, len(own), size):
                job = runs.fold(part := batch(), stored, own[start : start + size])
                part.commit()
                stored = runs.as_saved(part, job)


def _check(
    transaction: Transaction, stored: Stored[Job], closed: Reason | None, pool_guard: Guard | None
) -> Stored[Job]:
    """Stops the run if it must stop, and counts it anew if its counts are in doubt."""
    context, job, now = transaction.context, stored.value, transaction.now
    if job.state.final:
        return stored
    if job.check_at is not None and job.check_at <= now:
        job = rules.concluded(job, now) if job.counts_kept else job
        if not job.state.final and _in_doubt(context, job):
            job = counts.recounted(context, job).replace(counted_at=now)
        job = job.replace(check_at=None)
        if rules.awaits_verdict(job, now):
            transaction.add(news_of(job.run))
    if not job.state.final:
        if reason := rules.why_it_must_stop(job, now):
            job = job.moved(JobState.STOPPING, reason, touched_at=now)
        elif (
            closed
            and job.state != JobState.STOPPING
            and (job.state == JobState.OPEN or job.blocked)
        ):
            job = job.moved(JobState.STOPPING, closed, touched_at=now)
            transaction.require(pool_guard)
        job = rules.concluded(job, now) if job.counts_kept else job
    if job.replace(check_at=rules.next_check(job, now)) == stored.value:
        transaction.commit()
        return stored
    job = runs.save_job(transaction, stored, job)
    transaction.commit()
    return runs.as_saved(transaction, job)


def _in_doubt(context: Context, job: Job) -> bool:
    """Whether the counts are old guesses, or show unfinished tasks that the run does not have."""
    if not job.counts_kept and context.clock() >= job.counted_at + rules.RECOUNT_EVERY:
        return True
    if (job.counts_kept and not job.unfinished) or any(
        counts.members(context, job, final=False, limit=1)
    ):
        return False
    # Moves that a fold has yet to take in explain the difference, without reading every task.
    return not (job.counts_kept and counts.pending_moves(context, job, limit=1))
