"""A pool with more work than room, which the order of work needs to show itself."""

import itertools
from collections.abc import Callable
from functools import partial
from random import Random

from poolsweep.model.core.task import TaskSpec
from poolsweep.model.spec.teams import DEFAULT_TEAM
from poolsweep.model.wire.requests import Submission
from poolsweep.sim.faults.checks.order import SharesHold
from poolsweep.sim.faults.features import Feature
from poolsweep.sim.faults.fleets import Settings, pick_teams
from poolsweep.sim.faults.trial import Trial
from poolsweep.sim.faults.workload import Workload
from poolsweep.sim.world.records import Script

_POOL = "red"
_SECONDS = 15, 30
_BUSY_FOR = 900
"""Seconds of work beyond the faults."""
_OVERTIME = 1800
_LOW_WATER = 8
_LOOK_EVERY = 20


class Crowd(Feature):
    """Each team keeps short tasks waiting. Now and then one has an urgent task that is larger."""

    def __init__(self, trial: Trial, random: Random, workload: Workload) -> None:
        super().__init__(trial, random)
        self._world, self._workload = trial.world, workload
        self._serials = itertools.count(1)
        self._teams = [DEFAULT_TEAM]
        self._until = 0.0

    def shape(self, fleet: dict[str, Settings]) -> None:
        random, pool = self.random, fleet[_POOL]
        for key in "budget", "max_hourly_cost", "schedules", "min", "warm", "teams":
            pool.pop(key, None)
        pool |= {"sizes": pool["sizes"][:1], "max": random.randint(2, 3), "after_task": "reuse"}
        pool["slots"] = random.choice((1, 2, 2))
        if random.random() < 0.8:
            pool["teams"] = pick_teams(random)
            self._teams = random.sample([*pool["teams"], DEFAULT_TEAM], random.randint(2, 3))

    def begin(self, seconds: float, apply: Callable[[], None]) -> None:
        random, self._until = self.random, self._world.now + seconds + _BUSY_FOR
        self._top_up()
        for shape in random.choices(({"cpus": 2}, {"nodes": 2}), k=4):
            urgent = partial(self._submit, random.choice(self._teams), 1, priority=9, **shape)
            self._world.agenda.after(random.uniform(100, seconds + _BUSY_FOR / 2), urgent)

    def _top_up(self) -> None:
        tasks = list(self.trial.facts.waiting(_POOL))
        # Not by their team, which is `default` for all once the pool has lost its teams.
        senders = [task.submitted_by for task in tasks]
        for team in self._teams:
            if senders.count(team) < _LOW_WATER and not self._workload.unanswered:
                self._submit(team, _LOW_WATER, cpus=1)
        # Faults and other users' long tasks can use up the time before any span has been judged.
        rivals = {task.team for task in tasks}
        unjudged = len(rivals) > 1 and not self.trial.checker(SharesHold).spans_judged
        if self._world.now < self._until + _OVERTIME * unjudged:
            self._world.agenda.after(_LOOK_EVERY, self._top_up)

    def _submit(self, team: str, count: int, **spec: int) -> None:
        scripts = (Script(self.random.uniform(*_SECONDS)) for _ in range(count))
        tasks = tuple(TaskSpec.model_validate({"command": s.command, **spec}) for s in scripts)
        submission = Submission(pool=_POOL, id=f"crowd{next(self._serials)}", tasks=tasks)
        self._workload.send(submission, team)
