"""The promises about VMs: 4, 5 and 6."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from poolsweep.model.base import Time
from poolsweep.model.cloud import Listing
from poolsweep.model.core.event import Event
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.model.spec.warm import stated
from poolsweep.planner.scaling.warm import QUIET
from poolsweep.sim.cloud.records import Vm
from poolsweep.sim.faults.checks.checker import Checker
from poolsweep.sim.faults.facts import Facts

_DAY = 86400
_ROUNDING = 1e-6


class NoVmLeaks(Checker):
    """In the end a pool has the VMs that it wants, and no other. Nothing foreign is touched."""

    promise = 4
    _calm_since: Time | None = None
    """When the pools were first to settle. `warm: auto` may keep nodes for a while from then."""

    def called(self, sweep: int, verb: str, name: str, instance_ids: Sequence[str]) -> None:
        scale_set = self.world.region.sets.get(name)
        if scale_set and not self.facts.is_ours(scale_set):
            self.breach(f"{verb} was sent to {name}, which is not ours")

    def unsettled(self) -> Iterator[str]:
        self._calm_since = self._calm_since or self.world.now
        quiet = self.world.now >= self._calm_since + QUIET
        for name in self.facts.pools:
            pool, vms = self.facts.pool(name), self.facts.vms(name)
            least, most = (0, 0) if pool.closing else self._wanted(pool.spec, quiet)
            if not least <= len(vms) <= most:
                yield f"{name} has {len(vms)} VMs, and wants {most}"
            for vm in vms:
                agent = self.world.virtual_agents.agents.get(vm)
                if not (agent and agent.disk.set_up):
                    yield f"VM {vm.vm_id} cannot work"
                elif vm.template.image != pool.spec.image:
                    yield f"VM {vm.vm_id} has an old image"
        for scale_set in self.facts.sets():
            if self.facts.pool(scale_set.template.pool).closing:
                yield f"the scale set {scale_set.name} has outlived its pool"

    def _wanted(self, spec: PoolSpec, quiet: bool) -> tuple[int, int]:
        floor, warm, cap = (_at(spec, key, self.world.now) for key in ("min", "warm", "max"))
        fixed = warm if isinstance(warm, int) else 0
        ceiling = fixed if quiet else cap if warm == "auto" else stated(warm)
        least, most = (min(max(floor, kept), cap) for kept in (fixed, ceiling))
        return 0 if spec.max_hourly_cost or spec.budget else least, most


class CapsHold(Checker):
    """Judged when each VM comes to exist, by the loosest settings that its sweep can have read."""

    promise = 5

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._ordered: dict[str, dict[Vm, None]] = defaultdict(dict)

    def ordered(self, vm: Vm) -> None:
        facts, name = self.facts, vm.template.pool
        operation = self.world.region.sets[vm.scaleset].operation
        if not facts.is_ours(vm) or vm in facts.added_externally:
            return
        if not (operation and operation.caller):
            facts.added_externally.add(vm)
            return
        read_at = self.world.now - facts.lateness
        spans = list(facts.since(name, read_at))
        vms = self._ordered[name]
        vms[vm] = None
        most = max(_highest_max(pool.spec, start, end) for start, end, pool in spans)
        if len(vms) > most:
            self.breach(f"a scale-up took {name} to {len(vms)} VMs, past its max of {most}")
        caps = [pool.spec.max_hourly_cost for *_, pool in spans]
        hourly = sum(map(self._price, vms)) if all(caps) else 0
        if all(cap and hourly > cap + _ROUNDING for cap in caps):
            self.breach(f"a scale-up took {name} to {hourly:g} an hour, past its cap of {caps[0]}")
        budgets = [pool.spec.budget for *_, pool in spans]
        today = max(read_at, self.world.now // _DAY * _DAY)  # Midnight renews the budget.
        if all(budget and self._spent(name, today) >= budget.amount for budget in budgets):
            self.breach(f"{name} added a VM after its budget was spent")

    def gone(self, vm: Vm) -> None:
        name = vm.template.pool
        self._ordered[name].pop(vm, None)
        if self.facts.is_ours(vm) and self.facts.punctual:
            budgets = [spec.budget for spec in self.facts.specs_since(name, 0)]
            spent = self._spent(name, self.world.now) if all(budgets) else 0
            if all(one and one.when_spent == "stop" and spent > one.amount for one in budgets):
                self.breach(f"{name} has spent {spent:.3f}, which is past its budget")

    def _spent(self, name: str, until: Time) -> float:
        """On that day, by the cloud's own meter."""
        midnight = until // _DAY * _DAY
        return sum(
            self._price(vm) * (vm.billed_seconds(until) - vm.billed_seconds(midnight)) / 3600
            for vm in self.world.region.history
            if vm.template.pool == name and self.facts.is_ours(vm)
            if vm not in self.facts.added_externally
        )

    def _price(self, vm: Vm) -> float:
        specs = self.facts.specs_since(vm.template.pool, 0)
        sizes = (size for spec in specs for size in spec.sizes)
        kind = vm.template.size, vm.template.spot
        return next(size.price or 0 for size in sizes if (size.name, size.spot) == kind)


