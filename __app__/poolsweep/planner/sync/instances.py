"""What the cloud's listings show. Only a complete listing can show that a VM is missing."""

from poolsweep.model.base import Time, because
from poolsweep.model.bucket import SET_READS
from poolsweep.model.cloud import Failure, Instance, SetInfo
from poolsweep.model.core.node import Node
from poolsweep.model.core.scale_set import ReadError, ReadErrorCause, ScaleSet, UnconfirmedResize
from poolsweep.model.core.states import NodeState, SetState
from poolsweep.model.spec.vm import VmTemplate
from poolsweep.model.units import plural, show_duration
from poolsweep.planner.scaling.unavailable_sizes import quote
from poolsweep.planner.snapshot import View
from poolsweep.planner.state import PlanState

QUIET_LISTING = 60
"""Seconds between listings of a scale set in which nothing is changing."""
_EXTERNAL_RESIZE_WINDOW = 3600
_ORPHAN_EPOCH = -1
"""No pool has this join epoch, so no VM is ever booted in an orphaned scale set."""


def adopt_orphaned_sets(state: PlanState) -> None:
    """Drains each scale set that has our tag but no row, as its template is unknown."""
    for info in state.snapshot.orphaned_sets:
        if info.name not in state.sets and info.name not in state.snapshot.unreadable_sets:
            state.put_set(_orphaned_set(state, info))


def read_listings(state: PlanState) -> None:
    """Records each capacity, adds a node for each new VM, and counts the missing nodes."""
    groups = state.by_set() if state.snapshot.views else {}
    for name, view in state.snapshot.views.items():
        if scale_set := state.sets.get(name):
            pages = view.listing.pages if isinstance(view, View) else 1
            reads = SET_READS.spent(scale_set.reads, pages, state.now, state.timing)
            short_since = _short_since(state, scale_set, view)
            scale_set = scale_set.replace(reads=reads, listed_at=state.now, short_since=short_since)
            if isinstance(view, Failure):
                text = f"It could not be read. {quote(view)}"
                error = ReadError(code=ReadErrorCause.READ_FAILED, text=text)
                state.put_set(scale_set.replace(read_error=error))
            else:
                _read(state, scale_set, view, groups[name])
    for scale_set in state.sets.values():
        if scale_set.read_error or scale_set.unconfirmed_resize or scale_set.filling:
            state.wake(scale_set.listed_at)
        elif state.snapshot.expects_faults:
            state.wake(scale_set.listed_at + state.timing.scaled(QUIET_LISTING))
    _report_external_resizes(state)


def _short_since(state: PlanState, scale_set: ScaleSet, view: View | Failure) -> Time | None:
    """Since when listings have lacked VMs, leaving out time in which there were no listings."""
    if scale_set.short_since is None:
        return None
    usual = max(state.timing.scaled(QUIET_LISTING), state.timing.sweep_every) * 1.5
    unseen = state.now - scale_set.listed_at
    return scale_set.short_since + (unseen if isinstance(view, Failure) or unseen > usual else 0)


def _read(state: PlanState, scale_set: ScaleSet, view: View, nodes: list[Node]) -> None:
    listed = {instance.vm_id: instance for instance in view.listing.instances}
    scale_set = _with_capacity(state, scale_set, view.info, nodes)
    for instance in listed.values():
        _adopt(state, scale_set, instance)

    if len(listed) >= scale_set.capacity:
        scale_set = scale_set.replace(read_error=None, short_since=None, filling=False)
    else:
        scale_set = _short(state, scale_set, len(listed))
    if state.put_set(scale_set).read_error:
        return
    state.listings[scale_set.name] = listed
    state.etags[scale_set.name] = view.info.etag if view.info else ""
    for node in nodes:
        found = listed.get(node.id)
        times = 0 if found and found.status != "stopped" else min(node.missing_from_listings + 1, 2)
        if times != node.missing_from_listings:
            state.put(state.nodes[node.id].replace(missing_from_listings=times))


