"""The sum behind `warm: auto`."""

import pytest

from poolsweep.model.core.arrivals import Arrivals
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.model.core.states import NodeState
from poolsweep.model.timing import Timing
from poolsweep.planner import plan
from poolsweep.planner.scaling.warm import QUIET, arrival_rate
from tests.planner.states import NOW, busy, node, pool, queue, run, snapshot


def steady(a_minute, ago=0, **more):
    """As a day at this rate leaves it."""
    counts = {"short": 5 * a_minute, "long": 60 * a_minute}
    return Arrivals(first_at=NOW - 86400, last_at=NOW - ago, **counts).replace(**more)


def swept(arrivals, *nodes, tasks=None, **settings):
    status = PoolStatus(at=NOW - 10, arrivals=arrivals)
    of = pool(**{"warm": "auto", "max": 100} | settings)
    given = snapshot(*nodes, pool=of, pool_status=status, queue=tasks or {})
    return run(given, plan.choose_nodes)


def test_the_sum_is_shown():
    capacity = swept(steady(2.4), warm={"auto": 5}).capacity

    assert capacity.in_service == 5
    assert capacity.arithmetic[0] == (
        "warm is auto: work for 2.40 nodes arrives a minute, so for 4.00 in the 1m40s that a new"
        " VM takes. With 3.00 for chance, that comes to 7 nodes. The ceiling is 5."
    )


@pytest.mark.parametrize(("ago", "kept"), [(0, 23), (1800, 2), (QUIET, 0)])
def test_it_falls_when_arrivals_stop(ago, kept):
    assert swept(steady(10, ago)).capacity.warm == kept


@pytest.mark.parametrize(("short", "a_minute"), [(10, 2), (6, 2), (16, 2), (49, 7.2), (1, 0.8)])
def test_the_last_minutes_count_only_beyond_chance(short, a_minute):
    assert arrival_rate(steady(2, short=short), NOW, Timing()) * 60 == pytest.approx(a_minute)


def test_a_batch_is_not_taken_for_a_rate():
    assert swept(Arrivals(), tasks=queue(80)).capacity.warm == 1


@pytest.mark.parametrize(("used", "warm", "kept"), [(0, "auto", 1), (3, "auto", 2), (3, 1, 1)])
def test_a_fraction_of_a_node_is_kept_but_never_started(used, warm, kept):
    nodes = [node(f"n{n}", state=NodeState.DONE, used=True, since=NOW - 20) for n in range(used)]

    assert swept(steady(0.2), *nodes, warm=warm).capacity.in_service == kept


def test_the_ceiling_counts_the_spare_node():
    capacity = swept(steady(0.2), node("a"), node("b"), warm={"auto": 1}).capacity

    assert capacity.in_service == 1
    assert capacity.arithmetic[0].endswith("1 node, and a spare one is kept. The ceiling is 1.")


def test_a_task_that_no_sweep_saw_counts_and_a_backlog_does_not():
    used = node(state=NodeState.DONE, used=True, since=NOW - 1)

    assert swept(Arrivals(), used).pool_status.arrivals.long == 1
    assert swept(Arrivals(demand=1), used).pool_status.arrivals.long == 0
    assert swept(Arrivals(demand=1), used, tasks=queue(9), max=1).pool_status.arrivals.long == 0


def test_tasks_that_share_a_node_ask_for_no_other():
    state = swept(Arrivals(demand=1), busy(), tasks=queue(3), slots=4, after_task="reuse")

    assert state.capacity.warm == 0


def test_a_slow_setup_is_measured_and_needs_more_nodes():
    new = node(generation=1, created_at=NOW - 381, ready_at=NOW - 1)
    state = swept(steady(2.4), new)

    assert (state.pool_status.arrivals.lead_time, state.capacity.warm) == (400, 22)


def test_a_schedule_opens_with_a_history_and_a_fixed_pool_keeps_none():
    window = {"from": "00:00", "to": "00:01", "warm": "auto"}

    assert swept(steady(1), warm=0, schedules=[window]).pool_status.arrivals.long == 60
    assert swept(steady(1), warm=2).pool_status.arrivals == Arrivals()