class UnknownIsNotZero(Checker):
    """A failed or short reading of a set leads to no call on it, and no live node is forgotten."""

    promise = 6

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._blind: set[tuple[int, str]] = set()
        self._short_since: dict[str, Time] = {}
        self._booted: dict[str, Vm] = {}
        self._http_down_since: Time | None = None

    def swept(self, pool: str) -> None:
        up = self.world.around.network.up
        self._http_down_since = None if up else self._http_down_since or self.world.now

    def booted(self, vm: Vm) -> None:
        self._booted[vm.vm_id] = vm

    def listed(self, sweep: int, name: str, listing: Listing | None) -> None:
        scale_set, now = self.world.region.sets.get(name), self.world.now
        if scale_set is None:
            return
        # VMs that somebody else adds between two reads cannot be known to be missing.
        known = sum(vm not in self.facts.added_externally for vm in scale_set.vms.values())
        if listing is None:
            self._blind.add((sweep, name))
        elif len(listing.instances) >= scale_set.capacity:
            self._short_since.pop(name, None)
        else:
            since = self._short_since.setdefault(name, now)
            patience = self.facts.pool(scale_set.template.pool).spec.timeouts.operation
            if len(listing.instances) < known and now < since + patience - self.facts.lateness:
                self._blind.add((sweep, name))

    def called(self, sweep: int, verb: str, name: str, instance_ids: Sequence[str]) -> None:
        if (sweep, name) in self._blind and verb != "create":
            self.breach(f"{verb} was sent to {name} after a failed or short reading of it")

    def logged(self, pool: str | None, event: Event) -> None:
        if pool and (event.type, event.reason.code) == ("node.halt", "node_dead"):
            timeout = self.facts.pool(pool).spec.timeouts.heartbeat
            if self._http_down_since and self.world.now > self._http_down_since + timeout / 2:
                self.breach(f"node {event.subject} was called dead while nobody could hear it")
        elif event.type == "node.deleted":
            vm = self._booted.get(event.subject)
            agent = self.world.virtual_agents.agents.get(vm) if vm else None
            answered = agent and agent.disk.token and agent.disk.silent_since is None
            if agent and answered and agent.id == event.subject and vm not in self.facts.silenced:
                self.breach(f"node {agent.id} was forgotten while its agent polled")


def _highest_max(spec: PoolSpec, start: Time, end: Time) -> int:
    """A schedule may both open and close within the span."""
    edges = (window.next_edge(start) for window in spec.schedules)
    times = start, *(edge for edge in edges if edge < end), end
    return max(int(_at(spec, "max", time)) for time in times)


def _at(spec: PoolSpec, key: str, time: Time) -> Any:
    """`max`, `min` or `warm` at a time."""
    windows = [window for window in spec.schedules if window.is_open(time)]
    numbers = [getattr(source, key) for source in (spec, *windows)]
    return [number for number in numbers if number is not None][-1]


CHECKERS = NoVmLeaks, CapsHold, UnknownIsNotZero
