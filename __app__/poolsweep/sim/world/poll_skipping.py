"""Skips polls that would be answered as the last one was, and keeps their heartbeats.

A poll's answer depends on the node's row and, for a node with room, on the pool's settings and its
queue. An agent pauses until one of those is written. The heartbeats of the polls that it skipped
are put in the store just before anybody reads them.

An agent that watches a wake-up blob pauses until that blob or its own row is written. It then
carries on reading the blob, so a wake-up that is lost has the effect that it would really have.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from poolsweep.model.base import Time
from poolsweep.model.core.node import Heartbeat
from poolsweep.model.core.pool_status import PoolStatus, Reservations
from poolsweep.sim.world.blobs import MemoryBlobs
from poolsweep.sim.world.store import WatchedStore
from poolsweep.store import layout
from poolsweep.store.port import Write, apply_in_batches

_POOLS = layout.pool_partition("")
_BEATS = layout.heartbeat_partition("")

Resume = Callable[[Time, Time], None]
"""Takes the times of an agent's last poll and of its next."""

_claim_gate = attrgetter("closed", "closed_sets", "idle", "reservations", "teams", "stopped_runs")
"""The part of the pool's status on which an answer depends."""


@dataclass(slots=True)
class _Paused:
    polled_at: Time
    every: float
    resume: Resume


@dataclass(slots=True)
class _PoolPolls:
    slots: int = 1
    status: PoolStatus | None = None
    paused: dict[str, _Paused] = field(default_factory=dict)
    with_room: dict[str, None] = field(default_factory=dict)
    """Nodes whose last answer holds until the pool or its queue changes."""
    up_to_date: set[str] = field(default_factory=set)
    """Nodes whose last answer still holds."""
    beats: dict[str, Time] = field(default_factory=dict)
    """The time of each node's last skipped poll, until that is stored as its heartbeat."""


class PollSkipper:
    def __init__(self, store: WatchedStore, blobs: MemoryBlobs, clock: Callable[[], Time]) -> None:
        self.open = True
        """False has every poll made."""
        self._store, self._clock = store, clock
        self._pools: dict[str, _PoolPolls] = defaultdict(_PoolPolls)
        self._watching: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        """By blob, the pools and ids of the nodes that have paused while they watched it."""
        store.watchers.append(self._note)
        blobs.watchers.append(self._note_blob)
        store.before_read = self._write_heartbeats

    def polling(self, pool: str, node: str, attempts: int) -> None:
        polls = self._pools[pool]
        polls.up_to_date.add(node)
        if attempts < polls.slots:
            polls.with_room[node] = None
        else:
            polls.with_room.pop(node, None)

    def pause(self, pool: str, node: str, polled_at: Time, every: float, resume: Resume) -> bool:
        """Takes over an agent's polls, unless its next one could be answered differently."""
        polls = self._pools[pool]
        if paused := self.open and node in polls.up_to_date:
            polls.paused[node] = _Paused(polled_at, every, resume)
        return paused

    def watching(self, pool: str, node: str, blob: str) -> None:
        """A node that has just paused is to hear of the queue through this blob alone."""
        self._pools[pool].with_room.pop(node, None)
        self._watching[blob][pool, node] = None

    def resume(self, pool: str, node: str) -> None:
        polls = self._pools[pool]
        polls.up_to_date.discard(node)
        polls.with_room.pop(node, None)
        if agent := polls.paused.pop(node, None):
            self._catch_up(polls, node, agent)
            agent.resume(agent.polled_at, agent.polled_at + agent.every)

    def resume_all(self) -> None:
        """For when polls may stop getting through."""
        for pool, polls in self._pools.items():
            for node in list(polls.paused):
                self.resume(pool, node)
            polls.up_to_date.clear()

    def _note_blob(self, blob: str) -> None:
        for pool, node in self._watching.pop(blob, ()):
            self.resume(pool, node)

    def _note(self, partition: str, writes: Sequence[Write]) -> None:
        if partition.startswith(_BEATS):
            for write in writes:
                self._pools[partition.removeprefix(_BEATS)].beats.pop(write.key, None)
        elif partition.startswith(_POOLS):
            pool = partition.removeprefix(_POOLS)
            polls = self._pools[pool]
            for write in writes:
                if write.key.startswith(layout.NODES.prefix):
                    self.resume(pool, write.key.removeprefix(layout.NODES.prefix))
                elif _may_change_answers(polls, write.key, write.body):
                    everybody = write.key == layout.POOL.key()
                    for node in [*polls.with_room, *(polls.paused if everybody else ())]:
                        self.resume(pool, node)

    def _catch_up(self, polls: _PoolPolls, node: str, agent: _Paused) -> None:
        if skipped := (self._clock() - agent.polled_at) // agent.every:
            agent.polled_at += skipped * agent.every
            polls.beats[node] = agent.polled_at

    def _write_heartbeats(self, partition: str) -> None:
        if not partition.startswith(_BEATS):
            return
        polls = self._pools[partition.removeprefix(_BEATS)]
        for node, agent in polls.paused.items():
            self._catch_up(polls, node, agent)
        rows = [
            layout.HEARTBEATS.upsert(node, Heartbeat(at=at)) for node, at in polls.beats.items()
        ]
        polls.beats.clear()
        apply_in_batches(self._store.inner, partition, rows, "heartbeat")


def _may_change_answers(polls: _PoolPolls, key: str, body: str | None) -> bool:
    """Whether a node with room could be answered differently after this write."""
    if body is None:
        # A team may have room again, or the task for which nodes kept theirs may have started.
        kept = polls.slots > 1 or (polls.status and polls.status.reservations != Reservations())
        return key.startswith(layout.SEATS.prefix) or (
            bool(kept) and key.startswith(layout.QUEUE.prefix)
        )
    try:
        if key == layout.POOL.key():
            polls.slots = layout.POOL.value_of(body).spec.slots
            return True
        if key == layout.SWEEP.key():
            before, polls.status = polls.status, layout.SWEEP.value_of(body)
            return before is None or _claim_gate(before) != _claim_gate(polls.status)
    except ValueError:
        return True
    return key.startswith(layout.QUEUE.prefix)