def _with_capacity(
    state: PlanState, scale_set: ScaleSet, info: SetInfo | None, nodes: list[Node]
) -> ScaleSet:
    """The scale set with the capacity that the cloud reports, and a note if others changed it."""
    capacity = info.capacity if info else 0
    if info and scale_set.unconfirmed_resize and info.etag != scale_set.unconfirmed_resize.etag:
        # The etag has changed, so the unconfirmed resize has either landed or never can.
        scale_set = scale_set.replace(unconfirmed_resize=None, filling=True)
        return scale_set.replace(exists=True, capacity=capacity)
    if info and (resize := scale_set.unconfirmed_resize):
        scale_set = scale_set.replace(unconfirmed_resize=_unless_too_late(state, resize))
    staying = sum(node.state != NodeState.HALT for node in nodes)
    raised = capacity > scale_set.possible
    lowered = capacity < min(scale_set.capacity, staying) and not scale_set.model.spot
    if scale_set.exists and (raised or lowered):
        text = f"It was resized from {scale_set.capacity} to {capacity} outside poolsweep."
        scale_set = scale_set.replace(reason=because("resized_outside", text), has_warning=True)
        state.remember(external_resizes_at=(*state.pool_status.external_resizes_at[-9:], state.now))
    if scale_set.exists and not info:
        # It is never created again, as a late call for the old set would hit the new one.
        late = UnconfirmedResize(capacity=scale_set.comes_back_with, etag="")
        may_land = state.now < scale_set.keep_until
        scale_set = scale_set.replace(sealed=True, unconfirmed_resize=late if may_land else None)
    return scale_set.replace(exists=info is not None, capacity=capacity)


def _unless_too_late(state: PlanState, resize: UnconfirmedResize) -> UnconfirmedResize | None:
    """None once it can no longer land. The etag cannot show that if the set gets no other call.

    A call lands within `timeouts.operation` or never. This sweep's reading may be as old as a lock.
    """
    since = state.now if resize.since is None else resize.since
    over = state.due(since + state.spec.timeouts.operation + state.timing.lock_ttl)
    return None if over else resize.replace(since=since)


def _short(state: PlanState, scale_set: ScaleSet, listed: int) -> ScaleSet:
    """A listing that lacks VMs proves nothing, until it has lacked them for a long time."""
    since = state.now if scale_set.short_since is None else scale_set.short_since
    gap = f"Azure lists {listed} of its {plural(scale_set.capacity, 'VM')}"
    limit = state.spec.timeouts.operation
    if not state.due(since + limit):
        error = ReadError(code=ReadErrorCause.LISTING_SHORT, text=f"{gap}.")
        return scale_set.replace(short_since=since, read_error=error)
    if not scale_set.sealed:
        reason = because("lasting_gap", f"{gap}, and has for {show_duration(limit)}.")
        scale_set = scale_set.replace(reason=reason)
    return scale_set.replace(read_error=None, sealed=True, filling=False)


def _adopt(state: PlanState, scale_set: ScaleSet, instance: Instance) -> None:
    if instance.vm_id in state.nodes or instance.vm_id in state.snapshot.unreadable_nodes:
        return
    before = (item for item in state.snapshot.sets if item.name == scale_set.name)
    orphan = not any(item.expected for item in (scale_set, *before))
    found = "It appeared, though poolsweep did not request it," if orphan else "It is booting"
    node = Node(
        id=instance.vm_id,
        state=NodeState.BOOTING,
        reason=because("booting", f"{found} in {scale_set.name}."),
        since=state.now,
        created_at=state.now,
        boot_from=state.now,
        scaleset=scale_set.name,
        instance_id=instance.instance_id,
        model=scale_set.model.hash,
        size=scale_set.model.size,
        spot=scale_set.model.spot,
        orphan=orphan,
    )
    state.put(node)


def _report_external_resizes(state: PlanState) -> None:
    window = state.timing.scaled(_EXTERNAL_RESIZE_WINDOW)
    recent = [at for at in state.pool_status.external_resizes_at if not state.due(at + window)]
    if len(recent) > 1:
        text = f"Something outside poolsweep resized the pool's scale sets {len(recent)} times"
        step = "Look for an autoscale rule or a script in Azure's activity log."
        state.alarm("outside_interference", f"{text} in {show_duration(window)}. {step}")


def _orphaned_set(state: PlanState, info: SetInfo) -> ScaleSet:
    return ScaleSet(
        name=info.name,
        model=VmTemplate(size=info.size, spot=info.spot, image="unknown"),
        state=SetState.SHUTDOWN,
        reason=because("stray", "It has this deployment's tag, but poolsweep has no record of it."),
        created_at=state.now,
        join_epoch=_ORPHAN_EPOCH,
        exists=True,
        capacity=info.capacity,
        sealed=True,
    )
