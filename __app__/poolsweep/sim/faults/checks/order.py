"""The promises about the order of work: 9 and 10."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from poolsweep.model import ids
from poolsweep.model.base import Time
from poolsweep.model.core.node import Node
from poolsweep.model.core.states import NodeState, TaskState
from poolsweep.model.core.task import Task
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.scheduling.eligibility import size_of
from poolsweep.sim.faults.checks.checker import Checker
from poolsweep.sim.faults.facts import Facts

_SWEEPS_TO_NOTICE = 2
"""The first of them may have read the queue before the task came, or the nodes before one did."""
_OVERTAKINGS = 3
"""So many may come of claims that race a sweep. A task that starves is overtaken without end."""
_TOLERANCE = 0.1
_SHORTEST_TASK = 30
_MISSED_SWEEPS = 3
"""Sweeps keep the account of who is owed the odd slot, so a span ends if they stop."""
_SLOWEST_TURN = 30
"""Seconds beyond its command for which a task holds its slot, unless a fault delays it."""


@dataclass
class _Head:
    """A team's most urgent task, since it has been that."""

    task: Task
    sweeps: int = 0
    overtaken: int = 0
    latecomers: set[str] = field(default_factory=set)


class NoTaskStarves(Checker):
    """Less urgent tasks of its team take only the room that the most urgent one cannot use."""

    promise = 9

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._heads: dict[tuple[str, str], _Head] = {}

    def swept(self, pool: str) -> None:
        for team in {task.team for task in self.facts.waiting(pool)}:
            head = self._head(pool, team)
            # Claims see one node each, so it takes sweeps to notice that there are enough.
            too_few = head.task.spec.nodes > max(len(self._hosts(head.task)), 1)
            head.sweeps = 0 if too_few else head.sweeps + 1

    def claimed(self, task: Task) -> None:
        if not any(other.team == task.team for other in self.facts.waiting(task.pool)):
            return
        head = self._head(task.pool, task.team)
        if head.sweeps < _SWEEPS_TO_NOTICE or not _must_yield(task, head.task):
            return
        head.latecomers.add(task.id)
        head.overtaken += self._is_in_the_way(task, head)
        if head.overtaken > _OVERTAKINGS:
            self.breach(
                f"task {head.task.id} starves: {head.overtaken} less urgent tasks have taken room"
                f" that it needs, the last of them task {task.id}"
            )

    def _head(self, pool: str, team: str) -> _Head:
        task = min((one for one in self.facts.waiting(pool) if one.team == team), key=_urgency)
        head = self._heads.get((pool, team))
        if head is None or head.task is not task:
            head = self._heads[pool, team] = _Head(task)
        return head

    def _is_in_the_way(self, task: Task, head: _Head) -> bool:
        """Whether the head would lack room on the task's node even once the older work has gone."""
        spec, wanted = self.facts.pool(task.pool).spec, head.task.spec
        hosts = self._hosts(head.task)
        node = next((node for node in hosts if node.id == task.node_id), None)
        if node is None or len(hosts) < wanted.nodes:
            return False
        late = [one.resources for one in node.work if one.task_id in head.latecomers]
        size = size_of(node, spec)
        cpus_left = size.resources.cpus - sum(one.cpus for one in late) if size else wanted.cpus
        whole_node = wanted.nodes > 1 or task.spec.nodes > 1
        return whole_node or len(late) >= spec.slots or cpus_left < wanted.cpus

    def _hosts(self, task: Task) -> list[Node]:
        return [node for node in self.world.nodes(task.pool) if self._can_host(node, task)]

    def _can_host(self, node: Node, task: Task) -> bool:
        size = size_of(node, self.facts.pool(task.pool).spec)
        going = node.leaving or node.state == NodeState.HALT
        set_aside = going or node.cordoned or node.fault or node.is_held(self.world.now)
        only_serves = node.serving.leases and node.serving.refusal
        ready = node.ready_at and (node.address or task.spec.nodes == 1) and not only_serves
        return bool(ready and not set_aside and size and size.fits(task.resources))


def _urgency(task: Task) -> tuple[int, Time, str]:
    """Tasks of one submission keep their order."""
    return -task.spec.priority, task.submitted_at, ids.oldest_task_first(task.id)


def _must_yield(task: Task, head: Task) -> bool:
    """Among equals only a larger task can starve, and the others may start in any order."""
    if task.spec.priority != head.spec.priority:
        return task.spec.priority < head.spec.priority
    larger = (head.spec.nodes, head.spec.cpus) > (task.spec.nodes, task.spec.cpus)
    return larger and task.submitted_at > head.submitted_at


@dataclass
class _Span:
    """A time in which the same teams have had work waiting, on the same terms."""

    spec: PoolSpec
    hungry: frozenset[str]
    began: Time
    at: Time
    arrears: dict[str, float]
    """What each team was short of before the span, since a sweep last found it with no queue."""
    slots: Counter[str] = field(default_factory=Counter)
    """What each team has held since `at`."""
    longest: float = _SHORTEST_TASK
    busy: float = 0
    """Seconds in which any slot was held."""
    had: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """In slot seconds, as is `owed`."""
    owed: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def extend(self, now: Time) -> None:
        for team, slots in _fair_split(self.spec, self.hungry, self.slots).items():
            self.owed[team] += slots * (now - self.at)
            self.had[team] += self.slots[team] * (now - self.at)
        self.busy += now - self.at if self.slots else 0
        self.at = now

    def short(self, team: str) -> float:
        return self.owed[team] - self.had[team]

    def followed_by(self, spec: PoolSpec, hungry: frozenset[str]) -> "_Span":
        arrears = {
            team: self.arrears.get(team, 0) + self.short(team) for team in {*self.arrears, *hungry}
        }
        return _Span(spec, hungry, self.at, self.at, arrears)


