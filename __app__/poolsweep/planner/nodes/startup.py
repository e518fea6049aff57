"""Nodes that never become ready, and the circuit breaker that then slows scale-up."""

from poolsweep.model.base import Reason, because
from poolsweep.model.cloud import Instance
from poolsweep.model.core.node import STARTING, Node
from poolsweep.model.core.pool_status import BootBreaker
from poolsweep.model.core.removal import RemovalCause
from poolsweep.model.core.states import NodeState
from poolsweep.model.units import show_duration
from poolsweep.planner.scaling.unavailable_sizes import note_failure, quote
from poolsweep.planner.state import PlanState

BOOT_BREAKER_AT = 3
"""The circuit breaker opens when this many nodes in a row have never become ready."""
_ALARM_OUTLASTS = 7200
"""Seconds after the last failure. A pool that wants VMs probes far more often than this."""


def finish_reimages(state: PlanState) -> None:
    """A reimage is over once the cloud reports success and an agent registers from a new disk."""
    for node in list(state.nodes.values()):
        if node.reimage_succeeded and node.reregistered and node.state == NodeState.REIMAGING:
            reason = because("reimaged", f"It was reimaged (generation {node.generation}).")
            state.put(node.moved(NodeState.INIT, reason, state.now).settled(reason, state.now))


def replace_unready_nodes(state: PlanState) -> None:
    """Halts the nodes whose boot or setup has failed, and counts them for the circuit breaker."""
    _review_breaker(state)
    nodes = [node for node in state.nodes.values() if node.ready_at is None or not node.work]
    for node in [node for node in nodes if node.ready_at is None or _aged_out(state, node)]:
        if node.state == NodeState.HALT or node.is_held(state.now):
            continue
        unallocated = _note_if_unallocated(state, node)
        reason = unallocated or _why_it_failed(state, node)
        if reason and state.sees_vm(node):
            state.halt(node, reason)
            # A lack of capacity, or the failure of an old template, says nothing of today's.
            if not unallocated and state.on_current_template(node):
                _count_failure(state, reason)
    _apply_breaker(state)


def is_unready(node: Node) -> bool:
    return node.state in STARTING or (node.state == NodeState.REIMAGING and node.reimage_succeeded)


def _failed_vm(state: PlanState, node: Node) -> Instance | None:
    vm = (state.listing_of(node) or {}).get(node.id)
    return vm if vm and vm.status == "failed" and node.state == NodeState.BOOTING else None


def _note_if_unallocated(state: PlanState, node: Node) -> Reason | None:
    """If Azure had no capacity or quota for its VM, marks its size unavailable and says why."""
    vm = _failed_vm(state, node)
    failure = vm.failure if vm and not _aged_out(state, node) else None
    if failure and failure.kind in ("capacity", "quota") and (group := state.group_of(node)):
        note_failure(state, group.size_key, failure, 1)
        return because("no_capacity", f"Azure could not allocate it. {quote(failure)}")
    return None


def _why_it_failed(state: PlanState, node: Node) -> Reason | None:
    request = node.leaving
    if node.state == NodeState.DONE and request and request.cause == RemovalCause.SETUP_FAILED:
        return request.reason
    if _aged_out(state, node):
        text = f"It reached max_age ({show_duration(state.spec.max_age)}) before it was ready."
        return because("too_old", f"{text} Raise max_age above the time that boot and setup take.")
    if vm := _failed_vm(state, node):
        said = f" {quote(vm.failure)}" if vm.failure else ""
        return because("provisioning_failed", f"Azure could not provision it.{said}")
    limit = state.spec.timeouts.boot
    if not (is_unready(node) and state.overdue(node.boot_from, limit)):
        return None
    registered = node.state in STARTING and node.token_hash
    what = "Its setup did not end" if registered else "The agent did not register"
    return because("boot_timeout", f"{what} within {show_duration(limit)} (timeouts.boot).")


def _aged_out(state: PlanState, node: Node) -> bool:
    """Whether its first boot outlasted `max_age`, not counting time in which the app was away."""
    listening = state.pool_status.listening_since
    if node.reset_at is not None or node.occupied or listening is None:
        return False
    took = (node.ready_at or state.now) - max(node.created_at, listening)
    return took >= state.spec.max_age and node.managed and not node.used


def _review_breaker(state: PlanState) -> None:
    """Closes it when a node has become ready, or the VM templates or `max_age` have changed."""
    breaker = state.pool_status.boot_breaker
    if breaker.failures and (
        breaker.revision != _revision(state)
        or any(
            (node.ready_at or 0) > breaker.failed_at
            and state.on_current_template(node)
            and not _aged_out(state, node)
            for node in state.nodes.values()
        )
    ):
        state.remember(boot_breaker=BootBreaker())


def _count_failure(state: PlanState, reason: Reason) -> None:
    breaker = state.pool_status.boot_breaker
    breaker = breaker.replace(
        revision=_revision(state),
        failures=breaker.failures + 1,
        failed_at=state.now,
        cause=reason.text,
        probe_at=state.timing.back_off(breaker.probes + 2, state.now),
    )
    state.remember(boot_breaker=breaker)


def _apply_breaker(state: PlanState) -> None:
    """While either circuit breaker is open, the pool may start one VM at a time, as a probe."""
    breaker = state.pool_status.boot_breaker
    if breaker.failures >= BOOT_BREAKER_AT:
        text = (
            f"{breaker.failures} nodes in a row never became ready. Starting one VM at a time"
            f" until one becomes ready. The last failure: {breaker.cause}"
        )
        # A pool that wants no VM makes no probe, and so could never clear the alarm.
        trying = state.snapshot.queue or any(map(is_unready, state.nodes.values()))
        if trying or not state.due(breaker.failed_at + _ALARM_OUTLASTS):
            state.alarm("nodes_never_ready", text)
        state.capacity.breaker = because("nodes_never_ready", text)
    if state.capacity.breaker and state.due(breaker.probe_at):
        starting = (node for node in state.nodes.values() if node.state in STARTING)
        growing = any(group.expected for group, _ in state.groups())
        state.capacity.probes = 0 if growing or any(map(state.on_current_template, starting)) else 1


def note_probe(state: PlanState) -> None:
    """Counts a probe, so that the wait before the next one doubles if it fails."""
    breaker = state.pool_status.boot_breaker
    if breaker.failures >= BOOT_BREAKER_AT:
        state.remember(boot_breaker=breaker.replace(probes=breaker.probes + 1))


def _revision(state: PlanState) -> str:
    """Changes with each setting that could be why nodes fail to become ready."""
    hashes = sorted(model.hash for model in state.templates.values())
    return "-".join([*hashes, f"{state.spec.max_age:.0f}"])
