"""What makes a replay quick changes nothing that comes of it."""

from contextlib import contextmanager
from random import Random

import pytest

from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.sim.replay import run, shortcuts
from poolsweep.sim.replay.trace import Request, Trace
from poolsweep.sim.world.world import MONDAY

SIZE = {"name": "Standard_D2s_v5", "price": 1}
CASES = {
    "no limit": ({"idle_after": 0}, {}),
    "at its max": ({"max": 6}, {}),
    "warm": ({"warm": 2}, {}),
    "warm is auto": ({"warm": "auto", "idle_after": 0}, {}),
    "reuse": ({"after_task": "reuse", "max": 8}, {}),
    "delete": ({"after_task": "delete"}, {"setup_time": 25}),
    "max_age": ({"max_age": "10m", "min": 2}, {}),
    "budget": ({"budget": {"amount": 3.5, "per": "day"}}, {"sweep_every": 30}),
    "schedule": ({"schedules": [{"from": "00:10", "to": "00:30", "warm": 3}]}, {}),
    "slow calls": ({"timeouts": {"operation": "2m"}}, {"boot_time": 200, "reimage_time": 150}),
    "evictions": ({"sizes": [SIZE | {"spot": True}]}, {"evictions": 2}),
}


@pytest.mark.parametrize(("settings", "assumed"), CASES.values(), ids=CASES)
def test_shortcuts_and_skipped_sweeps_give_the_same_history(monkeypatch, settings, assumed):
    random = Random(5)
    times = sorted(random.choice([0, 2000]) + random.randrange(300) for _ in range(20))
    # Whole tens of seconds end at the very time of a tick.
    trace = Trace("t", [Request(MONDAY + at, 10 * random.randrange(70)) for at in times])
    spec = PoolSpec.model_validate({"sizes": [SIZE], "max": 50, "idle_after": "2m"} | settings)
    scenario = run.Scenario("ci", spec, trace, run.Assumptions(**assumed))
    sweeps = []

    @contextmanager
    def quickly(world, spec):
        with shortcuts.shortcuts(world, spec):
            yield
        sweeps.append(world.timer.sweeps)

    @contextmanager
    def in_full(world, _spec):
        world.timer.longest_quiet = 0
        yield
        sweeps.append(world.timer.sweeps)

    monkeypatch.setattr(run, "shortcuts", quickly)
    quick = run.replay(scenario)
    monkeypatch.setattr(run, "shortcuts", in_full)

    assert run.replay(scenario) == quick
    assert quick[0].finished > 0
    assert sweeps[0] < sweeps[1] * 0.6
