"""Quiet nodes watch a blob. Virtual agents run the real agent's `Watcher`, and skip no read."""

import logging

import pytest

from poolsweep.control.fleet import nodes
from poolsweep.control.tasks.stop import stop_task
from poolsweep.model import timing
from poolsweep.model.base import because
from poolsweep.model.core.task import Verdict
from poolsweep.model.wire.requests import ExecRequest, HoldRequest
from tests.reliability.story import HOUR, MINUTE, Story


def warm(count=1, *, can_watch=True, **settings):
    s = Story(max=count, after_task="reuse", **settings)
    s.world.poll_skipper.open, s.world.around.can_watch = False, can_watch
    s.world.timer.longest_quiet = 0
    s.warm_up(count)
    s.run_for(2 * MINUTE)
    return s


def replies(s):
    """Collects what the app answers from now on."""
    heard = []
    s.world.around.network.carry = lambda _, request: (heard.append(request()), heard[-1])[1]
    return heard


def wait_of(s):
    began, [task] = s.world.now, s.submit()
    s.until(lambda: s.runs(task))
    return s.runs(task)[0].started_at - began


def commands(heard):
    return [name for reply in heard if reply for item in reply.commands for name in item.command]


def test_an_idle_node_calls_once_a_minute_and_starts_a_task_within_a_second():
    s = warm()
    heard, probes = replies(s), []
    s._probe = lambda: probes.append(1) or True
    s.run_for(30 * MINUTE)
    assert (len(heard), probes) == (30, [])
    assert sum(reply.watch is not None for reply in heard) in (2, 3)  # Its link is renewed.
    assert wait_of(s) < 1


def test_an_agent_that_cannot_watch_polls_as_before():
    s = warm(can_watch=False)
    heard = replies(s)
    s.run_for(MINUTE)
    assert len(heard) > 60
    assert not any(reply.watch or reply.keep_watching for reply in heard)
    assert wait_of(s) < 1


def test_a_submit_leaves_busy_nodes_alone_but_a_stop_reaches_them():
    s = warm()
    [task] = s.start()
    s.run_for(MINUTE)
    heard = replies(s)
    for _ in range(12):
        s.submit()
        s.run_for(10)
    assert len(heard) == 2
    verdict = Verdict(state="stopped", reason=because("stopped", "Enough."))
    stop_task(s.world.context, "p", task, verdict, "somebody")
    s.run_for(10)
    assert "stop_task" in commands(heard)


@pytest.mark.parametrize(("lost", "within"), [(False, 1), (True, MINUTE)])
def test_a_command_reaches_an_idle_node_at_once_or_with_its_heartbeat(lost, within):
    s = warm()
    heard, s.world.blobs.loses_write = replies(s), lambda: lost
    s.order(nodes.start_exec, s.world.nodes("p")[0].id, ExecRequest(command=("true",)))
    s.run_for(within)
    assert "exec" in commands(heard)


def test_a_requeued_task_wakes_another_node():
    s = warm(2)
    [task] = s.start(retries=1)
    s.stop_timer()
    s.order(nodes.remove, s.task(task).node_id, "delete", force=True)
    s.until(lambda: len(s.runs(task)) == 2, within=15)


def test_the_next_sweep_makes_up_for_a_lost_wakeup():
    s = warm()
    s.world.blobs.loses_write = iter([True, *[False] * 100]).__next__
    assert 1 < wait_of(s) < 12


def test_work_is_not_stranded_if_every_wakeup_is_lost():
    s = warm()
    s.world.blobs.loses_write = lambda: True
    assert wait_of(s) <= 11 * MINUTE


def test_a_hold_that_runs_out_lets_the_node_claim():
    s = warm()
    s.order(nodes.hold, s.world.nodes("p")[0].id, HoldRequest(duration=100))
    assert 100 <= wait_of(s) < 112


def test_a_lowered_heartbeat_timeout_kills_no_node_that_has_yet_to_hear_of_it():
    s = warm(2)
    [task] = s.start()
    s.run_for(100)
    s.apply(timeouts={"heartbeat": 30})
    s.run_for(10 * MINUTE)
    assert (s.states(), len(s.runs(task)), s.told("node_dead")) == (["busy", "free"], 1, [])


def test_the_last_idle_node_takes_over_the_rate_that_many_shared(monkeypatch):
    monkeypatch.setattr(timing, "_IDLE_POLLS_A_SECOND", 1)
    s = warm(8)
    s.start(7, HOUR)
    s.run_for(20)
    reads = s.world.blobs.reads
    s.run_for(MINUTE)
    assert s.world.blobs.reads - reads == pytest.approx(7 * 6 + 60, abs=3)


def test_a_task_that_succeeds_writes_no_log_line_and_one_that_fails_does(caplog):
    s = Story(max=1)
    s.warm_up(1)
    with caplog.at_level(logging.INFO, "poolsweep.events"):
        s.submit()
        s.run_for(10 * MINUTE)
        assert (s.world.nodes("p")[0].generation, caplog.messages) == (2, [])
        s.submit(exit_code=1)
        s.run_for(10 * MINUTE)
    assert [message.partition(":")[0] for message in caplog.messages] == ["task.failed"]


def test_a_node_that_becomes_ready_finds_a_task_that_no_sweep_has_seen():
    s = Story(warm=1, max=1, world={"setup_time": 30})
    s.until(lambda: s.states() == ["init"])
    s.stop_timer()
    [task] = s.submit()
    s.until(lambda: s.runs(task))

    [node] = s.world.nodes("p")
    assert 0 < s.runs(task)[0].started_at - node.ready_at < 1
