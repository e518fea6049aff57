"""Replays one day of a trace under the checkers of the promises.

    python benchmarks/day.py TRACE [--day N]

Each task gets a fresh disk, `max` does not bind, and Azure's rate limits apply. Tasks that outlast
the day are ended with their pool, so that the end is checked too.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from poolsweep.control.fleet.pools import close_pool
from poolsweep.control.sweep.rate_limiter import read_fleet_status
from poolsweep.model.core.states import PoolState
from poolsweep.model.limits import NODES_IN_POOL
from poolsweep.model.spec.fleet import Fleet
from poolsweep.sim.faults.trial import Trial
from poolsweep.sim.replay.memory import MemoryStore
from poolsweep.sim.replay.trace import Request, read_trace
from poolsweep.sim.world.world import OPERATOR, World

DAY = 86400
POOL = "grid"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trace", type=Path)
    parser.add_argument("--day", type=int, default=1, help="counted from 1, in UTC")
    arguments = parser.parse_args()
    requests = read_trace(arguments.trace).requests
    start = (requests[0].submitted_at // DAY + arguments.day - 1) * DAY

    world = World(start=start)
    world.store.inner = MemoryStore()
    trial = Trial(world)
    spec = {"sizes": ["Standard_D2s_v5"], "max": NODES_IN_POOL, "idle_after": 0}
    world.apply(Fleet.model_validate({"pools": {POOL: spec}}))
    submitted: dict[str, float] = {}

    def submit(request: Request) -> None:
        task_id = world.submit(POOL, request.duration)
        trial.facts.accepted[task_id], submitted[task_id] = POOL, world.now

    for request in requests:
        if start <= request.submitted_at < start + DAY:
            world.at(request.submitted_at, partial(submit, request))
    most = 0
    for minute in range(1, DAY // 60 + 1):
        trial.run_for(60)
        most = max(most, nodes := sum(1 for _ in world.region.vms()))
        if minute % 60 == 0:
            print(f"{minute // 60:2} h: {len(submitted):,} tasks, {nodes:,} VMs", flush=True)
    trial.run_for(300)
    close_pool(world.context, OPERATOR, POOL, PoolState.HALT)
    trial.settle()

    waits = sorted(one.started_at - submitted[one.task_id] for one in world.attempts)
    calls = read_fleet_status(world.context).value.cloud_calls
    throttled = sum(count for name, count in calls.items() if name.endswith("/throttled"))
    print(
        f"{len(waits):,} of {len(submitted):,} tasks started, on at most {most:,} VMs at once."
        f" Wait p95: {waits[int(0.95 * len(waits))]:.0f} s. Calls throttled: {throttled:,}."
        f" Promises broken: {len(trial.facts.breaches)}."
    )
    for breach in trial.facts.breaches:
        print(f"Promise {breach.promise}: {breach.text}")
    sys.exit(bool(trial.facts.breaches))


if __name__ == "__main__":
    main()
