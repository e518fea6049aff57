"""A node: one VM, or one machine that a user brought, with its work and its pending commands."""

from typing import Any, NamedTuple, Self

from pydantic import AliasChoices, Field

from poolsweep.model.base import Reason, Record, Time, because
from poolsweep.model.core.removal import Removal, RemovalCause, RemovalRequest, RemovalRequests
from poolsweep.model.core.serving import NOT_SERVING, Serving
from poolsweep.model.core.states import NODE_MOVES, NodeState, TaskState, checked
from poolsweep.model.spec.size import ResourceRequest
from poolsweep.model.spec.teams import DEFAULT_TEAM
from poolsweep.model.wire.agent import Envelope

STARTING = frozenset({NodeState.BOOTING, NodeState.INIT, NodeState.REBOOTING})
WORKING = frozenset({NodeState.SETTING_UP, NodeState.READY, NodeState.BUSY})
GOING = frozenset({NodeState.SHUTDOWN, NodeState.HALT})
"""States that end in the node's deletion."""
FENCED = frozenset({NodeState.DONE, NodeState.REIMAGING, NodeState.HALT})
"""States in which nothing that the agent says moves the node, since its disk is to go."""


class Account(Record):
    """What a task's time is charged to."""

    name: str
    url: str | None = None


class Assignment(Record):
    """An attempt on a node. It holds all that a sweep needs, so that sweeps read no tasks."""

    task_id: str
    attempt: int
    since: Time
    phase: TaskState = TaskState.SETTING_UP
    """The task's state, as of the last change to either row."""
    resources: ResourceRequest = Field(ResourceRequest(), alias="need")
    timeout: float | None = None
    saves: bool = False
    """The task has outputs to save after its command ends."""
    run: str | None = None
    """The run of the task's job."""
    account: Account | None = None
    index: int | None = None
    """The task's index, if it is in a job or has one above 0."""
    team: str = DEFAULT_TEAM
    seated: bool = False
    """A seat counts it against its team. It has none if the pool had no teams when it began."""
    rank: int | None = None
    """The node's number in a task on several nodes, which has the whole node to itself."""


class Turn(NamedTuple):
    """The time for which a team's attempt held some of a node's slots."""

    team: str
    slots: int
    since: Time
    until: Time


class PendingCommand(Record):
    """A command that is sent with every poll's reply until the agent answers it, or `until`."""

    envelope: Envelope
    until: Time


