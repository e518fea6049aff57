"""Starting, stopping and keeping runs, through the real API on a clock that the test turns."""

import itertools
import json

import pytest

from poolsweep.features.pipelines import progress
from poolsweep.store.layout import END, FLEET
from poolsweep.store.port import StoreError, scan
from tests.features.backup.test_backup import load, rows_of
from tests.features.pipelines.rig import PipelineRig, body
from tests.support.rig import SMALL

STEPS = {
    "reduce": {"needs": "map"},
    "split": {},
    "map": {"needs": "split", "matrix": {"PART": ["a", "b", "c"]}},
    "alert": {"after": "reduce", "when": "failure"},
    "clean": {"after": "reduce", "when": "always"},
}


@pytest.fixture
def one_move(monkeypatch):
    """Makes a small pipeline take as many shares as a large one."""
    monkeypatch.setattr(progress, "_MOST_MOVES", 1)
    monkeypatch.setattr(progress, "_TASKS_AT_ONCE", 2)


def stored(rig, partition=FLEET):
    return list(scan(rig.store, partition, "", END))


def test_steps_run_in_order_and_a_skipped_one_is_no_failure(rig):
    started = rig.start(STEPS)
    assert [(s["name"], s["job"], s["state"]) for s in started["steps"]][:3] == [
        ("split", "pipe.split", "queued"),
        ("map", "pipe.map", "blocked"),
        ("reduce", "pipe.reduce", "blocked"),
    ]
    ended = rig.to_the_end()
    assert [step for step, _ in rig.ran] == ["split", *["map"] * 3, "reduce", "clean"]
    assert (ended["state"], ended["counts"]) == ("succeeded", {"succeeded": 4, "skipped": 1})
    tasks = rig.get("tasks", job="pipe.map")["items"]
    assert {task["index"]: task["env"]["PART"] for task in tasks} == {0: "a", 1: "b", 2: "c"}


def test_a_failure_stops_what_follows_but_for_its_when_steps(rig):
    rig.start(STEPS)
    ended = rig.to_the_end(failing=[("map", 1)])
    assert (ended["state"], ended["reason"]) == ("failed", "1 of 5 steps failed: map.")
    assert rig.states() == {
        "split": "succeeded",
        "map": "failed",
        "reduce": "stopped",
        "alert": "succeeded",
        "clean": "succeeded",
    }


def test_the_timer_completes_a_start_and_tells_of_the_end_with_nobody_asking(rig, one_move):
    assert rig.start(STEPS)["state"] == "starting"
    for _ in range(20):
        rig.work()
    assert len(rig.ran) == 6
    assert [event["subject"] for event in rig.events("pipeline.succeeded")] == ["pipe"]


def test_a_start_that_dies_at_any_write_is_completed_by_its_repeat(tmp_path, one_move):
    steps = {"a": {}, "b": {"needs": "a", "count": 3}}
    for fatal in itertools.count():
        rig, writes = PipelineRig(tmp_path), itertools.count()
        rig.pool()

        def dying(apply, *_, fatal=fatal, writes=writes):
            if next(writes) >= fatal:
                raise StoreError("The app is gone.")
            return apply()

        rig.store.around_apply = dying
        reply = rig.send("", **body(steps))
        while reply.is_success and reply.json()["state"] == "starting":
            reply = rig.send("/pipe/advance")
        rig.store.around_apply = lambda apply, *_: apply()
        while rig.start(steps)["state"] == "starting":
            pass
        assert len(rig.get("pipelines")["items"]) == 1
        assert sorted(task["index"] for task in rig.get("tasks")["items"]) == [0, 0, 1, 2]
        if reply.is_success:
            break
    assert fatal > 6


def test_a_step_whose_dependency_fails_while_it_is_queued_does_not_derail_the_rest(rig, one_move):
    rig.start({"a": {}, "b": {"after": "a", "count": 40}, "z": {"after": "b", "when": "always"}})
    assert rig.to_the_end(failing=["a"])["reason_code"] == "steps_failed"
    assert rig.ran == [("a", 0), ("z", 0)]


def test_a_launch_that_stood_still_until_the_next_run_changes_nothing(rig, monkeypatch, one_move):
    first, submit = rig.start({"a": {}, "b": {}})["run"], progress.submit

    def stand_still(*arguments):
        monkeypatch.setattr(progress, "submit", submit)
        rig.to_the_end()
        rig.start({"a": {}})
        return submit(*arguments)

    monkeypatch.setattr(progress, "submit", stand_still)
    seen = progress.advance(rig.context, first, until=rig.now)

    assert (seen.run.state, rig.show()["state"]) == ("succeeded", "running")


def test_a_name_has_one_unfinished_run(rig):
    first = rig.start({"a": {}}, id="0" * 32)
    assert "running already" in rig.start({"a": {}})["warnings"][0]
    refused = rig.send("", **body({"a": {"count": 2}}))
    assert (refused.status_code, refused.json()["code"]) == (409, "pipeline_running")
    rig.to_the_end()
    assert rig.start({"a": {}}, id="0" * 32)["run"] == first["run"]
    second = rig.start({"a": {}})
    assert [run["run"] for run in rig.get("pipelines")["items"]] == [second["run"], first["run"]]
    assert (
        rig.get("pipelines", name="pipe", limit=1, cursor=second["run"])["items"][0]["state"]
        == "succeeded"
    )


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"pool": "nope"}, "steps[1].pool"),
        ({"nodes": 2}, "steps[1]"),
        ({"secrets": "S"}, "secrets"),
    ],
)
def test_nothing_is_queued_if_any_step_would_be_refused(rig, keys, field):
    assert rig.send("", **body({"a": {}, "b": keys})).json()["field"] == field
    assert rig.get("tasks")["items"] == rig.get("pipelines")["items"] == []


