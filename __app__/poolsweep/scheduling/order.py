"""The order in which queued tasks start. Claims, demand and `why` all ask `in_order`.

Priority orders a team's own tasks. Among teams, the next slot goes to the one that has least of
its share.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from poolsweep.model import ids
from poolsweep.model.base import Reason, because
from poolsweep.model.core.pool_status import TeamStatus
from poolsweep.model.core.task import Waiting
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.model.spec.size import ResourceRequest
from poolsweep.model.spec.teams import DEFAULT_TEAM
from poolsweep.model.units import plural
from poolsweep.scheduling.classes import class_of

_HEAD_START = 600
"""The most seconds by which a task that few nodes can run overtakes others of its priority."""
_HALF_A_SLOT = 60
"""A team that is owed this many slot-seconds counts as having half a slot less."""

Usage = Mapping[str, TeamStatus]
"""What each team has on nodes. A team that is missing has nothing."""
_NOTHING = TeamStatus()


def in_order(
    tasks: Iterable[Waiting],
    spec: PoolSpec,
    usage: Usage,
    *,
    out_of_reach: Container[ResourceRequest] = (),
    is_for_elsewhere: Callable[[Waiting], bool] = lambda _: False,
) -> Iterator[Waiting]:
    """As they would start if nothing ended meanwhile, without those past a `max_running`.

    A task whose class is `out_of_reach` will not start, so it costs its team nothing. One that is
    for other nodes than the asking one keeps a place under the limit, but not its team's turn.
    """
    lines: dict[str, deque[Waiting]] = defaultdict(deque)
    for task in _by_urgency(tasks, spec):
        lines[team_of(task, spec)].append(task)
    if not spec.teams:
        yield from lines[DEFAULT_TEAM]
        return

    used = {team: usage.get(team, _NOTHING) for team in lines}

    def turn(team: str) -> tuple[float, float, str]:
        return _load(used[team], spec.team(team).share), lines[team][0].since, team

    turns = sorted(map(turn, lines))
    while turns:
        *_, team = heapq.heappop(turns)
        if why_at_limit(team, spec, used):
            continue
        yield (task := lines[team].popleft())
        if task.resources.nodes == 1 or class_of(task.resources, spec) not in out_of_reach:
            slots = 0 if is_for_elsewhere(task) else slots_of(task.resources, spec)
            used[team] = with_task(used[team], slots)
        if lines[team]:
            heapq.heappush(turns, turn(team))


def team_of(task: Waiting, spec: PoolSpec) -> str:
    """A pool without `teams` has one line, even for tasks that were queued while it had some."""
    return task.team if spec.teams else DEFAULT_TEAM


def slots_of(resources: ResourceRequest, spec: PoolSpec) -> int:
    return resources.nodes * spec.slots if resources.exclusive else 1


def with_task(status: TeamStatus, slots: int) -> TeamStatus:
    return status.replace(running=status.running + 1, slots=status.slots + slots)


def why_at_limit(team: str, spec: PoolSpec, usage: Usage) -> Reason | None:
    limit = spec.team(team).max_running
    if limit is None or usage.get(team, _NOTHING).running < limit:
        return None
    text = f"The team {team} may run {plural(limit, 'task')} at once (teams.{team}.max_running)."
    return because("team_at_limit", text)


def _load(status: TeamStatus, share: float) -> float:
    """Slots cannot be split, so what a team is owed decides who has the odd one.

    It never counts for a whole slot, so making up for the past moves only that one.
    """
    return (status.slots - status.owed / (abs(status.owed) + _HALF_A_SLOT)) / share


def _by_urgency(tasks: Iterable[Waiting], spec: PoolSpec) -> list[Waiting]:
    def head_start(resources: ResourceRequest) -> float:
        # Without it, tasks that fit anywhere would take the nodes that were started for this one.
        misfits = sum(not size.fits(resources) for size in spec.sizes)
        special = resources.fresh or bool(resources.capabilities)
        return _HEAD_START * (misfits + special) / max(len(spec.sizes), 1)

    def urgency(task: Waiting) -> tuple[int, float, str]:
        at = ids.submitted_at(task.id) - head_starts[task.resources]
        return -task.priority, at, ids.oldest_task_first(task.id)

    tasks = list(tasks)
    head_starts = {request: head_start(request) for request in {task.resources for task in tasks}}
    return sorted(tasks, key=urgency)
