"""One seed's run: work, commands and faults; then time to settle; then the fleet's removal."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import NamedTuple

from poolsweep.cloud.azure.wire import DEPLOYMENT_TAG, POOL_TAG
from poolsweep.control.sweep.garbage import rare_collections
from poolsweep.planner.scaling.warm import QUIET
from poolsweep.sim.cloud.conditions import Conditions
from poolsweep.sim.cloud.records import Template
from poolsweep.sim.faults import rates
from poolsweep.sim.faults.checks.order import SharesHold
from poolsweep.sim.faults.cron import cron
from poolsweep.sim.faults.crowd import Crowd
from poolsweep.sim.faults.dependencies import Dependencies
from poolsweep.sim.faults.external_events import ExternalEvents
from poolsweep.sim.faults.features import Feature
from poolsweep.sim.faults.files import Files
from poolsweep.sim.faults.fleets import pick_settings, pick_teams
from poolsweep.sim.faults.github.feature import github
from poolsweep.sim.faults.injection import LONGEST_PAUSE, FaultRates
from poolsweep.sim.faults.races import Races
from poolsweep.sim.faults.services import services
from poolsweep.sim.faults.sessions import Sessions
from poolsweep.sim.faults.timeline import shortened
from poolsweep.sim.faults.trial import Trial
from poolsweep.sim.faults.unmanaged import Unmanaged
from poolsweep.sim.faults.workload import Workload
from poolsweep.sim.world.agenda import Action
from poolsweep.sim.world.world import MONDAY, World

FEATURES = (services, github, cron, Dependencies)
"""Each makes a `Feature` from the trial and a source of random numbers."""
_WITH_OWN_WORK: dict[str, tuple[Callable[[Trial, Random, Workload], Feature], float]] = {
    "files": (Files, 0.1),
    "unmanaged": (Unmanaged, 0.06),
    "sessions": (Sessions, 0.1),
}
"""Features that need the workload, each with its share of the seeds."""

_DAY = 86400
_INTERLEAVINGS = 30
"""The most seconds that interleavings add to a sweep."""
_LAST_COMMANDS = 200
"""No pool is closed in this many last seconds of the faults, so that it has time to reopen."""
_HEAVY = 8
"""Seeds that end in this digit get much more of everything."""
CROWDED_EVERY = 40
"""The last of each so many seeds has a pool with more work than room."""


def run_seed(seed: int) -> Trial:
    """Whatever promise it broke is in the trial's `facts.breaches`."""
    random = Random(f"story {seed}")
    baseline = rates.pick_baseline(random)
    world = World(
        seed=seed,
        start=MONDAY + random.choice((_DAY / 2, _DAY / 2, _DAY - 600)),
        conditions=baseline,
        sweep_every=random.choice((10, 20, 30, 30)),
        setup_time=random.choice((0, 15)),
        scale_set_size=random.choice((2, 100, 100)),
    )
    world.timer.longest_quiet = 120
    trial = Trial(world, seed)
    names = ("red", "blue")[: random.choice((1, 1, 1, 2))]
    workload = Workload(trial, random, {name: pick_settings(random, world.now) for name in names})
    features = [make(trial, Random(f"feature {seed}")) for make in FEATURES]
    _pick_users(workload, Random(f"users {seed}"))
    if (seed + 1) % CROWDED_EVERY == 0:
        features.append(Crowd(trial, Random(f"crowd {seed}"), workload))
    for name, (make, share) in _WITH_OWN_WORK.items():
        if (own := Random(f"{name} {seed}")).random() < share:
            features.append(make(trial, own, workload))
    for feature in features:
        feature.shape(workload.fleet)
    with _without_logs():
        workload.apply()
        seconds = random.uniform(400, 1000)
        events = _schedule(trial, workload, random, seconds, heavy=seed % 10 == _HEAVY)
        for feature in features:
            feature.begin(seconds, workload.apply)
        trial.run_for(seconds)

        trial.timeline.note("seed", "no new fault comes from here on")
        world.region.conditions, trial.injector.rates = baseline, FaultRates()
        trial.run_for(events.over_at - world.now + 1)
        while workload.unanswered and not trial.facts.breaches:
            trial.run_for(10)
        workload.lift_blockers()
        for feature in features:
            feature.heal()
        trial.settle()
        if any(not isinstance(trial.facts.pool(name).spec.warm, int) for name in trial.facts.pools):
            trial.run_for(QUIET)  # After that, `warm: auto` may keep no node.
            trial.settle()
        if not trial.facts.breaches:
            workload.shut_down()
            trial.settle()
    return trial


def _pick_users(workload: Workload, random: Random) -> None:
    workload.on_several_nodes = random.choice((0, 0, 0, 0.2))
    workload.has_teams = random.random() < 0.3
    for settings in workload.fleet.values() if workload.has_teams else ():
        settings["teams"] = pick_teams(random)


