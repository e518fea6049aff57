"""Replays recorded demand, and shows billed time and wait against how often the controller decides.

    python benchmarks/traces.py TRACE... [--every 10s 90s 5m 15m] [--idle-after 0]

Each task gets a fresh disk, no node is kept warm, `max` does not bind, and Azure's rate limits
apply. The floor is the tasks' own time plus one reimage each.
"""

import argparse
from pathlib import Path

from poolsweep.model.limits import NODES_IN_POOL
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.model.units import parse_duration, show_duration
from poolsweep.sim.replay.outcome import HOUR
from poolsweep.sim.replay.run import Assumptions, Scenario, replay
from poolsweep.sim.replay.trace import Trace, read_trace

COLUMNS = (
    *("Trace", "Decides every", "Finished", "VM hours", "Billed / floor"),
    *("Wait p50", "Wait p95", "Longest wait", "Most VMs"),
)


def measure(trace: Trace, every: float, idle_after: float) -> tuple[str, ...]:
    assumptions = Assumptions(boot_time=90, reimage_time=60, sweep_every=every)
    settings = {"sizes": ["Standard_D2s_v5"], "max": NODES_IN_POOL, "idle_after": idle_after}
    outcome, _ = replay(Scenario("trace", PoolSpec.model_validate(settings), trace, assumptions))
    floor = sum(request.duration + assumptions.reimage_time for request in trace.requests) / HOUR
    waits = outcome.wait_seconds
    return (
        Path(trace.name).name,
        show_duration(every),
        f"{outcome.finished:,} of {outcome.tasks:,}",
        f"{outcome.vm_hours:,.1f}",
        f"{outcome.vm_hours / floor:.3f}",
        *(f"{seconds:,.0f} s" for seconds in (waits.p50, waits.p95, waits.max)),
        f"{outcome.peak_nodes:,}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE")
    parser.add_argument("--every", nargs="+", type=parse_duration, default=[10, 90, 300, 900])
    parser.add_argument("--idle-after", type=parse_duration, default=0)
    arguments = parser.parse_args()
    for row in COLUMNS, ["---"] * len(COLUMNS):
        print(f"| {' | '.join(row)} |")
    for trace in map(read_trace, arguments.traces):
        for every in arguments.every:
            print(f"| {' | '.join(measure(trace, every, arguments.idle_after))} |", flush=True)


if __name__ == "__main__":
    main()
