"""Reading, finding and writing runs. Whoever first notices that a run has ended records that."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from poolsweep.control.context import Context
from poolsweep.control.db.transaction import Transaction
from poolsweep.control.jobs.counts import all_with_counts
from poolsweep.control.jobs.names import team_in
from poolsweep.control.jobs.runs import is_run_id
from poolsweep.control.sweep.commit import SWEEP
from poolsweep.features.pipelines import rules
from poolsweep.features.pipelines.layout import (
    NAMES,
    RUNS,
    SECRETS,
    STEM,
    UNFINISHED,
    named,
    unfinished_entry,
)
from poolsweep.features.pipelines.records import PipelineRun, Unfinished
from poolsweep.model.base import Time
from poolsweep.model.core.job import Job
from poolsweep.model.core.token import Token
from poolsweep.model.errors import NotFound, WrongState
from poolsweep.model.spec.teams import DEFAULT_TEAM
from poolsweep.model.wire.pipelines import PipelineState
from poolsweep.store import layout
from poolsweep.store.layout import FLEET, Stored
from poolsweep.store.port import Conflict

_RUNS_SEARCHED = 200


class Seen(NamedTuple):
    stored: Stored[PipelineRun]
    run: PipelineRun
    """As it is now."""
    jobs: rules.Jobs


def read(context: Context, run_id: str) -> Stored[PipelineRun]:
    if stored := RUNS.get(context.store, FLEET, run_id):
        return stored
    raise NotFound(f"The pipeline's run {run_id} has been purged.")


def read_jobs(context: Context, run: PipelineRun) -> dict[str, Job]:
    """With two requests for each pool and launch, however many steps there are."""
    wanted, jobs = {step.job for step in run.steps}, dict[str, Job]()
    for pool, stem in sorted({(step.pool, step.job[:STEM]) for step in run.steps}):
        rows = layout.RUNS.scan(context.store, layout.pool_partition(pool), stem)
        found = [row.value for row in rows if row.value.run in wanted]
        jobs |= {job.run: job for job in all_with_counts(context, found)}
    return jobs


def observe(context: Context, stored: Stored[PipelineRun]) -> Seen:
    """Also records the ends of steps and of the run, unless a launch is using the row."""
    before, jobs = stored.value, read_jobs(context, stored.value)
    run = rules.observed(before, jobs, context.clock())
    if not run.launching and _outcome(run) != _outcome(before) and not context.why_read_only():
        with suppress(Conflict, WrongState):
            transaction = Transaction(context, None, SWEEP)
            save(transaction, stored, run)
            stored = committed(transaction, run)
    return Seen(stored, run, jobs)


def current(context: Context, run_id: str) -> PipelineRun | None:
    """None once it has been purged."""
    stored = RUNS.get(context.store, FLEET, run_id)
    return observe(context, stored).run if stored else None


def save(
    transaction: Transaction,
    before: Stored[PipelineRun] | None,
    run: PipelineRun,
    due_at: Time = 0,
) -> None:
    """Every change of a run comes through here. The timer leaves it alone until `due_at`."""
    store, old = transaction.context.store, before.value if before else None
    transaction.add(before.replaced(run) if before else RUNS.insert(run.run, run))
    if old is None or old.state != run.state:
        about = {"cron": run.cron, "team": run.team != DEFAULT_TEAM and run.team}
        data = {key: value for key, value in about.items() if value}
        transaction.emit("pipeline", run.state, run.name, run.reason, run=run.run, **data)

    entry = UNFINISHED.get(store, FLEET, unfinished_entry(run))
    own = entry if entry and entry.value.run == run.run else None
    if run.state.final:
        transaction.add(*[own.deleted()] if own else [])
    elif entry and not own:
        if before and read(transaction.context, run.run).etag != before.etag:
            raise Conflict(before.key)  # It has ended meanwhile, and the next run has begun.
        raise still_running(run.name, entry.value.run)
    else:
        busy = run.state != PipelineState.RUNNING
        value = Unfinished(run=run.run, due_at=due_at if busy else None)
        transaction.add(
            own.replaced(value) if own else UNFINISHED.insert(unfinished_entry(run), value)
        )
    if not run.launching and store.get(FLEET, SECRETS.key(run.run)):
        transaction.add(SECRETS.remove(run.run))


def committed(transaction: Transaction, run: PipelineRun) -> Stored[PipelineRun]:
    transaction.commit()
    return Stored(run, RUNS.key(run.run), transaction.etag_of(RUNS.key(run.run)))


def still_running(name: str, run_id: str) -> WrongState:
    message = (
        f"The pipeline {name} has a run that has not finished ({run_id}), and its steps' job names"
        f" are taken. Wait for it, end it with `poolsweep pipeline stop {name}`, or rename it."
    )
    return WrongState(message, field="name", code="pipeline_running")


def sees(caller: Token, run: PipelineRun) -> bool:
    return all(map(caller.sees, run.pools))


def find(
    context: Context, caller: Token, text: str, team: str | None = None
) -> Stored[PipelineRun]:
    """The run with this id, whatever its team, or else the latest of the team's pipeline `text`."""
    stored = RUNS.get(context.store, FLEET, text) if is_run_id(text) else None
    if stored and sees(caller, stored.value):
        return stored
    if stored := latest(context, caller, text, team):
        return stored
    team = team or (None if caller.team == DEFAULT_TEAM else caller.team)
    lacks = f"The team {team} has" if team else "There is"
    hint = "`poolsweep pipeline list` has every run's id."
    raise NotFound(f"{lacks} no pipeline {text[:128]!r}. {hint}", field="pipeline")


def latest(
    context: Context, caller: Token, name: str, team: str | None = None
) -> Stored[PipelineRun] | None:
    for stored in of_name(context, name):
        if sees(caller, run := stored.value):
            teams = [team] if team else [caller.team, team_for(context, caller, run.pools)]
            if run.team in teams:
                return stored
    return None


def of_name(context: Context, name: str) -> Iterator[Stored[PipelineRun]]:
    """The latest runs of that name, newest first and of every team."""
    for entry in NAMES.scan(context.store, FLEET, named(name), limit=_RUNS_SEARCHED, step=4):
        if stored := RUNS.get(context.store, FLEET, entry.value.id):
            yield stored


def team_for(context: Context, caller: Token, pools: list[str]) -> str:
    """As with jobs, pools without `teams` have only one set of names."""
    has_teams = any(team_in(context, caller, pool) != DEFAULT_TEAM for pool in pools)
    return caller.team if has_teams else DEFAULT_TEAM


def _outcome(run: PipelineRun) -> object:
    return run.state, [step.state if step.state.final else None for step in run.steps]
