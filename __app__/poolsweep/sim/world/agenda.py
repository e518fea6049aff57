"""Virtual time."""

import heapq
import itertools
from collections.abc import Callable
from random import Random

from poolsweep.model.base import Time
from poolsweep.sim.cloud.conditions import Conditions
from poolsweep.sim.cloud.region import Region

Action = Callable[[], object]


class Agenda:
    """Runs its own events and the region's in order of time. An event may itself let time pass."""

    def __init__(self, start: Time, random: Random, conditions: Conditions | None) -> None:
        self.now = start
        self.region = Region(self.clock, random, conditions)
        self.on_cloud_event: list[Action] = []
        self._events: list[tuple[Time, bool, int, Action]] = []
        self._serials = itertools.count()

    def clock(self) -> Time:
        return self.now

    def at(self, time: Time, happen: Action, *, last: bool = False) -> None:
        """`last` puts it after the other events of that time, whenever those are added."""
        heapq.heappush(self._events, (max(time, self.now), last, next(self._serials), happen))

    def after(self, seconds: float, happen: Action) -> None:
        self.at(self.now + seconds, happen)

    def run_until(self, end: Time) -> None:
        events, region = self._events, self.region
        while (due := min(events[0][0] if events else end + 1, region.next_event_at)) <= end:
            self.now = max(self.now, due)
            if region.next_event_at <= self.now:
                for notify in self.on_cloud_event:
                    notify()
            region.advance()
            if events and events[0][0] <= self.now:
                heapq.heappop(events)[-1]()
        self.now = max(self.now, end)
        region.advance()
