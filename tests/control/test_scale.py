"""The benchmark's counts, at sizes that a test can afford."""

import re

import pytest

from benchmarks.scale import bill, claims, requests
from benchmarks.scale.counting import POOL, Bench, idle_pool
from poolsweep.model.core.states import NodeState
from poolsweep.planner import plan as planner
from poolsweep.store.connect import open_store
from tests.support.azurite import running_azurite
from tests.support.waiting import wait_for


def test_a_steady_sweep_of_1000_nodes_costs_the_same_whatever_the_history_and_backlog():
    bench = requests.busy_pool(1000)
    requests.submit_many(bench, 300, 60)
    bench.run_for(120)
    before = requests.steady_sweep(bench)

    requests.add_history(bench, 5000)
    requests.submit_many(bench, 3000, 60)
    bench.run_for(120)

    assert before.most <= 15
    assert requests.steady_sweep(bench).most == before.most


def test_background_jobs_take_turns_so_that_no_tick_pays_for_two():
    bench = idle_pool(1)
    bench.every_sweep_of(10)
    counts = [sweep.storage for sweep in bench.every_sweep_of(600)]
    assert max(counts) <= min(counts) + 3


def test_nodes_that_finish_together_cost_one_cloud_write_for_each_set():
    sweep, sets = requests.sweep_after_tasks_end(300, 100)
    assert sweep.storage <= 27
    assert sweep.cloud_writes == sets == 3


def test_halving_a_pool_leaves_the_survivors_untouched():
    storage, writes, untouched = requests.halve(200)
    assert (writes, untouched) == (2, True)
    assert storage <= 100


def test_handlers_make_few_requests_and_no_cloud_call():
    task = requests.one_task()
    assert task.handlers + task.sweeps <= 20
    assert task.cloud_calls_by_handlers == 0
    assert task.blob_writes == 1
    assert requests.busy_heartbeat() == requests.idle_poll() == 2


@pytest.mark.parametrize(
    ("executions", "seconds"),
    [
        ([(0, 0, 0.2), (5, 0, 0.2)], 2),
        ([(0, 0, 0.2), (0.1, 0, 0.2)], 1),
        ([(0, 0, 1.21)], 1.3),
        ([(0, 0.25, 0), (0, 0.25, 0)], 2),  # They take turns on a quarter of a core.
    ],
)
def test_an_instance_is_billed_for_each_active_period(executions, seconds):
    assert bill.billed_seconds(bill.Execution(*each) for each in executions) == seconds


def test_a_month_costs_little_when_idle_and_little_more_with_a_warm_node():
    idle, warm = bill.no_nodes(600), bill.warm_nodes(1, 1200)
    assert idle.total <= 6.5
    assert warm.total - idle.total <= 5
    assert warm.p95_start <= 2


def test_warm_nodes_start_a_task_within_a_second_at_a_bounded_rate_of_polls():
    warm = requests.warm_start(200, 40)
    assert warm.p95_seconds < 1
    assert warm.polls_a_second < 50


@pytest.mark.parametrize("slots", [1, 16])
def test_a_claim_reads_few_rows_however_many_requests_differ(slots):
    assert claims.rows_of(claims.one_claim(300, 300, slots)) <= 30


@pytest.mark.parametrize("swept", [True, False])
@pytest.mark.parametrize("lockstep", [True, False])
def test_nodes_that_claim_at_once_seldom_collide(lockstep, swept):
    tries, claimed = claims.tries_for_each_claim(200, lockstep=lockstep, swept=swept)
    assert tries <= 1.5
    assert claimed == 200


def test_azurite_sees_as_many_requests_as_the_port_counts(tmp_path):
    log = tmp_path / "debug.log"
    with running_azurite(tmp_path, "--debug", str(log)) as azurite:
        bench = Bench()
        bench.store.inner = store = open_store(azurite.new_account(), None)
        bench.poll_skipper.open = False
        bench.pools(min=3, max=3)  # Creates the table, which takes requests of its own.

        def seen(mark):
            store.get(mark, mark)
            text = wait_for(lambda: mark in (text := log.read_text()) and text, "Azurite's log")
            lines = text[: text.index(mark)].splitlines()[:-1]
            return sum(bool(re.search(r"RequestMethod=\w+ RequestURL=", line)) for line in lines)

        first, counted = seen("first-mark") + 1, bench.handlers.storage
        bench.submit(POOL, 1)
        bench.run_for(110)
        counted = bench.handlers.storage - counted + sum(sweep.storage for sweep in bench.sweeps)

        assert seen("last-mark") - first == counted
        assert bench.summary(POOL).nodes[NodeState.REIMAGING] == 1


def test_a_sweep_that_grows_a_quiet_set_for_a_new_task_plans_once(monkeypatch):
    bench, plan, plans = Bench(), planner.plan, []
    bench.pools(max=5)
    bench.submit(POOL, 3600)
    bench.run_for(125)
    monkeypatch.setattr(planner, "plan", lambda *given: plans.append(given) or plan(*given))
    bench.submit(POOL, 3600)
    bench.sweep()

    assert (len(plans), bench.sweeps[-1].cloud["grow"]) == (1, 1)