class Outcome(NamedTuple):
    failure: str | None
    tasks: int
    sweeps: int
    faults: int
    spans: int
    """Of time, in which teams' shares were judged."""


@rare_collections()
def judge(seed: int) -> Outcome:
    trial = run_seed(seed)
    failure = report(seed, trial) if trial.facts.breaches else None
    faults = trial.timeline.count("fault")
    spans = trial.checker(SharesHold).spans_judged
    return Outcome(failure, len(trial.facts.jobs), trial.world.timer.sweeps, faults, spans)


def report(seed: int, trial: Trial, lines: int | None = 60) -> str:
    """The end of the timeline, the verdict, and the command that replays it."""
    timeline = trial.timeline.lines()
    broken = next((at for at, line in enumerate(timeline) if "  BROKEN  " in line), len(timeline))
    shown = timeline[: broken + 1][-lines:] if lines else timeline
    verdicts = [
        f"Seed {seed} broke promise {breach.promise}: {shortened(breach.text)}"
        for breach in trial.facts.breaches[:5]
    ] or [f"Seed {seed} kept every promise."]
    replay = f"Replay it with: python -m poolsweep.sim.faults --seed {seed}"
    return "\n".join((*shown, "", *verdicts, replay))


def _schedule(
    trial: Trial, workload: Workload, random: Random, seconds: float, *, heavy: bool
) -> ExternalEvents:
    """Sets the fault rates, and spreads work, external events and commands over `seconds`."""
    world, facts, events = trial.world, trial.facts, ExternalEvents(trial, random)
    kinds = [events.hang_agent, events.restart_agent, events.skew_clock]
    kinds += [events.fill_disk, events.cut_off, events.evict]
    share = 0.6 if heavy else random.choice((0.15, 0.3, 0.5))
    # Some seeds leave the sweeps and the cloud in peace, as `when_spent: stop` needs.
    facts.punctual = random.random() < 0.15
    if facts.punctual:
        chosen = rates.pick_rates(random, 0.5, only_messages=True)
    else:
        chosen = rates.pick_rates(random, share)
        world.region.conditions = rates.pick_cloud_faults(random, world.region.conditions, share)
        trial.injector.page_rows = random.choice((3, 1000, 1000))
        kinds += [events.stop_vm, events.delete_vm, events.resize_set, events.delete_set]
        kinds += [events.throttle, events.make_row_unreadable, events.maintain_vm]
        kinds += [events.http_outage, events.timer_outage, events.store_outage]
        if random.random() < 0.12:
            world.at(world.now, partial(events.bad_rollback, by=world.now + seconds))
        if random.random() < 0.04:
            world.at(world.now + random.uniform(0.5, 1) * seconds, events.long_outage)
    trial.injector.rates = chosen
    trial.injector.rival = lambda: workload.submit(1) if random.random() < 0.2 else None
    facts.lateness = (
        _INTERLEAVINGS * bool(chosen.interleaving)
        + LONGEST_PAUSE * bool(chosen.pause)
        + rates.LATE_TIME * bool(world.region.conditions.lands_late)
    )
    trial.timeline.note("seed", rates.differences(Conditions(), world.region.conditions))
    trial.timeline.note("seed", rates.differences(FaultRates(), chosen))
    for tags in {}, {DEPLOYMENT_TAG: "other", POOL_TAG: "red"}:
        world.region.create(f"foreign-{len(tags)}", Template("Other", False, "any", tags), 1, None)

    def scatter(choices: Sequence[Action], count: int, within: float = seconds) -> None:
        for _ in range(count if choices else 0):
            world.at(world.now + random.uniform(0, within), random.choice(choices))

    commands = [workload.submit_with_deadline, workload.stop_task, workload.stop_job]
    commands += [workload.retry_job, workload.reproduce, workload.ask_why]
    commands += [workload.remove_node, workload.cordon_node, workload.hold_node]
    commands += [workload.change_settings, workload.change_settings, workload.pause_pool]
    commands += [workload.rotate_join_token, workload.upgrade_app, workload.close_job]
    world.at(world.now, workload.submit)
    submits, faults, changes = ((6, 12), (8, 20), (6, 16)) if heavy else ((2, 7), (1, 8), (0, 7))
    scatter([workload.submit], random.randint(*submits))
    scatter([kind for kind in kinds if random.random() < share], random.randint(*faults))
    scatter(random.sample(commands, 7 if heavy else 4), random.randint(*changes))
    races, early = Races(trial, workload, random), seconds - _LAST_COMMANDS
    scatter([workload.close_pool], random.random() < 0.12, early)
    scatter([races.add_a_size, races.reopen_a_pool], random.random() < 0.25, early)
    if workload.has_teams:
        scatter([workload.change_teams], random.choice((0, 0, 1, 2)))
    return events


@contextmanager
def _without_logs() -> Iterator[None]:
    """Each injected error would be logged with its traceback."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)