class SharesHold(Checker):
    """While teams have work waiting, each gets its part of the slots, to within a tenth of all."""

    promise = 10

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.spans_judged = 0
        self._spans: dict[str, _Span] = {}
        self._claimed_at: dict[str, Time] = {}
        self._swept_at: dict[str, Time] = defaultdict(float)

    def swept(self, pool: str) -> None:
        self._swept_at[pool] = self.world.now
        if span := self._spans.get(pool):
            waiting = {task.team for task in self.facts.waiting(pool)}
            span.arrears = {team: owed for team, owed in span.arrears.items() if team in waiting}

    def claimed(self, task: Task) -> None:
        self._claimed_at[task.id] = self.world.now

    def task_saved(self, task: Task) -> None:
        pool, now = task.pool, self.world.now
        spec, span = self.facts.pool(pool).spec, self._spans.get(pool)
        if not spec.teams:
            self._spans.pop(pool, None)
            return
        running = self.facts.on_nodes(pool)
        hungry = frozenset(
            one.team
            for one in self.facts.waiting(pool)
            if all(size.fits(one.resources) for size in spec.sizes)
        ) - self._keeping_a_place(pool, spec)
        holds = [(now - self._claimed_at.get(one.id, now), one) for one in running]
        if task not in running:
            holds.append((now - self._claimed_at.pop(task.id, now), task))
        # A slot that a fault keeps from coming free says nothing about the order of work.
        stuck = any(held > self.facts.seconds(one) + _SLOWEST_TURN for held, one in holds)
        every = self.world.context.timing.sweep_every
        unswept = now - self._swept_at[pool] > _MISSED_SWEEPS * every + _SHORTEST_TASK
        span = span or _Span(spec, hungry, now, now, {})
        span.extend(now)
        longest = max([_SHORTEST_TASK, *map(self.facts.seconds, running)])
        # After an unusually long task, a new span can be judged sooner than this one.
        outlier = span.longest > 2 * longest
        if stuck or unswept or outlier or (span.spec, span.hungry) != (spec, hungry):
            span = span.followed_by(spec, hungry)
        # No task is cut short, and a sweep must see a debt, so that much is always in error.
        elif len(hungry) > 1 and span.busy * _TOLERANCE > span.longest + every:
            self._judge(pool, span)
            span = span.followed_by(spec, hungry)
        span.longest = max(span.longest, longest)
        self._spans[pool] = span
        span.slots = Counter()
        for one in running:
            span.slots[one.team] += one.spec.nodes * spec.slots if one.spec.nodes > 1 else 1

    def _keeping_a_place(self, pool: str, spec: PoolSpec) -> set[str]:
        """The teams that leave some of their `max_running` to a task that waits for a new disk."""
        return {
            task.team
            for task in self.facts.unfinished.values()
            if task.repro and task.pool == pool and task.state == TaskState.QUEUED
            if spec.team(task.team).max_running is not None
        }

    def _judge(self, pool: str, span: _Span) -> None:
        total = sum(span.had.values())
        self.spans_judged += bool(total)
        for team, owed in sorted(span.owed.items()):
            # Making up for an earlier span is fair.
            errors = span.short(team), span.short(team) + span.arrears.get(team, 0)
            if min(errors) > _TOLERANCE * total or max(errors) < -_TOLERANCE * total:
                self.breach(
                    f"the team {team} had {span.had[team] / total:.0%} of the slots of {pool} for"
                    f" {span.at - span.began:.0f} s, and was owed {owed / total:.0%}"
                )


def _fair_split(
    spec: PoolSpec, hungry: frozenset[str], held: Mapping[str, int]
) -> dict[str, float]:
    """Divides the slots in use by share. What a team cannot use goes to the others."""
    split: dict[str, float] = {team: held[team] for team in held if team not in hungry}

    def most(team: str) -> float:
        limit = spec.team(team).max_running
        return float("inf") if limit is None else max(limit, held.get(team, 0))

    left: float = sum(held.get(team, 0) for team in hungry)
    teams = sorted(hungry, key=lambda team: (most(team) / spec.team(team).share, team))
    for place, team in enumerate(teams):
        shares = sum(spec.team(other).share for other in teams[place:])
        split[team] = min(most(team), left * spec.team(team).share / shares)
        left -= split[team]
    return split


class LimitsBind(Checker):
    """No claim takes a team past its `max_running`."""

    promise = 10

    def claimed(self, task: Task) -> None:
        specs = self.facts.specs_since(task.pool, self.world.now - self.facts.lateness)
        limits = [spec.team(task.team).max_running for spec in specs]
        running = sum(one.team == task.team for one in self.facts.on_nodes(task.pool))
        if all(limit is not None and running > limit for limit in limits):
            self.breach(f"the team {task.team} runs {running} tasks, past its limit of {limits[0]}")


CHECKERS = NoTaskStarves, SharesHold, LimitsBind
