"""The demand of the queue: nodes for its tasks, in the order in which they would start."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from poolsweep.model.base import Reason, because
from poolsweep.model.core.node import Node
from poolsweep.model.spec.size import ResourceRequest, Size
from poolsweep.model.units import plural
from poolsweep.model.version import is_outdated
from poolsweep.planner.scaling.acquire import Shortfall, explain, scale_up_for, take
from poolsweep.planner.scaling.capacity import Candidate, ScaleUp, Wait
from poolsweep.planner.state import PlanState
from poolsweep.scheduling.eligibility import (
    can_host,
    room_for,
    size_of,
    unsupported,
    why_node_is_closed,
    why_pool_is_closed,
)
from poolsweep.scheduling.order import in_order, why_at_limit
from poolsweep.scheduling.shares import count_teams, owed_after, slots_held

_SWEEPS_CHARGED = 3


@dataclass(slots=True)
class _Slots:
    """A node with more than one slot, and the tasks counted on it so far."""

    size: Size
    taken: list[ResourceRequest]
    node: Node | None = None
    """If its agent is known, and may not support every task."""

    def fill(self, resources: ResourceRequest, count: int, slots: int) -> int:
        if any(other.exclusive for other in self.taken):
            return 0
        if self.node and unsupported(resources, self.node):
            return 0
        count = min(count, room_for(resources, self.size, slots, self.taken))
        self.taken += [resources] * count
        return count


@dataclass(slots=True, eq=False)
class _Kind:
    """Queued tasks that take the same room on every size, and what has been found for them."""

    resources: ResourceRequest
    """The most that any of them asks."""
    reason: Reason
    takers: Iterator[Candidate]
    wait: Wait = field(default_factory=Wait)
    filled: int = 0
    """How many of the partly used nodes have no more room for them."""
    kept: int = 0
    added: list[ScaleUp] = field(default_factory=list)
    shortfall: Shortfall | None = None


def serve_queue(state: PlanState) -> None:
    spec, waits = state.spec, state.capacity.waits
    _order_queue(state)
    if not state.snapshot.queue:
        return
    closed = why_pool_is_closed(state.pool, state.pool_status.replace(closed=state.closed))
    counts = Counter(task.resources for task in state.order)
    blocked: Counter[Reason] = Counter()
    for resources, tasks in state.snapshot.queue.items():
        reason = state.rejected.get(resources) or closed or _why_no_vm_helps(state, resources)
        if reason and tasks:
            waits[resources] = Wait(0, reason)
            blocked[reason] += len(tasks)
            del counts[resources]
    for reason, count in blocked.items():
        state.decide("wait", state.pool.name, reason, count=count)

    kinds = _kinds(state, counts)
    partly_used = [
        _Slots(size_of(node, spec), [item.resources for item in node.work], node)
        for node in (state.capacity.working if spec.slots > 1 and kinds else ())
        if not why_node_is_closed(node, spec, state.now)
    ]
    for kind, alike in groupby(state.order, lambda task: kinds.get(task.resources)):
        if kind:
            task_ids = [task.id for task in alike]
            kind.wait.task_ids += task_ids
            _serve(state, kind, len(task_ids), partly_used)
    waits.update((resources, kind.wait) for resources, kind in kinds.items())
    for kind in {kind.resources: kind for kind in kinds.values()}.values():
        waits[kind.resources] = kind.wait
        explain(state, kind.reason, kind.kept, kind.added, kind.shortfall)


def _order_queue(state: PlanState) -> None:
    """Tasks past their team's `max_running` are left out, so they order no VM."""
    spec, last = state.spec, state.snapshot.pool_status
    queued = [task for tasks in state.snapshot.queue.values() for task in tasks]
    # Who had the slots during an outage is not known, so nobody is charged for it.
    longest = _SWEEPS_CHARGED * state.timing.sweep_every
    known = spec.teams and not any(_is_silent(state, node) for node in state.capacity.working)
    seconds = min(max(state.now - last.at, 0), longest) if known else 0
    slots = slots_held(state.nodes.values(), state.now - seconds, state.now) if seconds else {}
    owed = owed_after(spec, last.teams, slots, seconds)
    teams = count_teams(state.nodes.values(), queued, spec, owed)
    if sum(status.queued > 0 for status in teams.values()) > 1:
        state.wake(state.now + longest)
    state.remember(teams=teams, counts_teams=bool(spec.teams))
    able = (task for task in queued if task.resources not in state.rejected)
    state.order = list(in_order(able, spec, teams, out_of_reach=last.reservations.out_of_reach))
    ordered = Counter(task.team for task in state.order) if teams else Counter()
    for team, status in teams.items():
        full = {team: status.replace(running=status.running + ordered[team])}
        if (held := status.queued - ordered[team]) and (reason := why_at_limit(team, spec, full)):
            state.decide("wait", state.pool.name, reason, count=held)
            state.capacity.arithmetic.append(f"{reason.text} The rest of its tasks order no VM.")


