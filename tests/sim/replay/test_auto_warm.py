"""`warm: auto` under the real sweep."""

from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.planner.scaling.warm import QUIET
from poolsweep.sim.replay import run
from poolsweep.sim.replay.trace import Request, Trace
from poolsweep.sim.world.world import MONDAY


def replayed(times):
    spec = PoolSpec(sizes=["Standard_D2s_v5"], max=20, idle_after=0, warm="auto")
    trace = Trace("t", [Request(MONDAY + at, 3) for at in times])
    return run.replay(run.Scenario("ci", spec, trace, run.Assumptions()))[1]


def test_it_follows_tasks_shorter_than_a_sweep_and_goes_to_zero():
    history = replayed([*range(0, 900, 75), 900 + 2 * QUIET])

    first, *_, settled, after_quiet = (wait.seconds for wait in history.waits)
    assert settled < 2 < 90 <= min(first, after_quiet)
    assert not [vm for vm in history.vms if vm.start < MONDAY + 900 + QUIET < vm.end]