def test_a_step_that_cannot_be_queued_fails_the_run_and_stops_the_others(rig):
    [foreign] = rig.submit(job="pipe.b")
    run = rig.start({"a": {}, "b": {}})
    assert (run["state"], run["reason_code"]) == ("failed", "refused")
    assert rig.states() == {"a": "stopped", "b": "stopped"}
    assert rig.task(foreign)["state"] == "queued"


def test_a_stop_starts_no_step_even_if_it_takes_several_shares(rig, monkeypatch):
    rig.start(STEPS)
    rig.until(lambda: rig.states()["split"] == "running")
    monkeypatch.setattr(progress, "_MOST_MOVES", 1)
    assert rig.post("pipelines/pipe/stop")["state"] == "stopping"
    assert rig.to_the_end(endless=["split"])["state"] == "stopped"
    assert (set(rig.states().values()), rig.ran) == ({"stopped"}, [])


def test_secrets_reach_their_steps_and_are_never_stored_in_the_clear(rig, one_move):
    rig.start({"a": {}, "b": {"secrets": "KEY"}}, secrets={"KEY": "hunter2"})
    assert any(row.key.startswith("secret:") for row in stored(rig))
    assert "hunter2" not in str(stored(rig))
    rig.to_the_end()
    assert ["hunter2" in json.dumps(work) for work in rig.envs] == [False, True]
    assert not any(row.key.startswith("secret:") for row in stored(rig))


def test_each_run_has_its_own_cost_and_all_add_up_to_the_jobs(rig):
    costs = []
    for ticks in (6, 3):
        rig.start({"a": {}})
        rig.until(lambda: rig.states()["a"] == "running")
        rig.run(10 * ticks)
        rig.to_the_end()
        rig.tick()
        costs.append(rig.show()["steps"][0]["cost"])
    assert costs == pytest.approx([0.07, 0.04])
    assert rig.get("cost")["pools"][0]["jobs"][0]["cost"] == pytest.approx(sum(costs))


def test_teams_and_pools_bound_what_a_token_sees_and_changes(rig):
    pool = {"sizes": [SMALL], "max": 1}
    rig.apply(p=pool | {"teams": {"ml": {}, "web": {}}}, q=pool)
    scopes = {"ml": {"team": "ml"}, "web": {"team": "web"}, "q": {"pool": "q"}}
    ml, web, only_q = (
        rig.post("tokens", name=name, role="submit", **scope)["token"]
        for name, scope in scopes.items()
    )
    steps = body({"a": {"pool": "p"}, "b": {"pool": "q", "needs": "a"}})
    assert rig.send("", only_q, **steps).status_code == 403
    run = rig.send("", ml, **steps).json()["run"]
    assert rig.request("GET", "/api/v1/pipelines", only_q).json()["items"] == []
    assert rig.request("GET", f"/api/v1/pipelines/{run}", only_q).status_code == 404
    assert rig.request("GET", "/api/v1/pipelines/pipe", web).status_code == 404
    assert rig.send(f"/{run}/stop", web).status_code == 403
    assert rig.send("", web, **body({"a": {"pool": "p"}})).json()["team"] == "web"
    assert rig.send(f"/{run}/stop").json()["state"] == "stopped"


def test_a_backup_holds_a_run_that_then_goes_on_elsewhere(rig, tmp_path):
    run = rig.start(STEPS)["run"]
    while not rig.ran:
        rig.work()
    other = PipelineRig(tmp_path / "other")
    other.now = rig.now
    load(other, rows_of(rig))
    ended = other.to_the_end()
    assert (ended["run"], ended["state"]) == (run, "succeeded")
    assert [step for step, _ in other.ran] == [*["map"] * 3, "reduce", "clean"]


def test_retention_spares_an_unfinished_run_and_leaves_nothing_of_an_ended_one(tmp_path):
    rig = PipelineRig(tmp_path, retention=1200)
    rig.pool(sizes=[rig.size], timeouts={"heartbeat": "1h"})
    rig.start({"quick": {}, "slow": {}})
    while not rig.ran:
        rig.work(endless=["slow"])
    rig.run(2400, step=120)
    assert rig.show()["steps"][0]["run"] is None
    assert rig.to_the_end()["counts"] == {"succeeded": 2}
    rig.run(2400, step=120)
    left = [row.key for row in stored(rig) + stored(rig, "pool:p")]
    assert [key for key in left if key.startswith(("pipe", "1live", "6meter", "stepcost"))] == []


def test_reading_a_run_takes_as_few_requests_for_many_steps_as_for_two(rig):
    requests = []
    for size in (2, 60):
        rig.start(
            {f"s{n}": {"after": [f"s{n - 1}"] * bool(n)} for n in range(size)}, name=f"n{size}"
        )
        rig.store.requests.clear()
        assert len(rig.show(f"n{size}")["steps"]) == size
        requests.append(len(rig.store.requests))
    assert requests[0] == requests[1] <= 8
