"""What the pool has: nodes at work, and candidates for the demand to choose from."""

import math
from collections import Counter
from collections.abc import Container, Iterator

from poolsweep.model.base import Reason, because
from poolsweep.model.core.node import Node
from poolsweep.model.core.states import NodeState
from poolsweep.planner.node_group import OLD_TEMPLATE, NodeGroup
from poolsweep.planner.scaling.capacity import Candidate, Headroom, Stage
from poolsweep.planner.state import PlanState
from poolsweep.scheduling.eligibility import listed_size, why_outdated, why_too_old

_SOONEST_FIRST = ("free", "coming", "used")
_RENEWED = frozenset({NodeState.DONE, NodeState.REIMAGING})
"""A reimage fetches today's agent."""


def set_headroom(state: PlanState) -> None:
    nodes = 0 if state.closed else state.capacity.max
    state.capacity.headroom = Headroom(nodes, state.spec.max_hourly_cost or math.inf)


def usage(state: PlanState) -> Counter[str]:
    """How many users would notice if a node went, by its id."""
    users: Counter[str] = Counter()
    for hooks in state.hooks:
        users.update(hooks.usage(state))
    return users


def count(state: PlanState, usable: Container[str]) -> None:
    """Lists the working nodes, and ranks the `usable` idle ones with the VMs on their way."""
    ranked: list[tuple[tuple[object, ...], Candidate]] = []
    places = {size.key: place for place, size in enumerate(state.spec.sizes)}
    users = usage(state)
    for group, nodes in state.groups():
        staying = [node for node in nodes if node.state != NodeState.HALT]
        state.capacity.working += [node for node in staying if node.occupied]
        # The fullest groups are kept, so that one group empties before the next begins to.
        group_rank = (places.get(group.size_key, len(places)), -len(staying), group.name)
        for candidate in _candidates(state, group, nodes, usable):
            node, stage = candidate.node, _SOONEST_FIRST.index(candidate.stage)
            age = (node.state == NodeState.BOOTING, -node.since) if node else (True, 0)
            # The most used are kept. Between equals, a drain that has begun goes on.
            use = (-users.get(node.id, 0), node.serving.drain is not None) if node else (0, False)
            rank = (stage, candidate.stale is not None, node is None, use, group_rank, age)
            ranked.append((rank, candidate))
    state.capacity.candidates = [pair[1] for pair in sorted(ranked, key=lambda pair: pair[0])]


def why_full(state: PlanState, headroom: Headroom | None = None) -> Reason:
    if state.closed:
        return state.closed
    cap = state.spec.max_hourly_cost
    if cap and (headroom or state.capacity.headroom).nodes > 0:
        return because("at_cost_cap", f"One more VM would pass max_hourly_cost ({cap:g}).")
    return because("at_max", f"The pool is at its max of {state.capacity.max}.")


def why_stale(state: PlanState, node: Node) -> Reason | None:
    """Why a VM's node should be replaced when the pool can spare it."""
    return _why_expired(state, node) if state.on_current_template(node) else OLD_TEMPLATE


def _why_expired(state: PlanState, node: Node) -> Reason | None:
    if state.due(node.created_at + state.spec.max_age):
        return why_too_old(node, state.spec, state.now)
    return None if node.state in _RENEWED else why_outdated(node, state.spec)


def _candidates(
    state: PlanState, group: NodeGroup, nodes: list[Node], usable: Container[str]
) -> Iterator[Candidate]:
    size = listed_size(group.size_name, group.spot, state.spec)
    old = None if group.is_current else OLD_TEMPLATE
    if group.expected and group.can_boot:
        for _ in range(group.expected - sum(not node.missing_from_listings for node in nodes)):
            yield Candidate("coming", None, size, group.price, old)
    for node in nodes:
        if node.id in usable:
            stage, expired = _stage(state, node), _why_expired(state, node)
            yield Candidate(stage, node, size, group.price, old or expired, not expired)


def _stage(state: PlanState, node: Node) -> Stage:
    if node.state == NodeState.DONE:
        return "used"
    return "free" if node.state == NodeState.FREE and state.readiness(node) == "ready" else "coming"
