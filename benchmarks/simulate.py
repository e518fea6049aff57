"""Times `poolsweep simulate` beside that of release 0.1.0, which is taken from git's history.

    python -m benchmarks.simulate TRACE

Each task gets a fresh disk, no node is kept warm, and `max` does not bind. The two run side by
side on one core, and this code replays again until the release has ended, so that any change in
the machine's speed reaches both.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.compatibility.released import VERSION, check_out
from tests.support.programs import ROOT

FLEET = "pools:\n  trace:\n    sizes: [Standard_D2s_v5]\n    max: 10000\n    idle_after: 0\n"


class Replay(NamedTuple):
    cpu_seconds: float
    outcome: dict


def start(folder: Path, trace: Path, env: dict[str, str]) -> subprocess.Popen[bytes]:
    words = ["simulate", "fleet.yaml", "--trace", str(trace), "--json"]
    command = [sys.executable, "-m", "poolsweep", *words]
    return subprocess.Popen(command, cwd=folder, env=os.environ | env, stdout=subprocess.PIPE)


def has_ended(process: subprocess.Popen[bytes]) -> bool:
    """Unlike `poll`, it leaves the process's CPU time to be read."""
    return bool(os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))


def finish(process: subprocess.Popen[bytes]) -> Replay:
    with process.stdout as output:
        outcome = json.load(output)
    _, _, usage = os.wait4(process.pid, 0)
    return Replay(usage.ru_utime + usage.ru_stime, outcome)


def measure(trace: Path) -> tuple[Replay, Replay]:
    """The release's replay and ours."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "fleet.yaml").write_text(FLEET)
        released, ours = start(folder, trace, check_out(folder)), []
        while not (ours and has_ended(released)):
            ours.append(finish(start(folder, trace, {"PYTHONPATH": str(ROOT / "__app__")})))
        return finish(released), Replay(mean(one.cpu_seconds for one in ours), ours[0].outcome)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    then, now = measure(Path(sys.argv[1]).resolve())
    for name, (seconds, outcome) in ((VERSION, then), ("now", now)):
        speed, waits = outcome["simulated_seconds"] / seconds, outcome["wait_seconds"]
        print(f"{name}: {seconds:,.0f} s of CPU, {speed:,.0f} times real time")
        print(f"  {outcome['vm_hours']:,.1f} VM hours for {outcome['finished']:,} tasks, {waits}")
    print(f"{then.cpu_seconds / now.cpu_seconds:.2f} times as fast")


if __name__ == "__main__":
    main()
