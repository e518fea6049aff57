import os
import subprocess
import sys

import pytest

from tests.sim.faults.seeds import keeps_every_promise

# A change to the planner changes a seed's history, so each of these bugs also has a directed test.
FOUND_A_BUG = {
    7: "a paused pool stored no reason for its tasks' wait",
    13: "a set whose deletion had failed refused the deletion of its VM for ever",
    268: "two short listings, with none between, counted as a lasting gap",
    301: "the sound VM of a failed create counted as supply, and could take no work",
    336: "a create failed after its set had begun to drain",
    384: "a task ended between a request's reading of its node and of its own row",
    4148: "the simulator itself left one node more work than it could do in the time to settle",
    100038: "a set's row was removed before that of its last node",
    200607: "a repro waited for an unused disk among a user's own machines",
    312337: "an unanswered scale-up held room for ever, which a task on several nodes needed",
    322888: "a create landed late, after its set was deleted, and passed max",
    332828: "an apply that repaired a pool's row forgot its halt",
    333265: "the alarm of nodes that never became ready stood for ever, with no demand",
    357843: "a sweep that stood still raised an error for a run of a pipeline that had ended",
}


@pytest.mark.parametrize("seed", FOUND_A_BUG)
def test_a_seed_that_found_a_bug(seed):
    keeps_every_promise(seed)


def simulate(*arguments, hash_seed=0):
    command = [sys.executable, "-m", "poolsweep.sim.faults", *arguments]
    env = {**os.environ, "PYTHONHASHSEED": str(hash_seed)}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def test_the_same_seed_gives_the_same_history_in_any_process():
    history = simulate("--seed", "13", hash_seed=1)
    assert history == simulate("--seed", "13", hash_seed=2)
    assert {"fault", "event", "call", "cloud", "agent", "operator"} <= {
        line.split()[1] for line in history.splitlines() if line
    }


def test_a_soak_says_how_far_it_has_come():
    assert "2 of 2 seeds" in simulate("--seeds", "2", "--first", "5", "--jobs", "1")
