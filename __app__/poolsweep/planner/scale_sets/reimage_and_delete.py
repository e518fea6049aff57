"""Carrying out removals: fence the nodes, then make one call by name for each scale set."""

from collections import Counter

from poolsweep.model.base import because
from poolsweep.model.core.node import FENCED, Node
from poolsweep.model.core.scale_set import Operation, ScaleSet
from poolsweep.model.core.states import NodeState, SetState
from poolsweep.model.units import plural
from poolsweep.planner.scaling.removals import Removals
from poolsweep.planner.state import PlanState

_DELETE_TRIES = 3
_PACED = because("paced", "Calls to Azure are paced to stay within its limits.")


def pending(nodes: list[Node], removals: Removals) -> tuple[list[Node], list[Node]]:
    """The nodes to delete and the nodes to reimage, with those whose earlier call failed."""
    nodes = [node for node in nodes if node.state in FENCED or node.id in removals.delete]
    deletes = [node for node in nodes if node.state == NodeState.HALT or node.id in removals.delete]
    reimages = [
        node
        for node in nodes
        if node.id in removals.reimage
        or (
            node.state == NodeState.REIMAGING
            and not (node.reimage_succeeded or node.id in removals.delete)
        )
    ]
    return deletes, reimages


def carry_out(state: PlanState, removals: Removals) -> None:
    for name, nodes in state.by_set().items():
        scale_set = state.sets[name]
        deletes, reimages = pending(nodes, removals)
        if not (deletes or reimages):
            continue
        if state.can_call(scale_set) and state.sees(name):
            deletes = _addressable(state, name, deletes, nodes)
            reimages = _addressable(state, name, reimages, nodes)
            # The verbs take turns, so that neither starves.
            if reimages and not (deletes and scale_set.last_verb == "reimage"):
                _reimage(state, scale_set, reimages, removals)
            elif deletes and _is_beyond_repair(state, scale_set, nodes):
                _delete_whole(state, scale_set)
            elif deletes:
                _delete(state, scale_set, deletes, removals)
        _explain_waiting(state, state.sets[name], [*deletes, *reimages])


def _addressable(state: PlanState, name: str, chosen: list[Node], nodes: list[Node]) -> list[Node]:
    """Calls name instance ids, which get reused: each must be listed, and be one node's alone."""
    listed = state.listings.get(name)
    if listed is None:
        return chosen
    claims = Counter(node.instance_id for node in nodes)
    return [
        node
        for node in chosen
        if (instance := listed.get(node.id))
        and instance.status != "deleting"
        and instance.instance_id == node.instance_id
        and claims[node.instance_id] == 1
    ]


def _reimage(state: PlanState, scale_set: ScaleSet, nodes: list[Node], removals: Removals) -> None:
    for node in nodes:
        reason = removals.reimage.get(node.id, node.reason)
        fenced = node.moved(
            NodeState.REIMAGING,
            reason,
            state.now,
            reset_at=state.now,
            reimage_succeeded=False,
            reregistered=False,
            ready_at=None,
            removals=(),
            pending_commands=(),
        )
        state.put(fenced)
        state.decide("reimage", node.id, reason)
    state.call(scale_set, Operation(verb="reimage", at=state.now, nodes=_ids(nodes)))


def _delete(state: PlanState, scale_set: ScaleSet, nodes: list[Node], removals: Removals) -> None:
    for node in nodes:
        state.halt(node, removals.delete.get(node.id, node.reason))
    if scale_set.state == SetState.RUNNING:
        reason = because("shrinking", f"{plural(len(nodes), 'VM')} to delete, by name.")
        scale_set = scale_set.moved(SetState.RESIZE, reason)
    state.call(scale_set, Operation(verb="delete", at=state.now, nodes=_ids(nodes)))


def _is_beyond_repair(state: PlanState, scale_set: ScaleSet, nodes: list[Node]) -> bool:
    """Some sets refuse every call but their own deletion, as after a deletion that failed."""
    fenced = all(node.state == NodeState.HALT for node in nodes)
    return fenced and scale_set.failures >= _DELETE_TRIES and not state.snapshot.unreadable_nodes


def _delete_whole(state: PlanState, scale_set: ScaleSet) -> None:
    text = f"None of its VMs is wanted, and {scale_set.failures} calls in a row have failed."
    reason = because("beyond_repair", text)
    operation = Operation(verb="delete_set", at=state.now)
    state.call(scale_set.moved(SetState.HALT, reason, sealed=True), operation)
    state.decide("delete", scale_set.name, reason)


def _explain_waiting(state: PlanState, scale_set: ScaleSet, nodes: list[Node]) -> None:
    operation = scale_set.operation
    sent = set(operation.nodes) if operation else set()
    if count := sum(node.id not in sent for node in nodes):
        if operation:
            obstacle = because("set_occupied", f"A call to {operation.verb} is running.")
        elif scale_set.read_error:
            obstacle = scale_set.read_error
        elif state.now < scale_set.retry_at:
            obstacle = scale_set.reason
        else:
            obstacle = _PACED
        text = f"{plural(count, 'node')} yet to be reimaged or deleted. {obstacle.text}"
        wait = because(obstacle.code, text)
        routine = bool(operation) or obstacle is _PACED
        state.decide("wait", scale_set.name, wait, count=count, routine=routine)


def _ids(nodes: list[Node]) -> tuple[str, ...]:
    return tuple(node.id for node in nodes)
