"""The checkers can fail: with a safeguard taken out, they report its promise as broken."""

from contextlib import suppress
from dataclasses import replace

import pytest

from poolsweep.control import auth
from poolsweep.control.agents import session
from poolsweep.control.db.save import save_node
from poolsweep.control.db.transaction import Transaction
from poolsweep.control.sweep import commit, pool
from poolsweep.model.core.node import Node
from poolsweep.model.errors import Unauthenticated
from poolsweep.planner.nodes import liveness
from poolsweep.planner.scale_sets import scale_up
from poolsweep.planner.scaling import removals
from poolsweep.planner.scaling.capacity import Headroom
from poolsweep.planner.sync import instances
from poolsweep.sim.faults.seeds import report, run_seed
from poolsweep.store.port import ANY
from tests.reliability.story import HOUR, Story


def a_lost_node_takes_its_tasks_along(patch):
    patch(commit, "intervene", lambda *_: None)


def batches_require_no_guard(patch):
    patch(Transaction, "require", lambda *_: None)


def excuses_count_as_heartbeats(patch):
    """And bear a later time than the plan of the sweep that wrote them, as on a real clock."""
    split = pool.split_excuses

    def mixed(rows):
        beats, excuses = split(rows)
        return beats | {node: at + 0.001 for node, at in excuses.items()}, excuses

    patch(pool, "split_excuses", mixed)


def a_node_at_work_counts_as_idle(patch):
    patch(Node, "occupied", property(lambda _: False))


def claims_take_every_pool_for_one_that_reuses(patch):
    read_pool = session.read_pool

    def reusing(*arguments):
        stored, sweep = read_pool(*arguments)
        if stored:
            spec = stored.value.spec.replace(after_task="reuse")
            stored = stored._replace(value=stored.value.replace(spec=spec))
        return stored, sweep

    patch(session, "read_pool", reusing)


def surplus_nodes_stay(patch):
    patch(removals, "_why_surplus", lambda *_: None)


def scale_ups_ignore_the_vms_that_are_leaving(patch):
    inventory = scale_up._inventory

    def empty(state, removed):
        return replace(inventory(state, removed), room=Headroom(state.capacity.max))

    patch(scale_up, "_inventory", empty)


def a_short_listing_counts_as_complete(patch):
    patch(instances, "_short", lambda state, scale_set, listed: scale_set.replace(read_error=None))


def late_messages_count_as_news(patch):
    begin = session.Session.__init__
    patch(session.Session, "__init__", lambda self, *given: begin(self, *given[:3]))


def fences_leave_no_event(patch):
    emit = Transaction.emit

    def quietly(self, kind, *more, **data):
        if kind != "node":
            emit(self, kind, *more, **data)

    patch(Transaction, "emit", quietly)


NOTICED_BY = {excuses_count_as_heartbeats: 52, batches_require_no_guard: 51}
"""The seed to try first, where few notice. Others are still tried if its history has changed."""


@pytest.mark.parametrize(
    ("promise", "disable"),
    [
        (1, a_lost_node_takes_its_tasks_along),
        (1, batches_require_no_guard),
        (6, excuses_count_as_heartbeats),
        (2, a_node_at_work_counts_as_idle),
        (3, claims_take_every_pool_for_one_that_reuses),
        (4, surplus_nodes_stay),
        (5, scale_ups_ignore_the_vms_that_are_leaving),
        (6, a_short_listing_counts_as_complete),
        (7, late_messages_count_as_news),
        (8, fences_leave_no_event),
    ],
)
def test_some_seed_notices(monkeypatch, promise, disable):
    disable(monkeypatch.setattr)
    for seed in sorted(range(100), key=lambda seed: seed != NOTICED_BY.get(disable)):
        trial = run_seed(seed)
        if promise in broken(trial):
            assert f"BROKEN    promise {trial.facts.breaches[0].promise}" in report(seed, trial)
            assert report(seed, trial).endswith(f"python -m poolsweep.sim.faults --seed {seed}")
            return
    pytest.fail(f"no seed noticed that promise {promise} was broken")


def test_without_the_fence_a_claim_that_races_a_removal_is_killed(monkeypatch):
    def unconditionally(change, before, node):
        save_node(change, before and before._replace(etag=ANY), node)

    monkeypatch.setattr(commit, "save_node", unconditionally)
    s = Story()
    s.race("before writing to pool:p")
    assert broken(s) == {2}


def test_without_the_second_witness_a_lying_listing_loses_live_nodes(monkeypatch):
    monkeypatch.setattr(liveness, "_stopped_polling", lambda *_: True)
    monkeypatch.setattr(commit, "_has_spoken", lambda *_: False)
    s = Story(timeouts={"operation": "2m"})
    s.start(2)
    s.cloud.listing_empty = 1
    s.run_for(HOUR)
    assert 6 in broken(s)


@pytest.mark.parametrize("checked", [True, False])
def test_without_the_generation_check_an_old_poll_writes_off_a_new_task(monkeypatch, checked):
    if not checked:
        monkeypatch.setattr(auth, "hashed", lambda _: "the same for each generation")
    s = Story(max=1)
    s.world.poll_skipper.open = False
    s.world.around.can_watch = False  # So the old poll's number is above those of the new disk.
    s.warm_up(1)
    sent = []
    s.world.around.network.carry = lambda _, request: (sent.append(request), request())[1]
    s.run_for(60)
    old_poll = sent[-1]
    s.start(1, 30)
    s.start()
    with suppress(Unauthenticated):
        old_poll()
    assert broken(s) == (set() if checked else {7})


def broken(trial):
    return {breach.promise for breach in trial.facts.breaches}
