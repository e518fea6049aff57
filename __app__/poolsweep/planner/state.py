"""The planner's working copy of a pool. Each rule sees what the rules before it decided.

Only `sync/` and `scale_sets/` use `sets` and the methods that take or give a `ScaleSet`. The other
rules see node groups.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from poolsweep.model.base import Reason, Time
from poolsweep.model.bucket import SET_WRITES
from poolsweep.model.cloud import Instance
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool_status import Action, Decision
from poolsweep.model.core.removal import RemovalCause
from poolsweep.model.core.scale_set import Operation, ScaleSet
from poolsweep.model.core.spend import Spending
from poolsweep.model.core.states import NodeState, SetState, TaskState
from poolsweep.model.core.task import How, Waiting
from poolsweep.model.spec.size import ResourceRequest, Size
from poolsweep.planner.hooks import PlannerHooks, Readiness, Rule
from poolsweep.planner.node_group import NodeGroup
from poolsweep.planner.scaling.capacity import Capacity
from poolsweep.planner.snapshot import NodeChange, Plan, Snapshot
from poolsweep.scheduling.attempts import Intervention


class PlanState:
    def __init__(self, snapshot: Snapshot, now: Time) -> None:
        self.snapshot = snapshot
        self.now = now
        self.timing = snapshot.timing
        self.pool = snapshot.pool
        self.spec = snapshot.pool.spec
        self.pool_status = snapshot.pool_status
        self.ledger = snapshot.ledger
        self.nodes = {node.id: node for node in sorted(snapshot.nodes, key=lambda node: node.id)}
        self.sets = {item.name: item for item in sorted(snapshot.sets, key=lambda item: item.name)}
        self.templates = {size.key: self.spec.vm_template(size) for size in self.spec.sizes}
        self.capacity = Capacity(self.spec.max, self.spec.min, self.spec.warm)
        self._current = {template.hash for template in self.templates.values()}
        self._groups: dict[str, tuple[ScaleSet, NodeGroup]] = {}
        self._members: dict[str | None, dict[str, Node]] = defaultdict(dict)
        """`nodes` again, by scale set."""
        for node_id, node in self.nodes.items():
            self._members[node.scaleset][node_id] = node

        self.listings: dict[str, dict[str, Instance]] = {}
        """This sweep's complete listings, by scale set and VM id."""
        self.etags: dict[str, str] = {}
        self.closed: Reason | None = None
        """Why the pool takes no work and keeps no idle node."""
        self.rejected: dict[ResourceRequest, Reason] = {}
        self.order: list[Waiting] = []
        """The queued tasks that may start, as they would."""

        self.changes: dict[str, NodeChange] = {}
        self.changed_sets: set[str] = set()
        self.calls: list[str] = []
        self.decisions: list[Decision] = []
        self.headline: Reason | None = None
        """The first wait that is not routine."""
        self.alarms: dict[tuple[str, str], str] = {}
        self.ended_days: dict[str, Spending] = {}
        self.look_at: set[str] = set()
        self.next_at: Time | None = None
        self.hooks = [hooks for hooks in snapshot.hooks if hooks.applies(self)]

    def as_plan(self) -> Plan:
        return Plan(
            pool=self.pool,
            pool_status=self.pool_status,
            ledger=self.ledger,
            ended_days=self.ended_days,
            nodes=self.changes,
            sets={name: self.sets.get(name) for name in sorted(self.changed_sets)},
            calls=self.calls,
            decisions=self.decisions,
            order=self.order,
            waits=self.capacity.waits,
            rejected=self.rejected,
            arithmetic=self.capacity.arithmetic,
            look_at=frozenset(self.look_at),
        )

    # Features

    def run_hooks(self, phase: Callable[[PlannerHooks], Iterable[Rule]]) -> None:
        for hooks in self.hooks:
            for rule in phase(hooks):
                rule(self)

    def readiness(self, node: Node) -> Readiness:
        """A node is ready unless some feature says otherwise."""
        for hooks in self.hooks:
            if (answer := hooks.readiness(self, node)) != "ready":
                return answer
        return "ready"

    # Time

    def wake(self, at: Time) -> None:
        if self.next_at is None or at < self.next_at:
            self.next_at = at

    def due(self, at: Time) -> bool:
        """Whether `at` has come. If not, the plan's next deadline is no later."""
        if at <= self.now:
            return True
        self.wake(at)
        return False

    def overdue(self, since: Time, allowed: float) -> bool:
        """Like `due`, but counting only time in which agents could reach us."""
        listening = self.pool_status.listening_since
        return listening is not None and self.due(max(since, listening) + allowed)

    # Knowledge

    def sees(self, name: str | None) -> bool:
        """Whether this sweep has a complete listing of a set. Asks for one if it still may."""
        if name is None or name in self.listings:
            return True
        if name in self.snapshot.views or name not in self.sets or not self.snapshot.may_look:
            self.wake(self.now)
            return False
        self.look_at.add(name)
        return True

    def sees_vm(self, node: Node) -> bool:
        return self.sees(node.scaleset)

    def listing_of(self, node: Node) -> dict[str, Instance] | None:
        """This sweep's complete listing of the node's group, if it has one."""
        return self.listings.get(node.scaleset or "")

    def had_groups(self) -> bool:
        """Whether the pool has had a node group at any time in this sweep."""
        return bool(self.snapshot.sets or self.sets)

    def can_call(self, scale_set: ScaleSet) -> bool:
        """Whether the set has no operation in flight, and the cloud would accept one."""
        if scale_set.operation or not self.due(scale_set.retry_at):
            return False
        if SET_WRITES.left(scale_set.writes, self.now, self.timing) < 1:
            self.wake(self.now)
            return False
        return self.due(self.snapshot.writes_resume_at)

    def set_of(self, node: Node) -> ScaleSet | None:
        return self.sets.get(node.scaleset or "")

    def is_current(self, scale_set: ScaleSet) -> bool:
        """Whether the pool's settings give this set's template today."""
        return scale_set.model.hash in self._current

    def can_boot(self, scale_set: ScaleSet) -> bool:
        """Whether a VM that boots in this set could register."""
        return scale_set.join_epoch == self.pool.join_epoch and scale_set.state != SetState.HALT

    def price_of(self, node: Node) -> float:
        scale_set = self.set_of(node)
        return scale_set.price if scale_set else 0

    def by_set(self) -> dict[str, list[Node]]:
        return {name: list(self._members[name].values()) for name in self.sets}

    def groups(self) -> list[tuple[NodeGroup, list[Node]]]:
        return [(self._group(self.sets[name]), nodes) for name, nodes in self.by_set().items()]

    def group_of(self, node: Node) -> NodeGroup | None:
        """None for a machine that a user brought."""
        scale_set = self.set_of(node)
        return self._group(scale_set) if scale_set else None

    def on_current_template(self, node: Node) -> bool:
        scale_set = self.set_of(node)
        return scale_set is not None and self.is_current(scale_set)

    def _group(self, scale_set: ScaleSet) -> NodeGroup:
        """Made once for each version of a set, as most rules ask for all of them."""
        known = self._groups.get(scale_set.name)
        if known is None or known[0] is not scale_set:
            known = self._groups[scale_set.name] = scale_set, self._as_group(scale_set)
        return known[1]

    def _as_group(self, scale_set: ScaleSet) -> NodeGroup:
        operation = scale_set.operation
        return NodeGroup(
            name=scale_set.name,
            size_name=scale_set.model.size,
            spot=scale_set.model.spot,
            size_key=scale_set.size_key,
            price=scale_set.price,
            is_current=self.is_current(scale_set),
            can_boot=self.can_boot(scale_set),
            takes_work=scale_set.state not in (SetState.HALT, SetState.CREATION_FAILED),
            expected=scale_set.expected,
            possible=scale_set.possible,
            busy_since=operation.at if operation else None,
            only_deleting=operation is not None and operation.verb == "delete",
        )

    def set_price(self, group: NodeGroup, price: float) -> None:
        self.put_set(self.sets[group.name].replace(price=price))

    # Decisions

    def remember(self, **changes: Any) -> None:
        self.pool_status = self.pool_status.replace(**changes)

    def put(self, node: Node, interventions: Iterable[Intervention] = ()) -> NodeChange:
        change = self.changes.setdefault(node.id, NodeChange(self.nodes.get(node.id), node))
        change.after = self.nodes[node.id] = self._members[node.scaleset][node.id] = node
        change.interventions.extend(interventions)
        return change

    def halt(self, node: Node, reason: Reason, how: How = "lose") -> NodeChange:
        """Fences a node for deletion. `how` says what becomes of its attempts."""
        if node.state != NodeState.HALT:
            self.decide("delete", node.id, reason)
        return self.put(
            node.moved(
                NodeState.HALT, reason, self.now, work=(), pending_commands=(), held_until=None
            ),
            (Intervention(item.task_id, item.attempt, how, reason) for item in node.work),
        )

    def forget(self, node: Node, reason: Reason, how: How = "lose") -> NodeChange:
        """Removes the row of a node whose machine is gone."""
        change = self.put(node) if node.state == NodeState.HALT else self.halt(node, reason, how)
        change.after = self.nodes.pop(node.id).replace(deleted_at=self.now)
        del self._members[node.scaleset][node.id]
        return change

    def stop_task(self, node: Node, task_id: str, reason: Reason, final: TaskState) -> None:
        work = node.assignment(task_id)
        if work and work.phase != TaskState.STOPPING:
            node = node.with_assignment(work.replace(phase=TaskState.STOPPING, since=self.now))
            stop = Intervention(task_id, work.attempt, "stop", reason, final)
            self.put(node.settled(reason, self.now), [stop])

    def drain(self, node: Node, reason: Reason, cause: RemovalCause = RemovalCause.UNFIT) -> None:
        """Has a node take no more work, and be deleted when its work has ended."""
        self.put(node.told_to_leave("delete", reason, self.now, cause))
        self.decide("drain", node.id, reason)

    def put_set(self, scale_set: ScaleSet) -> ScaleSet:
        self.sets[scale_set.name] = scale_set
        self.changed_sets.add(scale_set.name)
        return scale_set

    def forget_set(self, name: str) -> None:
        del self.sets[name]
        self.changed_sets.add(name)

    def call(self, scale_set: ScaleSet, operation: Operation) -> None:
        writes = SET_WRITES.spent(scale_set.writes, 1, self.now, self.timing)
        self.put_set(
            scale_set.replace(operation=operation, last_verb=operation.verb, writes=writes)
        )
        self.calls.append(scale_set.name)
        self.wake(self.now + self.spec.timeouts.operation)

    def decide(
        self,
        action: Action,
        subject: str,
        reason: Reason,
        size: Size | None = None,
        count: int = 1,
        *,
        routine: bool = False,
    ) -> None:
        if action == "wait" and not routine:
            self.headline = self.headline or reason
        key = size.key if size else None
        self.decisions.append(
            Decision(action=action, subject=subject, reason=reason, size=key, count=count)
        )

    def alarm_stood(self, code: str, subject: str | None = None) -> bool:
        """Whether the last sweep raised this alarm."""
        key = (code, subject or self.pool.name)
        return any((alarm.code, alarm.subject) == key for alarm in self.pool_status.alarms)

    def alarm(self, code: str, message: str, subject: str | None = None) -> None:
        """Alarms are levels: one that a sweep does not raise again is cleared."""
        self.alarms[code, subject or self.pool.name] = message
