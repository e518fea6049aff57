"""What the pool wants: nodes for queued tasks, then `warm`, then `min`.

Each claims the candidates that are soonest ready, and asks for new VMs for the rest.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from poolsweep.model.base import Reason, because
from poolsweep.model.spec.size import ResourceRequest
from poolsweep.model.units import plural
from poolsweep.planner.scaling.acquire import Shortfall, explain, scale_up_for, take
from poolsweep.planner.scaling.capacity import Candidate, ScaleUp
from poolsweep.planner.scaling.queued import serve_queue
from poolsweep.planner.scaling.warm import nodes_to_keep
from poolsweep.planner.state import PlanState

ANY_NODE = ResourceRequest()


class Demand(NamedTuple):
    """What the pool wants for good, without the replacements that a rollout adds for a while."""

    kept: list[tuple[Candidate, ResourceRequest]]
    scale_ups: list[ScaleUp]


def meet(state: PlanState) -> Demand:
    capacity = state.capacity
    serve_queue(state)
    state.run_hooks(lambda hooks: hooks.demand)
    warm, spare = nodes_to_keep(state)
    capacity.warm = warm
    if warm and not state.closed:
        want(state, warm, because("warm", f"The pool keeps {plural(warm, 'free node')} warm."))
        list(islice(take(state, capacity.candidates, ANY_NODE), spare))
    if (lacking := capacity.min - capacity.in_service) > 0 and not state.closed:
        text = f"The pool keeps a min of {plural(capacity.min, 'node')}."
        want(state, lacking, because("min", text))
    kept = [(item, item.wanted_for) for item in capacity.candidates if item.wanted_for is not None]
    return Demand(kept, list(capacity.scale_ups))


def want(
    state: PlanState,
    count: int,
    reason: Reason,
    resources: ResourceRequest = ANY_NODE,
    candidates: Iterable[Candidate] | None = None,
) -> Shortfall | None:
    """Keeps or adds `count` more nodes. Returns what stopped it from getting them all."""
    among = state.capacity.candidates if candidates is None else candidates
    fitting = (candidate for candidate in among if candidate.size.fits(resources))
    kept = len(list(islice(take(state, fitting, resources), count)))
    added, shortfall = scale_up_for(state, resources, count - kept, reason, for_queue=False)
    explain(state, reason, kept, added, shortfall)
    return shortfall
