"""Nodes that are gone (the cloud no longer has the VM) or dead (the agent has fallen silent)."""

from collections.abc import Iterable, Mapping

from poolsweep.model.base import Reason, Time, because
from poolsweep.model.core.node import FENCED, STARTING, Node
from poolsweep.model.core.pool_status import SilenceBreaker
from poolsweep.model.core.states import NodeState
from poolsweep.model.core.task import How
from poolsweep.model.units import show_duration
from poolsweep.planner.state import PlanState

_MISSED_LISTINGS = 2
_MISSED_POLLS = 3
_MASS = 3
"""Silence is a mass silence once it takes in this many nodes, and a third of the pool."""
_NO_HEARTBEAT_DUE = STARTING | FENCED


def note_listening(state: PlanState) -> None:
    """Records since when agents could reach the app, as silence before that proves nothing."""
    pool_status, heartbeats = state.pool_status, state.snapshot.heartbeats
    longest_gap = max(state.spec.timeouts.heartbeat / 2, 3 * state.timing.sweep_every)
    was_away = state.snapshot.expects_faults and state.now - pool_status.at > longest_gap
    if not state.snapshot.reachable:
        since = None
        state.wake(state.now)
        text = "The app's HTTP API does not answer, so no silent node is replaced. Check its logs."
        state.alarm("app_unreachable", text)
    elif pool_status.listening_since is None or was_away:
        since = state.now
    else:
        since = pool_status.listening_since
    heard_at = pool_status.heard_at if heartbeats is None else state.now
    state.remember(listening_since=since, heard_at=heard_at)
    if state.nodes and state.snapshot.expects_faults:
        state.wake(state.now + state.spec.timeouts.heartbeat / 5)


def none_is_late(nodes: Iterable[Node], heartbeats: Mapping[str, Time], now: Time) -> bool:
    """Whether all watch a wake-up blob and are between heartbeats, so no call can have failed."""
    return all(
        now < max(heartbeats.get(node.id, 0), node.heard_at) + node.heartbeat_every
        for node in nodes
    )


def last_heard(state: PlanState, node: Node) -> Time:
    """When its agent was last heard, or last had a poll fail through no fault of its own."""
    beat = (state.snapshot.heartbeats or {}).get(node.id, 0)
    return max(beat, node.heard_at, state.snapshot.excuses.get(node.id, 0))


def forget_gone_nodes(state: PlanState) -> None:
    """A listing can be wrong, so a node is gone only if its agent has also stopped polling."""
    for node in [node for node in state.nodes.values() if node.missing_from_listings]:
        listed = state.listing_of(node)
        how: How = "evict" if node.spot or node.evicted else "lose"
        if listed is None:
            state.sees_vm(node)
        elif node.deleted and node.id not in listed:
            state.forget(node, node.reason)
        elif node.missing_from_listings < _MISSED_LISTINGS or not _stopped_polling(state, node):
            state.wake(state.now)
        elif node.id not in listed:
            state.forget(node, _why_gone(node, "is gone from the cloud"), how).if_silent = True
        elif node.state != NodeState.HALT:
            state.halt(node, _why_gone(node, "was stopped"), how).if_silent = True


def forget_released_machines(state: PlanState) -> None:
    """A user's own machine cannot be deleted, so its agent is told to stop, and its row goes."""
    for node in [node for node in state.nodes.values() if not node.managed]:
        if node.state == NodeState.DONE and not (node.is_held(state.now) or node.serving.routes):
            state.halt(node, node.reason)
        elif node.state == NodeState.HALT and _stopped_polling(state, node):
            state.forget(node, node.reason)


def replace_dead_nodes(state: PlanState) -> None:
    """Halts the nodes that have sent no heartbeat for `timeouts.heartbeat`."""
    timeout = state.spec.timeouts.heartbeat
    listening = state.pool_status.listening_since
    if state.snapshot.heartbeats is not None and listening is not None:
        living = [node for node in state.nodes.values() if node.state not in _NO_HEARTBEAT_DUE]
        # Nodes that fail together reach their deadlines a poll apart, so count them early.
        quiet = [
            node
            for node in living
            if state.now - max(last_heard(state, node), listening) > timeout / 2
        ]
        # A node keeps its pace for a while after the timeout has been lowered.
        dead = [
            node
            for node in quiet
            if state.overdue(
                last_heard(state, node), max(timeout, _MISSED_POLLS * node.heartbeat_every)
            )
        ]
        text = f"The node was silent for {show_duration(timeout)} (timeouts.heartbeat)."
        for node in _allowed_by_breaker(state, dead, quiet, len(living)):
            if not node.is_held(state.now) and state.sees_vm(node):
                reason = node.removals[0].reason if node.evicted else because("node_dead", text)
                state.halt(node, reason, "evict" if node.evicted else "lose").if_silent = True
    if breaker := state.pool_status.silence_breaker:
        left = show_duration(breaker.since + state.spec.timeouts.drain - state.now)
        text = (
            f"{breaker.silent} nodes fell silent together while their VMs run. For up to {left}"
            f" more (timeouts.drain), only one is replaced every {show_duration(timeout)}."
            " Check the network between them and the app."
        )
        state.alarm("mass_silence", text)
        state.capacity.breaker = because("mass_silence", text)


def _allowed_by_breaker(
    state: PlanState, dead: list[Node], quiet: list[Node], living: int
) -> list[Node]:
    """The dead nodes that may be replaced now.

    When many fall silent at once, the app or the network is more likely at fault than they are. So
    a circuit breaker lets through one at a time, idle ones first, until `timeouts.drain` is over.
    """
    silent = sum(not node.missing_from_listings for node in quiet)
    timeouts = state.spec.timeouts
    breaker = state.pool_status.silence_breaker
    if not dead or silent < _MASS or silent * _MASS < living:
        # Right after the app's own outage no node looks silent, so wait before closing it.
        if breaker and state.overdue(0, timeouts.heartbeat):
            state.remember(silence_breaker=None)
        return dead
    next_probe = state.now + timeouts.heartbeat
    breaker = breaker or SilenceBreaker(since=state.now, probe_at=next_probe, silent=silent)
    state.remember(silence_breaker=breaker.replace(silent=silent))
    if state.due(breaker.since + timeouts.drain):
        return dead
    if not state.due(breaker.probe_at):
        return []
    state.remember(silence_breaker=breaker.replace(silent=silent, probe_at=next_probe))
    return [min(dead, key=lambda node: (node.is_held(state.now), node.occupied))]


def _stopped_polling(state: PlanState, node: Node) -> bool:
    if node.token_hash is None:
        return True
    if state.snapshot.heartbeats is None:
        return False
    idle_poll = state.timing.idle_poll(state.pool_status.idle, state.spec.timeouts.heartbeat)
    every = max(node.poll_every, idle_poll, state.timing.sweep_every)
    first = max(node.heartbeat_every, every)
    return state.overdue(last_heard(state, node), first + (_MISSED_POLLS - 1) * every)


def _why_gone(node: Node, what: str) -> Reason:
    if node.state == NodeState.HALT:
        return node.reason
    if node.spot or node.evicted:
        return because("evicted", f"The spot VM {what}: Azure took it back.")
    return because("node_lost", f"The node's VM {what}.")
