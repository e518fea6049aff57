"""One replay: submits each recorded task at its time, and lets the pool settle."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import NamedTuple

from poolsweep.model.base import Time
from poolsweep.model.errors import Invalid
from poolsweep.model.spec.fleet import Fleet, PoolSpec
from poolsweep.model.units import show_duration
from poolsweep.sim.cloud.conditions import Conditions
from poolsweep.sim.replay.outcome import HOUR, History, Outcome, Span, hours, peak, waits_of
from poolsweep.sim.replay.shortcuts import shortcuts
from poolsweep.sim.replay.trace import Request, Trace
from poolsweep.sim.world.world import World

_STEP = 60.0
_DAY = 24 * HOUR
_TRIES = 5
_LONGEST_TAIL = HOUR


class Assumptions(NamedTuple):
    seed: int = 0
    boot_time: float = 90
    reimage_time: float = 60
    setup_time: float = 0
    evictions: float = 0
    """Per spot VM and hour."""
    sweep_every: float = 10

    @property
    def turnaround(self) -> float:
        """The longest that it takes to get a free node."""
        return max(self.boot_time, self.reimage_time) + self.setup_time + self.sweep_every


class Scenario(NamedTuple):
    pool: str
    spec: PoolSpec
    trace: Trace
    assumptions: Assumptions

    def describe(self) -> dict[str, str]:
        spec, assumed = self.spec, self.assumptions
        return {
            "sizes": ", ".join(size.key for size in spec.sizes),
            "min, warm, max": f"{spec.min}, {spec.warm}, {spec.max}",
            "idle_after": show_duration(spec.idle_after),
            "after_task": spec.after_task,
            "slots": str(spec.slots),
            "Boot time": show_duration(assumed.boot_time),
            "Reimage time": show_duration(assumed.reimage_time),
            "Setup time": show_duration(assumed.setup_time),
            "Evictions": f"{assumed.evictions:g} per spot VM hour",
            "Seed": str(assumed.seed),
        }


def replay(
    scenario: Scenario, progress: Callable[[int, int], object] = lambda done, total: None
) -> tuple[Outcome, History]:
    """`progress` is told how many of the tasks have ended."""
    world = _world(scenario)
    with shortcuts(world, scenario.spec):
        return _play(world, scenario, progress)


def _play(
    world: World, scenario: Scenario, progress: Callable[[int, int], object]
) -> tuple[Outcome, History]:
    pool, spec, trace, assumed = scenario
    world.apply(Fleet(pools={pool: spec}))
    began, total = world.now, len(trace.requests)
    submitted: dict[str, Time] = {}
    refused: list[Request] = []

    def submit(request: Request) -> None:
        needs = {"cpus": request.cpus, "memory": request.memory, "priority": request.priority}
        try:
            submitted[world.submit(pool, request.duration, **needs)] = world.now
        except Invalid:
            refused.append(request)

    for request in trace.requests:
        world.at(request.submitted_at, partial(submit, request))
    last_arrival = last_news = trace.requests[-1].submitted_at
    patience, ended = _patience(scenario), 0
    while world.now < last_arrival or (world.unfinished and world.now < last_news + patience):
        world.run_for(_STEP)
        before, ended = ended, len(submitted) + len(refused) - len(world.unfinished)
        if ended > before:
            last_news = max(last_news, world.now)
        progress(ended, total)

    # Idle nodes are paid for until they go.
    latest = world.now + spec.idle_after + assumed.turnaround + _LONGEST_TAIL
    world.run_for(assumed.sweep_every)
    while world.now < latest and len(list(world.region.vms())) > world.summary(pool).wanted:
        world.run_for(assumed.sweep_every)
    history = _history(world, spec, began, submitted)
    return _outcome(world, scenario, history, len(refused)), history


def _patience(scenario: Scenario) -> float:
    """If no task ends for this long, a cap or evictions will keep the rest from ever ending."""
    spec = scenario.spec
    closed = 8 * _DAY if spec.schedules else _DAY if spec.budget else 0
    longest = max(request.duration for request in scenario.trace.requests)
    return closed + HOUR + _TRIES * (longest + scenario.assumptions.turnaround)


def _world(scenario: Scenario) -> World:
    """Starts early enough for `warm` and `min` to be ready, at a random point between sweeps."""
    assumed = scenario.assumptions
    lead = assumed.turnaround + assumed.sweep_every * (1 + Random(assumed.seed).random())
    return World(
        seed=assumed.seed,
        start=scenario.trace.requests[0].submitted_at - lead,
        conditions=Conditions(
            boot_time=assumed.boot_time,
            reimage_time=assumed.reimage_time,
            eviction_rate=assumed.evictions,
        ),
        sweep_every=assumed.sweep_every,
        setup_time=assumed.setup_time,
    )


def _history(world: World, spec: PoolSpec, began: Time, submitted: dict[str, Time]) -> History:
    now = world.now
    prices = {(size.name, size.spot): size.price or 0 for size in spec.sizes}
    first_start = {attempt.task_id: attempt.started_at for attempt in reversed(world.attempts)}
    return History(
        whole=Span(began, now),
        waits=[Span(at, first_start.get(task, now)) for task, at in submitted.items()],
        attempts=[Span(attempt.started_at, attempt.ended_at or now) for attempt in world.attempts],
        vms=[
            Span(vm.ordered_at, vm.deleted_at or now, prices[vm.template.size, vm.template.spot])
            for vm in world.region.history
            if vm.allocated
        ],
    )


def _outcome(world: World, scenario: Scenario, history: History, refused: int) -> Outcome:
    vms = world.region.history
    priced = all(size.price is not None for size in scenario.spec.sizes)
    cost = sum(vm.seconds * vm.price for vm in history.vms) / HOUR
    return Outcome(
        pool=scenario.pool,
        tasks=len(scenario.trace.requests),
        finished=len({one.task_id for one in world.attempts if one.ending == "finished"}),
        refused=refused,
        vm_hours=hours(history.vms),
        task_hours=hours(history.attempts),
        cost=round(cost, 6) if priced else None,
        peak_nodes=peak(history.vms),
        vms_ordered=len(vms),
        reimages=sum(vm.disk for vm in vms),
        evictions=sum(vm.ended_by == "evicted" for vm in vms),
        wait_seconds=waits_of(history.waits),
        simulated_seconds=round(history.whole.seconds, 1),
    )
