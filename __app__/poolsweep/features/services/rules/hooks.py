"""Where services join the planner."""

from poolsweep.features.services.records import Balancer, Lease
from poolsweep.features.services.rules import demand, timeouts, updates
from poolsweep.model.core.serving import NOT_SERVING, ServiceMemory
from poolsweep.planner.hooks import PlannerHooks
from poolsweep.planner.state import PlanState


def _has_services(state: PlanState) -> bool:
    """Or has had any, of which something is left."""
    snapshot = state.snapshot
    return (
        bool(state.spec.services or snapshot.rows_of(Lease) or snapshot.rows_of(Balancer))
        or state.pool_status.services != ServiceMemory()
        or any(node.serving != NOT_SERVING for node in snapshot.nodes)
    )


PLANNER_HOOKS = PlannerHooks(
    applies=_has_services,
    nodes=(timeouts.end_pauses, demand.end_drains, updates.roll_out, timeouts.replace_unhealthy),
    demand=(demand.serve_consumers,),
    report=(timeouts.report_outages,),
    readiness=timeouts.readiness,
    usage=demand.usage,
    keeps=demand.drain_before_removal,
)
