"""The timer. It fires on its ticks, and skips those on which a sweep would decide nothing."""

import math
from collections.abc import Callable
from functools import partial

from poolsweep.control.sweep.fleet import Tick
from poolsweep.model.base import Time
from poolsweep.sim.cloud.records import Cause, Observer, Vm
from poolsweep.sim.world.agenda import Agenda


class Timer(Observer):
    def __init__(self, agenda: Agenda, every: float, sweep: Callable[[], Tick | None]) -> None:
        self.sweep = sweep
        """Returns None if it did not run to its end."""
        self.longest_quiet = 600.0
        """Sweeps also look for orphaned scale sets and jobs' deadlines. Zero skips no tick."""
        self.sweeps = 0
        self._agenda, self._every, self._start = agenda, every, agenda.now
        self._last = -1
        self._next = math.inf
        agenda.on_cloud_event.append(self.wake)

    def wake(self, at: Time = 0) -> None:
        """Has the first tick fire that is not before `at`, nor in the past."""
        ticks = (max(at, self._agenda.now) - self._start) / self._every
        tick = max(math.ceil(ticks), self._last + 1)
        if tick < self._next:
            self._next = tick
            # Or what a tick sees of its own instant would depend on how early it was asked for.
            self._agenda.at(self._start + tick * self._every, partial(self._fire, tick), last=True)

    def _fire(self, tick: int) -> None:
        if tick != self._next:
            return
        self._last, self._next = tick, math.inf
        self.sweeps += 1
        done = self.sweep()
        due = 0 if done is None else math.inf if done.next_at is None else done.next_at
        self.wake(min(due, self._agenda.now + self.longest_quiet))

    def _cloud_changed(self, *_: object, **__: object) -> None:
        """What somebody else does to the cloud is on no agenda."""
        self.wake()

    ordered = gone = finished = _cloud_changed

    def halted(self, vm: Vm, cause: Cause) -> None:
        if cause not in ("reimage", "delete"):
            self.wake()