def _is_silent(state: PlanState, node: Node) -> bool:
    """It has missed three polls, so its tasks may have ended long ago."""
    if (heartbeats := state.snapshot.heartbeats) is None:
        return False
    every = max(node.poll_every, node.heartbeat_every or 0, state.timing.sweep_every)
    return state.now - max(node.heard_at, heartbeats.get(node.id, 0)) > 3 * every


def _why_no_vm_helps(state: PlanState, resources: ResourceRequest) -> Reason | None:
    spec, nodes = state.spec, state.nodes.values()
    if not spec.managed:
        if nodes and sum(can_host(resources, node, spec) for node in nodes) < resources.nodes:
            lacking = sorted({name for node in nodes for name in unsupported(resources, node)})
            needs = f"{resources} with support for {', '.join(lacking)}" if lacking else resources
            text = f"This unmanaged pool lacks the machines for a task that needs {needs}."
            return because("no_machine", text)
        return because("no_machine", "No machine of this unmanaged pool is free for it.")
    if resources.nodes > max(state.capacity.max, 1):
        text = f"It needs {resources.nodes} nodes, and the max is {state.capacity.max} for now."
        return because("at_max", text)
    if resources.capabilities:
        like_new = [
            unsupported(resources, node)
            for node in nodes
            if node.ready_at is not None
            and not is_outdated(node.version)
            and state.on_current_template(node)
            and size_of(node, spec).fits(resources)
        ]
        if like_new and all(like_new):
            text = f"Even the pool's newest nodes do not support {', '.join(like_new[0])}."
            return because("unsupported", text)
    return None


def _kinds(state: PlanState, counts: Counter[ResourceRequest]) -> dict[ResourceRequest, _Kind]:
    spec = state.spec
    kinds: dict[ResourceRequest, _Kind] = {}
    alike: dict[object, list[ResourceRequest]] = defaultdict(list)
    for resources in counts:
        asked = resources._replace(cpus=bool(resources.cpus), memory=bool(resources.memory))
        alike[asked, *(room_for(resources, size, spec.slots) for size in spec.sizes)] += [resources]
    for requests in alike.values():
        most = max(requests)._replace(memory=max(request.memory for request in requests))
        count = sum(counts[request] for request in requests)
        any_node = most._replace(capabilities=()) == ResourceRequest()
        wants = "" if any_node else f" for {'up to ' * (len(requests) > 1)}{most}"
        many = f"{'At least ' * state.snapshot.more_queued}{plural(count, 'task')}"
        reason = because("queue", f"{many} wait{'s' * (count == 1)}{wants}.")
        fitting = filter(partial(_serves, resources=most), state.capacity.candidates)
        kinds |= dict.fromkeys(requests, _Kind(most, reason, take(state, fitting, most)))
    return kinds


def _serve(state: PlanState, kind: _Kind, tasks: int, partly_used: list[_Slots]) -> None:
    """Finds room for the next tasks of a kind: on partly used nodes, on candidates, on new VMs."""
    resources, slots = kind.resources, state.spec.slots
    left = tasks * resources.nodes
    while left and kind.filled < len(partly_used):
        left -= partly_used[kind.filled].fill(resources, left, slots)
        kind.filled += left > 0
    while left and (candidate := next(kind.takers, None)):
        node = _Slots(candidate.size, [], candidate.node if candidate.stage == "free" else None)
        left -= node.fill(resources, left, slots)
        kind.kept += 1
        if slots > 1:
            partly_used.append(node)

    if left and not kind.shortfall:
        added, kind.shortfall = scale_up_for(state, resources, left, kind.reason, for_queue=True)
        for scale_up in added:
            left -= scale_up.tasks
            if slots > 1:
                partly_used += _new_nodes(scale_up, resources, slots)
            _merge(state, kind, scale_up)
    kind.wait.served += (tasks * resources.nodes - left) // resources.nodes
    if kind.shortfall:
        kind.wait.blocked = kind.shortfall.reason
        kind.wait.lacks_room = kind.shortfall.cause == "full"


def _new_nodes(scale_up: ScaleUp, resources: ResourceRequest, slots: int) -> Iterator[_Slots]:
    left = scale_up.tasks
    for _ in range(scale_up.count):
        node = _Slots(scale_up.size, [])
        left -= node.fill(resources, left, slots)
        yield node


def _merge(state: PlanState, kind: _Kind, scale_up: ScaleUp) -> None:
    """Kinds may take turns task by task, but each has one scale-up for a size."""
    if same := next((item for item in kind.added if item.size == scale_up.size), None):
        same.count += scale_up.count
        same.tasks += scale_up.tasks
        state.capacity.scale_ups[:] = [i for i in state.capacity.scale_ups if i is not scale_up]
    else:
        kind.added.append(scale_up)


def _serves(candidate: Candidate, resources: ResourceRequest) -> bool:
    # Any other candidate has yet to fetch its agent, and gets the one of this release.
    node = candidate.node if candidate.stage == "free" else None
    if node and ((resources.fresh and node.used) or unsupported(resources, node)):
        return False
    return candidate.takes_work and candidate.size.fits(resources)
