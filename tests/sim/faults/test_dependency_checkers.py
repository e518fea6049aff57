"""The checkers of dependencies pass the real code, and each fails it without one safeguard."""

import pytest

from poolsweep.control.dependencies import release
from poolsweep.control.tasks.submit import submit
from poolsweep.model.base import because
from poolsweep.model.core.task import TaskSpec
from poolsweep.model.wire.requests import After, Submission
from poolsweep.sim.faults.checks.dependencies import CHECKERS, Step
from poolsweep.sim.faults.injection import Crash
from poolsweep.sim.world.records import Script
from poolsweep.store.port import ANY
from tests.reliability.story import Story


def two_steps():
    """The first, in q, has just ended. The timer is the test's."""
    s, steps = (
        Story(pools=("p", "q"), cloud={"boot_time": 1}, max=1, min=1, slots=2, after_task="reuse"),
        {},
    )
    for checker in CHECKERS:
        s.watch(checker(s.facts, steps))
    for name, pool, seconds in (("a", "q", 15), ("b", "p", 1)):
        after = list(steps.values())
        steps[name] = Step(name, pool, after)
        tasks = (TaskSpec(command=Script(seconds).command),) * (len(after) + 1)
        waits = tuple(After(job=each.name) for each in after)
        s.order(submit, Submission(pool=pool, job=name, tasks=tasks, after=waits))
    s.until(lambda: any(task.state == "running" for task in steps["a"].tasks.values()))
    s.stop_timer()
    s.until(lambda: steps["a"].ending)
    return s, steps["b"]


def to_the_end(s, sweeps=8):
    for _ in range(sweeps):
        s.sweep()
        s.world.run_for(10)
    return s


def test_a_crash_or_a_rival_in_any_gap_of_the_sweep_that_releases_is_harmless():
    s, _ = two_steps()
    gaps = []
    s.injector.between = gaps.append
    s.sweep()
    first = next(n for n, gap in enumerate(gaps) if "jobs:0news:" in gap)

    for place in range(first - 2, len(gaps)):
        s, step = two_steps()
        count = iter(range(10_000))

        def between(_, s=s, count=count, place=place):
            if next(count) == place:
                s.injector.between = lambda _: None
                if place % 2:
                    raise Crash
                s.sweep()

        s.injector.between = between
        to_the_end(s, 2)
        assert (s.facts.breaches, step.ending) == ([], "succeeded"), s.tail()
        assert [event.type for event in s.events].count("job.released") == 1


def releases_at_once(monkeypatch):
    monkeypatch.setattr(release, "verdict", lambda *_: because("released", "It is free."))


def stops_at_once(monkeypatch):
    monkeypatch.setattr(release, "verdict", lambda *_: because("dependency_failed", "It failed."))


def writes_whatever_the_version(monkeypatch):
    save = release.runs.save_job

    def unconditionally(part, before, job):
        return save(part, before and before._replace(etag=ANY), job)

    # Moving the run's next check is a second safeguard, since its old row must still be there.
    monkeypatch.setattr(release.rules, "released", lambda job: job.replace(blocked=False))
    monkeypatch.setattr(release.runs, "save_job", unconditionally)


def tells_nobody(monkeypatch):
    monkeypatch.setattr(release, "dependents_of", lambda *_: [])


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (releases_at_once, "starts early"),
        (stops_at_once, "without cause"),
        (writes_whatever_the_version, "released twice"),
        (tells_nobody, "waits on"),
    ],
)
def test_a_checker_notices_a_missing_safeguard(monkeypatch, fault, said):
    fault(monkeypatch)
    s, _ = two_steps()
    judge = release.read_upstream

    def with_a_rival(*given):
        monkeypatch.setattr(release, "read_upstream", judge)
        s.sweep()
        return judge(*given)

    monkeypatch.setattr(release, "read_upstream", with_a_rival)
    breaches = to_the_end(s).facts.breaches
    assert any(one.promise == 14 and said in one.text for one in breaches), breaches
