"""A pool's outbox is emptied in the batch of its sweep, unless somebody waits for its events."""

from collections import Counter

import pytest

from benchmarks.scale.counting import POOL, idle_pool
from benchmarks.scale.requests import submit_many
from poolsweep.control.hooks import Feature
from poolsweep.control.sweep.executors import one_by_one
from poolsweep.control.sweep.fleet import Tick
from poolsweep.control.sweep.outbox import drain_outboxes
from poolsweep.control.sweep.subscriber import Subscriber
from poolsweep.features.monitoring.charts import SERIES
from poolsweep.features.monitoring.counters import COUNTERS
from poolsweep.model.spec.fleet import Fleet
from poolsweep.store import layout

PARTITION = layout.pool_partition(POOL)


@pytest.fixture
def bench():
    """One node, which has just finished a task. The test runs the sweeps."""
    bench = idle_pool(1)
    bench.timer.sweep = lambda: None
    bench.submit(POOL, 1)
    bench.run_for(5)
    return bench


def subscribe(bench, *, urgent=False, then=lambda: None):
    heard = []

    class Listener(Subscriber):
        def is_urgent(self):
            return urgent

        def receive(self, transaction, entries, rows):
            heard.extend(event.type for entry in entries for event in entry.value.events)
            then()

    bench.change_context(features=(*bench.context.features, Feature(subscribers=[Listener])))
    return heard


def assert_each_event_is_counted_once(bench):
    for _ in range(2):
        bench.run_for(1)
        bench.sweep()
    logged = (row.value for row in layout.LOG.scan(bench.store, PARTITION))
    types = Counter(event.type for entry in logged for event in entry.events)

    assert types["node.reimaging"] == 1
    assert COUNTERS.get(bench.store, PARTITION).value.events == types


@pytest.mark.parametrize("submissions", [0, 200])
def test_few_events_or_many_are_counted_once(bench, submissions):
    for _ in range(submissions):
        submit_many(bench, 1, 60)
    bench.sweep()

    assert_each_event_is_counted_once(bench)


@pytest.mark.parametrize("urgent", [False, True])
def test_only_urgent_events_of_a_sweep_go_out_in_its_own_tick(bench, urgent):
    heard = subscribe(bench, urgent=urgent)
    bench.sweep()

    assert "task.succeeded" in heard
    assert ("node.reimaging" in heard) == urgent


def test_urgent_events_cost_a_quiet_tick_no_request():
    plain, urgent = idle_pool(1), idle_pool(1)
    subscribe(urgent, urgent=True)
    for one in plain, urgent:
        one.every_sweep_of(20)

    first, second = ([s.storage for s in one.every_sweep_of(60)] for one in (plain, urgent))
    assert first == second


def test_a_subscriber_that_fails_holds_up_no_sweep_and_loses_no_event(bench):
    features = bench.context.features
    subscribe(bench, then=lambda: 1 / 0)
    bench.sweep()

    assert bench.nodes(POOL)[0].state == "reimaging"
    [alarm] = layout.FLEET_SWEEP.get(bench.store, layout.FLEET).value.alarms
    assert (alarm.code, alarm.subject) == ("chore_failed", "drain outboxes")
    bench.change_context(features=features)
    assert_each_event_is_counted_once(bench)


def test_a_rival_that_empties_the_outbox_first_voids_nothing_of_the_plan(bench):
    context, tick = bench.context, Tick(bench.now, 0, [POOL], one_by_one)
    subscribe(bench, then=lambda: drain_outboxes(context, tick))
    bench.sweep()

    assert bench.nodes(POOL)[0].state == "reimaging"
    assert_each_event_is_counted_once(bench)


def test_events_from_after_the_tick_began_wait_for_the_subscribers_of_the_next(bench):
    heard, probe = subscribe(bench), bench.cloud.get_set

    def submit_meanwhile(name):
        bench.run_for(1)
        bench.submit(POOL, 1)
        return probe(name)

    bench.cloud.get_set = submit_meanwhile
    bench.sweep()
    assert heard.count("task.queued") == 1

    bench.cloud.get_set = probe
    bench.sweep()
    assert heard.count("task.queued") == 2


def test_a_removed_pool_is_observed_no_more_and_its_last_events_are_counted(bench):
    bench.timer.sweep = bench.sweep
    bench.apply(Fleet(pools={}), prune=True)
    bench.every_sweep_of(300)
    bench.store.apply(PARTITION, [SERIES.remove("")], "as retention does")
    bench.every_sweep_of(120)

    assert SERIES.get(bench.store, PARTITION) is None
    assert COUNTERS.get(bench.store, PARTITION).value.events["pool.removed"] == 1