class Node(Record):
    """A machine of a pool. The row outlives reimages, and goes once the machine is gone."""

    id: str
    """The VM's `vmId`, or the `machine_id` of a user's own machine."""
    state: NodeState
    reason: Reason
    since: Time
    """When it entered `state`."""
    created_at: Time
    scaleset: str | None = None
    """None for a user's own machine."""
    instance_id: str | None = None
    model: str | None = None
    """The hash of its scale set's VM template."""
    size: str | None = None
    spot: bool = False
    orphan: bool = False
    """It appeared without a scale-up of ours."""
    missing_from_listings: int = Field(0, alias="missed")
    """Complete listings in a row, up to two, that lacked it or showed it stopped."""
    deleted: bool = False
    """The cloud has reported that its deletion succeeded."""

    generation: int = 0
    """Counts the agents that have registered: one for each fresh disk."""
    token_hash: str | None = None
    """Of the token of the agent that registered last. None while no token is valid."""
    disk_id: str | None = None
    """Random, and made by the agent at its first start on a disk. A new one proves a reimage."""
    version: str | None = None
    """Its agent's version."""
    capabilities: tuple[str, ...] = ()
    """What its agent supports beyond plain tasks. Agents of 0.1.0 support nothing more."""
    gpus: int = 0
    """As its agent counts them. For a VM, the pool's `sizes` decide."""
    address: str | None = None
    """Where other nodes reach it. Agents of 0.1.0 do not say, and so are given no rank."""
    seq: int = 0
    """The number of the last message that changed this row. A lower one has arrived late."""
    heard_at: Time = 0
    """When its agent last changed this row. Heartbeats are kept elsewhere."""
    reset_at: Time | None = None
    """When its last reimage was requested."""
    boot_from: Time = 0
    """The time from which `timeouts.boot` counts."""
    ready_at: Time | None = None
    """When its setup ended on this disk."""
    heartbeat_every: float = 0
    """The most seconds between its polls while it watches a wake-up blob. 0 if it never does."""
    used: bool = False
    """An attempt has ended on this disk."""
    poll_every: float = 0
    """The seconds between its polls while it is busy, as worked out at its last claim."""
    reuse: bool = False
    """Whether the pool has `after_task: reuse`."""
    slots: int = 1
    """This and the two above are set at each claim, so that a heartbeat reads no other row."""

    reimage_succeeded: bool = Field(False, alias="wiped")
    """While reimaging: the cloud has reported success."""
    reregistered: bool = Field(False, alias="reborn")
    """While reimaging: an agent has registered with a new disk."""
    reimage_failures: int = 0
    """Reimages in a row that the cloud has failed."""

    work: tuple[Assignment, ...] = ()
    """The attempts that it has been given, and that have not ended."""
    turns: tuple[Turn, ...] = Field((), exclude_if=lambda turns: not turns)
    """In a pool with teams, the last attempts that ended here. Sweeps charge the teams by them."""
    serving: Serving = NOT_SERVING
    pending_commands: tuple[PendingCommand, ...] = Field((), alias="errands")
    acknowledged: tuple[str, ...] = ()
    """Ids of the pending commands that an agent on OneFuzz's routes has acknowledged."""
    removals: RemovalRequests = Field((), validation_alias=AliasChoices("removals", "leaving"))
    """By precedence. Each stands until it is carried out, or withdrawn by its own cause."""
    cordoned: bool = False
    """An operator has said that it takes no new work."""
    fault: str | None = None
    """Why its agent can run no task, such as a full disk."""
    held_until: Time | None = None
    """Until then it is kept as it is, for somebody to inspect."""
    admin_hold_until: Time | None = None
    """The part of the hold that an admin asked for. A task asked for the rest."""
    sessions: tuple[str, ...] = ()
    """The ids of its open sessions. While it has one and no task, it counts as held."""
    error: str | None = None
    """What its agent said when it gave up, as after a failed setup script."""
    script_output: str | None = None
    """The last lines of that script's output."""
    deleted_at: Time | None = None
    """Only in the tombstone of a node that is gone."""

    @property
    def managed(self) -> bool:
        """Whether it is a VM that poolsweep can replace, and not a user's own machine."""
        return self.scaleset is not None

    @property
    def occupied(self) -> bool:
        """It runs a task or has a lease, so somebody would notice if it went now."""
        return bool(self.work or self.serving.leases)

    @property
    def leaving(self) -> RemovalRequest | None:
        """The removal request that decides what becomes of the node."""
        return self.removals[0] if self.removals else None

    @property
    def evicted(self) -> bool:
        return self.must_leave_for(RemovalCause.EVICTED)

    def must_leave_for(self, cause: RemovalCause) -> bool:
        return any(request.cause == cause for request in self.removals)

    def is_held(self, now: Time) -> bool:
        if self.sessions and not self.occupied:
            return True
        return self.held_until is not None and now < self.held_until

    def assignment(self, task_id: str, attempt: int | None = None) -> Assignment | None:
        for item in self.work:
            if item.task_id == task_id and attempt in (None, item.attempt):
                return item
        return None

    def moved(self, state: NodeState, reason: Reason, now: Time, **changes: Any) -> Self:
        since = self.since if state == self.state else now
        state = checked(NODE_MOVES, self.state, state)
        return self.replace(state=state, reason=reason, since=since, **changes)

    def with_assignment(self, new: Assignment) -> Self:
        return self.replace(work=(*self.without(new.task_id).work, new))

    def without(self, task_id: str) -> Self:
        return self.replace(work=tuple(item for item in self.work if item.task_id != task_id))

    def told_to_leave(
        self, how: Removal, reason: Reason, now: Time, cause: RemovalCause = RemovalCause.UNFIT
    ) -> Self:
        """Adds a removal request, unless the same one stands already."""
        requests = list(self.removals)
        if not any((request.cause, request.how) == (cause, how) for request in requests):
            requests.append(RemovalRequest(cause=cause, how=how, reason=reason, since=now))
        requests.sort(key=lambda request: request.precedence)
        node = self.replace(
            removals=tuple(requests), reason=self.reason if self.evicted else reason
        )
        return node.settled(reason, now)

    def withdrawn(self, cause: RemovalCause) -> Self:
        """Without the removal requests of one cause."""
        return self.replace(removals=tuple(item for item in self.removals if item.cause != cause))

    def settled(self, reason: Reason, now: Time) -> Self:
        """In the state that its work and its removal requests imply."""
        state = self._implied_state()
        if state == self.state:
            return self
        if self.leaving and state == NodeState.DONE and reason != self.leaving.reason:
            reason = because(self.leaving.reason.code, f"{reason.text} {self.leaving.reason.text}")
        return self.moved(state, reason, now)

    def _implied_state(self) -> NodeState:
        if self.state in FENCED:
            return self.state
        if self.state in STARTING:
            return NodeState.DONE if self.leaving else self.state
        if not self.occupied:
            spent = self.leaving or (self.used and not self.reuse)
            return NodeState.DONE if spent else NodeState.FREE
        if self.leaving and self.leaving.how == "delete":
            return NodeState.SHUTDOWN
        if not self.work:
            return NodeState.FREE
        if any(item.phase != TaskState.SETTING_UP for item in self.work):
            return NodeState.BUSY
        if self.state == NodeState.FREE:
            return NodeState.SETTING_UP
        return self.state if self.state in WORKING else NodeState.BUSY


class Heartbeat(Record):
    """When a node last polled. It has a row of its own, so that polls conflict with nothing."""

    at: Time


class Disk(Record):
    """Marks a disk id as seen, so that an old disk cannot pass for a reimaged one."""

    node_id: str


class ExecResult(Record):
    """How a `node exec` ended. Its row is named by the command's message id."""

    node_id: str
    exit_code: int | None = None
    error: str | None = None
    """Why it did not simply run to its end."""
