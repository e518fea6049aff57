"""How a feature takes part in planning, without the planner importing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from poolsweep.model.base import Reason
from poolsweep.model.core.node import Node

if TYPE_CHECKING:
    from poolsweep.planner.state import PlanState

Rule = Callable[["PlanState"], None]

Readiness = Literal["ready", "starting", "paused", "failing"]
"""Whether a node that has booted can be used. `paused` is unusable on purpose, and no fault."""


@dataclass(frozen=True)
class PlannerHooks:
    """One feature's part in a plan. Its rules read its own rows with `Snapshot.rows_of`."""

    applies: Callable[["PlanState"], bool] = lambda _state: True
    """Asked first. If not, the rest is skipped, which spares a big pool its passes."""
    pool: Sequence[Rule] = ()
    """Run after the pool's own rules. They may change the numbers in `state.capacity`."""
    nodes: Sequence[Rule] = ()
    """Run after the rules on broken nodes, and before the supply is counted."""
    demand: Sequence[Rule] = ()
    """Run after the queue is served, and before `warm` and `min`. They call `demand.want`."""
    report: Sequence[Rule] = ()
    """Run when all is decided, to raise alarms."""
    readiness: Callable[["PlanState", Node], Readiness] = lambda _state, _node: "ready"
    usage: Callable[["PlanState"], Mapping[str, int]] = lambda _state: {}
    """How many users each node has, by its id. The least used nodes are given up first."""
    keeps: Callable[["PlanState", Node, Reason | None], bool] = lambda _state, _node, _why: False
    """Whether an idle node stays for now. It is asked of every node, with the reason for which
    the node is about to be reimaged or deleted, or with None if it is not."""
