"""One request of an agent: its node's row, read once and written at most once."""

from poolsweep.control.auth import authenticate_node
from poolsweep.control.context import Context
from poolsweep.control.db.lookup import read_pool
from poolsweep.control.db.save import intervene, note_ready, save_node
from poolsweep.control.db.transaction import Transaction
from poolsweep.model.base import Reason, because
from poolsweep.model.core.node import Assignment
from poolsweep.model.core.pool import Pool
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.model.core.removal import RemovalCause
from poolsweep.model.core.states import NodeState
from poolsweep.model.core.task import How
from poolsweep.scheduling.attempts import Intervention


class Session:
    def __init__(
        self, context: Context, token: str, machine_id: str | None, seq: int | None = None
    ) -> None:
        self.context = context
        self.pool, self._stored = authenticate_node(context, token, machine_id)
        self.node = self._stored.value
        self.transaction = Transaction(context, self.pool, f"node {self.node.id}")
        self.now = self.transaction.now
        self.is_latest = seq is None or seq > self.node.seq
        """False for a message that a later one has overtaken."""
        self._settings: tuple[Pool | None, PoolStatus] | None = None
        self._announced = self.node
        self._seq = max(seq or 0, self.node.seq)

    @property
    def settings(self) -> tuple[Pool | None, PoolStatus]:
        """The pool and its status. A busy node's heartbeat does without them."""
        # No cached_property: on Python 3.11 its lock would make all polls wait for each other.
        if self._settings is None:
            stored, pool_status = read_pool(self.context, self.pool)
            self._settings = stored.value if stored else None, pool_status
        return self._settings

    def become_ready(self) -> None:
        if self.node.state in (NodeState.INIT, NodeState.REBOOTING):
            reason = because("ready", "It is set up and ready for work.")
            pool, _ = self.settings
            self.node = self.node.moved(NodeState.FREE, reason, self.now, ready_at=self.now)
            if pool:
                for feature in self.context.features:
                    self.node = feature.on_ready(self.node, pool.spec, self.now)
            note_ready(self.transaction, self.node)
            # The `ready` event records this move, so saving the node must not record it again.
            self._announced = self.node
            self.node = self.node.settled(because("used", "Its disk is not fresh."), self.now)

    def end_attempt(self, assignment: Assignment, how: How, reason: Reason) -> None:
        action = Intervention(assignment.task_id, assignment.attempt, how, reason)
        intervene(self.transaction, action._replace(node_id=self.node.id))
        self.node = (
            self.node.without(assignment.task_id).replace(used=True).settled(reason, self.now)
        )

    def note_eviction(self) -> None:
        if not self.node.evicted:
            reason = because("evicted", "Azure gave notice that it takes the VM back.")
            self.node = self.node.told_to_leave("delete", reason, self.now, RemovalCause.EVICTED)

    def commit(self) -> bool:
        """Whether there was anything to write."""
        changed = self.node is not self._stored.value
        if changed:
            self.node = self.node.replace(seq=self._seq, heard_at=self.now)
            save_node(self.transaction, self._stored._replace(value=self._announced), self.node)
        self.transaction.commit()
        return changed
