"""Why a node is reimaged or deleted.

`screen` runs before the demand is known, and finds the idle nodes that go whatever it is. A node
with a removal request goes here, with the request's reason, once its work has ended. `choose` runs
after: a used node that is wanted is reimaged, and an unwanted or replaced one is deleted.

Only a node that is dead or never got ready, or whose pool halts, bypasses this file: it cannot
wait, so its rule calls `PlanState.halt`.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from poolsweep.model.base import Reason, because
from poolsweep.model.core.node import STARTING, Node
from poolsweep.model.core.removal import RemovalCause
from poolsweep.model.core.states import NodeState
from poolsweep.model.units import show_duration
from poolsweep.planner.node_group import NodeGroup
from poolsweep.planner.scaling.capacity import Candidate
from poolsweep.planner.scaling.supply import usage, why_full
from poolsweep.planner.state import PlanState
from poolsweep.scheduling.eligibility import why_too_old

_SLOW_OPERATION = 180
_STILL_WANTED = because("still_wanted", "It has been used, and the pool still wants it.")


class Removals(NamedTuple):
    """Reasons by node id. A node can be taken back until the cloud is called for it."""

    reimage: dict[str, Reason]
    delete: dict[str, Reason]

    def why(self, node: Node) -> Reason | None:
        return self.delete.get(node.id) or self.reimage.get(node.id)


def screen(state: PlanState) -> tuple[Removals, set[str]]:
    """The removals that no demand can prevent, and the idle nodes that demand may use."""
    forced, usable = Removals({}, {}), set()
    for group, nodes in state.groups():
        for node in nodes:
            idle = not node.occupied and node.state != NodeState.HALT
            if idle and _screen(state, node, group, forced):
                usable.add(node.id)
    return forced, usable


def _screen(state: PlanState, node: Node, group: NodeGroup, forced: Removals) -> bool:
    used, headroom = node.state == NodeState.DONE, state.capacity.headroom
    unwell = node.state == NodeState.FREE and state.readiness(node) in ("paused", "failing")
    if node.is_held(state.now):
        headroom.take(group.price)
    elif reason := _why_unfit(state, node, group):
        forced.delete[node.id] = reason
    elif node.cordoned or unwell:
        # It may come back, so it stays while there is room, but no task waits for it.
        if not headroom.try_take(group.price):
            forced.delete[node.id] = why_full(state)
        elif used:
            forced.reimage[node.id] = node.reason
    else:
        if used and node.must_leave_for(RemovalCause.OPERATOR):
            forced.reimage[node.id] = node.reason
        if not (used and _is_slow_to_reimage(state, group)):
            return True
        forced.delete[node.id] = because("set_occupied", "Its scale set is slow to reimage it.")
    return False


def _why_unfit(state: PlanState, node: Node, group: NodeGroup) -> Reason | None:
    if node.leaving and node.leaving.how == "delete":
        return node.leaving.reason
    used = node.state == NodeState.DONE
    if used and state.spec.after_task == "delete" and not node.leaving:
        return because("after_task", "It has been used, and after_task is delete.")
    if (used or node.state in (NodeState.BOOTING, NodeState.REIMAGING)) and not group.can_boot:
        return because("join_token", "Its scale set has no valid join token.")
    return why_too_old(node, state.spec, state.now) if used or node.cordoned else None


def _is_slow_to_reimage(state: PlanState, group: NodeGroup) -> bool:
    """Behind a boot or another reimage, a reimage would end later than a new VM's boot."""
    return group.busy_since is not None and (
        (not group.only_deleting and len(state.nodes) < state.capacity.max)
        or state.due(group.busy_since + max(state.timing.scaled(_SLOW_OPERATION), 30))
    )


def drain_over_cap(state: PlanState) -> None:
    """Working nodes past a cap drain, least used first. They are taken back if there is room."""
    capacity, count = state.capacity, len(state.capacity.working)
    all_fit = capacity.headroom.hourly == math.inf and count <= capacity.headroom.nodes
    if all_fit and not any(node.removals or node.cordoned for node in capacity.working):
        # As is usual, none has to go or to come back, so they need no order and no prices.
        capacity.headroom.take(0, count)
        capacity.in_service += count
        return
    users = usage(state)
    for node in sorted(capacity.working, key=lambda n: (bool(n.removals), -users.get(n.id, 0))):
        price, leaving = state.price_of(node), node.leaving
        draining = leaving is not None and leaving.cause == RemovalCause.OVER_CAP
        if leaving and not draining:
            capacity.headroom.take(price)
        elif capacity.headroom.try_take(price):
            kept = node.withdrawn(RemovalCause.OVER_CAP) if draining else node
            capacity.in_service += not (kept.cordoned or kept.removals)
            if draining:
                reason = because("taken_back", "The pool has room for it again.")
                state.put(kept.settled(reason, state.now))
                state.decide("keep", node.id, reason)
        elif not draining:
            reason = because("over_cap", f"{why_full(state).text} It leaves when its work ends.")
            state.drain(node, reason, RemovalCause.OVER_CAP)
    capacity.working = [state.nodes[node.id] for node in capacity.working]


def choose(state: PlanState, forced: Removals, replaced: Mapping[str, Reason]) -> Removals:
    """All of this plan's removals, less the nodes that a feature keeps."""
    chosen = Removals(dict(forced.reimage), {**forced.delete, **replaced})
    for candidate in state.capacity.candidates:
        stays = candidate.wanted_for is not None and candidate.stage != "used"
        if stays or (node := candidate.node) is None or chosen.why(node):
            continue
        if candidate.wanted_for is None:
            if reason := _why_surplus(state, candidate, node):
                chosen.delete[node.id] = reason
        else:
            chosen.reimage[node.id] = node.reason if node.leaving else _STILL_WANTED
    for hooks in state.hooks:
        for node in list(state.nodes.values()):
            if hooks.keeps(state, node, chosen.why(node)):
                chosen.delete.pop(node.id, None)
                chosen.reimage.pop(node.id, None)
    return chosen


def _why_surplus(state: PlanState, candidate: Candidate, node: Node) -> Reason | None:
    if candidate.stage == "used":
        return state.closed or because("not_wanted", "It has been used, and nothing waits for it.")
    if node.state in STARTING and node.generation <= 1 and not node.orphan:
        return state.closed or because("not_wanted", "It is booting, and nothing waits for it.")
    if not state.capacity.headroom.try_take(candidate.price):
        full = why_full(state)
        return state.closed or because("over_cap", f"It is idle and not wanted. {full.text}")
    # An orphan has until the boot deadline to register, and only a free node counts as idle.
    idle_after = state.spec.idle_after
    if node.state == NodeState.BOOTING or (candidate.stage == "coming" and idle_after):
        return None
    if state.due(node.since + idle_after):
        return because("idle", f"It has been idle for {show_duration(state.now - node.since)}.")
    return None
