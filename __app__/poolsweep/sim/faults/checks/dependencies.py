"""The promise about jobs that wait for others: 14."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from poolsweep.model.core.dependency import DEPENDENCY_FAILED, SKIPPED, When
from poolsweep.model.core.event import Event
from poolsweep.model.core.states import TaskState
from poolsweep.model.core.task import Task
from poolsweep.sim.faults.checks.checker import Checker
from poolsweep.sim.faults.facts import Facts

_SWEEPS_TO_ACT = 5
"""One is enough, unless a rival gets in its way."""


@dataclass
class Step:
    """A job as its user meant it, and what its tasks' rows have shown. Its name has one run."""

    name: str
    pool: str
    after: list["Step"] = field(default_factory=list)
    when: When = "success"
    tasks: dict[str, Task] = field(default_factory=dict)
    endings: set[str] = field(default_factory=set)
    """How it has ever ended. A decision may rest on an end that a retry is just undoing."""
    stopped: bool = False
    """By a command. That is a failure even if its tasks succeed before they hear of it."""

    @property
    def ending(self) -> str | None:
        tasks = [task for task in self.tasks.values() if not task.retried_as]
        if not tasks or not all(task.state.final for task in tasks):
            return None
        if all(task.state == TaskState.SUCCEEDED for task in tasks):
            return "failed" if self.stopped else "succeeded"
        return SKIPPED if any(task.reason.code == SKIPPED for task in tasks) else "failed"

    @property
    def blocked(self) -> bool:
        return any(task.blocked for task in self.tasks.values())


class StepChecker(Checker):
    promise = 14

    def __init__(self, facts: Facts, steps: dict[str, Step]) -> None:
        super().__init__(facts)
        self.steps = steps


class NoStepStartsEarly(StepChecker):
    """Nor is one stopped or skipped without cause. It keeps the steps' records for the others."""

    def task_saved(self, task: Task) -> None:
        if step := self.steps.get(task.job or ""):
            step.tasks[task.id] = task
            step.endings |= {step.ending} if step.ending else set()

    def claimed(self, task: Task) -> None:
        step = self.steps.get(task.job or "")
        for each in step.after if step else ():
            if not each.endings or (step and step.when == "success" and each.ending != "succeeded"):
                self.breach(f"{task.job} starts early: {each.name} is {each.ending or 'at work'}")
        if step and step.when == "failure" and not self._one_was(step, "failed"):
            self.breach(f"{step.name} starts, although nothing before it has failed")

    def logged(self, pool: str | None, event: Event) -> None:
        step, code = self.steps.get(event.subject), event.reason.code
        if step and event.type == "job.stopping" and code in (DEPENDENCY_FAILED, SKIPPED):
            self.facts.stopped.add(step.name)
            if not self._is_due(step, code):
                self.breach(f"{step.name} is stopped without cause: {event.reason.text}")
        elif step and event.type in ("job.stopping", "job.running"):
            step.stopped = event.type == "job.stopping"
            step.endings |= {step.ending} if step.ending else set()

    def _is_due(self, step: Step, code: str) -> bool:
        if code == DEPENDENCY_FAILED:
            return step.when == "success" and self._one_was(step, "failed")
        if step.when == "always" or not all(each.endings - {"failed"} for each in step.after):
            return False
        return step.when == "failure" or self._one_was(step, SKIPPED)

    def _one_was(self, step: Step, ending: str) -> bool:
        return any(ending in each.endings for each in step.after)


class NoStepIsReleasedTwice(StepChecker):
    """Only a retry blocks a run again, and each task enters the queue once."""

    def __init__(self, facts: Facts, steps: dict[str, Step]) -> None:
        super().__init__(facts, steps)
        self._released: set[str] = set()
        self._entered: dict[str, float | None] = {}

    def logged(self, pool: str | None, event: Event) -> None:
        if event.type == "job.released":
            if event.subject in self._released:
                self.breach(f"{event.subject} is released twice")
            self._released.add(event.subject)
        elif event.type in ("job.failed", "job.stopped"):
            self._released.discard(event.subject)

    def task_saved(self, task: Task) -> None:
        released = task.released_at or task.id in self._entered
        if released and self._entered.setdefault(task.id, task.released_at) != task.released_at:
            self.breach(f"task {task.id} of {task.job} is released twice")


class NoStepWaitsForEver(StepChecker):
    """Once its dependencies have ended, sweeps of the pools concerned release it or stop it."""

    def __init__(self, facts: Facts, steps: dict[str, Step]) -> None:
        super().__init__(facts, steps)
        self._sweeps = defaultdict[str, Counter[str]](Counter)
        self._swept_at: dict[str, float] = {}

    def swept(self, pool: str) -> None:
        """Counts no sweep that met a fault, or that found the pool locked and did nothing."""
        at, before = self.world.summary(pool).at, self._swept_at.get(pool)
        self._swept_at[pool] = at
        if at == before or self.facts.timeline.had_fault("sweep", at):
            return
        for step in self.steps.values():
            if self.facts.damaged or not step.blocked or not all(e.ending for e in step.after):
                self._sweeps.pop(step.name, None)
                continue
            sweeps = self._sweeps[step.name]
            sweeps[pool] += 1
            if min(sweeps[each.pool] for each in (step, *step.after)) > _SWEEPS_TO_ACT:
                self.breach(f"{step.name} waits on, {_SWEEPS_TO_ACT} sweeps after the last end")

    def unsettled(self) -> Iterator[str]:
        return (f"{step.name} is still blocked" for step in self.steps.values() if step.blocked)


CHECKERS = NoStepStartsEarly, NoStepIsReleasedTwice, NoStepWaitsForEver
