"""A virtual agent. It says what the real one says, in the same order, to the same use cases."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from poolsweep import __version__
from poolsweep.agent.watch import Watcher
from poolsweep.control.agents import events, poll, register
from poolsweep.control.context import Context
from poolsweep.model.base import Time
from poolsweep.model.errors import Refusal
from poolsweep.model.wire import agent
from poolsweep.model.wire.agent import NodeEvent, StateData, StateUpdate, WorkerEvent
from poolsweep.sim.cloud.records import Bootstrap, Vm
from poolsweep.sim.world.agenda import Action, Agenda
from poolsweep.sim.world.blobs import MemoryBlobs
from poolsweep.sim.world.network import Network, Unreachable
from poolsweep.sim.world.poll_skipping import PollSkipper
from poolsweep.sim.world.records import Disk, Ending, Witness
from poolsweep.sim.world.runner import Runner

FAILING_SETUP = "exit 1"
_MESSAGES_A_START = 1 << 28
_EVICTION_GRACE = 10
_LONGEST_PAUSE = 15
_REBOOT = 30
_RESTART = 5
_RELEASED = "0.1.0"
"""An agent of this version tells its address only if it runs services."""


class Attachment:
    """Something more that an agent runs, such as services. It calls `wake` when it has news."""

    def report(self) -> dict[str, Any]:
        """Further fields of a poll."""
        return {}

    def follow(self, reply: agent.Polled) -> None:
        """Given each answer, once the node is set up."""

    def stop(self, why: Ending) -> None:
        """The agent has ended."""


@dataclass
class Surroundings:
    """What all agents share."""

    agenda: Agenda
    context: Context
    poll_skipper: PollSkipper
    random: Random
    setup_time: float = 0
    version: str = __version__
    blobs: MemoryBlobs = field(default_factory=MemoryBlobs)
    can_watch: bool = True
    """False has agents that start from now on poll as the first release's do."""
    network: Network = field(default_factory=Network)
    witnesses: list[Witness] = field(default_factory=list)
    attachments: list[Callable[["Agent"], Attachment]] = field(default_factory=list)


class Agent:
    """One process, from its start until it is stopped or killed."""

    def __init__(
        self, around: Surroundings, vm: Vm, bootstrap: Bootstrap, disk: Disk, restart: Action
    ) -> None:
        self.vm, self.disk, self.id, self.pool = vm, disk, vm.vm_id, bootstrap.pool
        self.alive = True
        self.clock_rate = 1.0
        """Its clock's speed. The date does not matter: no message carries one."""
        self.runner = Runner(around.agenda, vm, disk, around.witnesses, self.wake)
        self._around, self._agenda, self._join_token = around, around.agenda, bootstrap.join_token
        self._version, self._restart = around.version, restart
        disk.starts += 1
        self._numbers = itertools.count(disk.starts * _MESSAGES_A_START)
        self._registered = self._setting_up = self._evicting = self._talking = False
        self._news: list[NodeEvent] = []
        self._said: dict[str, Any] = {}
        self._can_watch, self._watcher = around.can_watch, Watcher(around.blobs.read)
        self._heard_of: object = None
        self._polled_at = self._poll_at = self._not_before = 0.0
        self._failures = self._latest_turn = 0
        self.attachments = [attach(self) for attach in around.attachments]
        self.wake()

    # What happens to it

    def wake(self) -> None:
        """There may be something to say."""
        self._around.poll_skipper.resume(self.pool, self.id)
        self._turn_at(self._agenda.now)

    def hang(self, seconds: float) -> None:
        """It says nothing for a while. Its tasks run on."""
        self._not_before = max(self._not_before, self._agenda.now + seconds)
        self.wake()
        if self.disk.silent_since is None and self._polled_at:
            self.disk.silent_since = self._polled_at

    def evict(self) -> None:
        self._evicting = True
        self.runner.interrupt("evicted", within=_EVICTION_GRACE)
        self.wake()

    def kill(self, why: Ending) -> None:
        if self.alive:
            self.alive = False
            self._around.poll_skipper.resume(self.pool, self.id)
            self.runner.kill(why)
            for attachment in self.attachments:
                attachment.stop(why)

    # Its loop

    def _turn_at(self, time: Time) -> None:
        self._latest_turn += 1
        self._agenda.at(max(time, self._not_before), partial(self._turn, self._latest_turn))

    def _turn(self, turn: int) -> None:
        if turn != self._latest_turn or self._talking or not self.alive:
            return
        self._talking = True
        try:
            while self.alive and self._say_one_thing():
                self._failures = 0
        except Unreachable:
            self._back_off()
        except Refusal as refusal:
            self._registered &= refusal.status != 401
            self._back_off()
        else:
            self._rest()
        finally:
            self._talking = False

    def _say_one_thing(self) -> bool:
        if self._agenda.now < self._not_before:
            return False
        if not self._registered:
            self._register()
        elif (extra := self._poll_due()) is not None:
            self._poll(extra)
        elif self._news:
            self._tell(self._news[0])
            del self._news[0]
        else:
            return self._report_a_run()
        return True

    def _poll_due(self) -> dict[str, str] | None:
        """None if no poll is due, or else what to add to it."""
        if not self._poll_at or self._status() != self._said:
            return {}
        if self._agenda.now < self._poll_at:
            return None
        self._poll_at = self._next_check()
        return self._watcher.check(self._polled_at, self._agenda.now)

    def _next_check(self) -> Time:
        return self._watcher.next_at(self._polled_at, self._agenda.now)

    def _rest(self) -> None:
        every, skipper = self._poll_at - self._polled_at, self._around.poll_skipper
        no_news = self.alive and self._heard_of == (list(self.disk.runs), self.disk.used)
        if watch := self._watcher.watch:
            every = watch["heartbeat_every"]
            no_news &= self._watcher.has_seen(self._around.blobs.contents.get(watch["url"], b""))
        if self._agenda.now < self._not_before:
            self._turn_at(self._not_before)
        elif no_news and skipper.pause(self.pool, self.id, self._polled_at, every, self._resume):
            self._latest_turn += 1  # Cancels any turn that is on the agenda.
            if watch:
                skipper.watching(self.pool, self.id, watch["url"])
        else:
            self._turn_at(self._poll_at)

    def _resume(self, polled_at: Time, poll_at: Time) -> None:
        self._polled_at = polled_at
        self._poll_at = self._next_check() if self._watcher.watch else poll_at
        self._turn_at(self._poll_at)

    def _back_off(self) -> None:
        self._failures += 1
        failures = self._failures if self._registered or self._said else min(self._failures, 2)
        longest = min(0.5 * (1 << min(failures, 10)), _LONGEST_PAUSE)
        self.hang(longest * self._around.random.uniform(0.5, 1))

    # What it says

    def _register(self) -> None:
        disk = self.disk
        body = agent.Registration(
            pool_name=self.pool,
            machine_id=self.id,
            version=self._version,
            disk_id=disk.id,
            token=disk.secret,
            used=disk.used or bool(disk.runs),
        )
        request = partial(register.register, self._around.context, self._join_token, body)
        try:
            reply = self._around.network.send(self.vm, request)
        except Refusal as refusal:
            # After a rotation of the join token, the node's own still holds.
            if refusal.status != 401 or self._said or not disk.set_up:
                raise
        else:
            disk.token = reply.token
            if not (disk.set_up or self._setting_up):
                self._setting_up = True
                self._agenda.after(self._around.setup_time, partial(self._end_setup, reply))
        self._registered, self._poll_at = True, 0

    def _end_setup(self, reply: agent.Registered) -> None:
        if not self.alive:
            return
        if reply.setup == FAILING_SETUP:
            data = StateData(error="The setup script exited with status 1.")
            self._news.append(NodeEvent(state_update=StateUpdate(state="done", data=data)))
        elif reply.reboot_after_setup:
            self._news.append(NodeEvent(state_update=StateUpdate(state="rebooting")))
            self._agenda.after(_REBOOT, partial(self._end_reboot, reply))
        else:
            self.disk.set_up = True
        self.wake()

    def _end_reboot(self, reply: agent.Registered) -> None:
        self._registered = False
        self._end_setup(reply.replace(reboot_after_setup=False))

    def _status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"ready": self.disk.set_up, "evicting": self._evicting}
        if self.disk.set_up and self._version != _RELEASED:
            status["host"] = f"{self.id}.test"
        if self.vm.maintenance:
            status["maintenance"] = True
        if self.disk.full:
            status["fault"] = "Its disk is full."
        for attachment in self.attachments:
            status |= attachment.report()
        return status

    def _poll(self, extra: dict[str, Any]) -> None:
        disk, around = self.disk, self._around
        self._said, self._poll_at = self._status(), 0
        self._heard_of = list(disk.runs), disk.used
        body = agent.Poll(
            machine_id=self.id,
            seq=next(self._numbers),
            attempts=tuple(attempt.ref for attempt in disk.runs.values()),
            used=disk.used,
            can_watch=self._can_watch,
            **self._said,
            **extra,
        )
        around.poll_skipper.polling(self.pool, self.id, len(disk.runs))
        reply = around.network.send(self.vm, partial(poll.poll, around.context, disk.token, body))
        self._polled_at = self._agenda.now
        if disk.silent_since is not None:
            disk.silences.append((disk.silent_since, self._polled_at))
            disk.silent_since = None
        watch = reply.watch and reply.watch.replace(
            heartbeat_every=reply.watch.heartbeat_every / self.clock_rate
        )
        pace = {"poll_after": reply.poll_after / self.clock_rate, "watch": watch and dict(watch)}
        self._watcher.follow({**pace, "keep_watching": reply.keep_watching}, self._polled_at)
        self._poll_at = self._next_check()
        if self.alive:
            self._obey(reply)

    def _obey(self, reply: agent.Polled) -> None:
        if self.disk.set_up:
            for attachment in self.attachments:
                attachment.follow(reply)
            if not self._evicting:
                self.runner.accept(reply.work)
        for command in (envelope.command for envelope in reply.commands):
            if "stop" in command or ("stop_if_free" in command and not self.disk.runs):
                self.kill("delete")
                self._agenda.after(_RESTART, self._restart)
                return
            if "stop_task" in command:
                self.runner.interrupt("stopped", command["stop_task"]["task_id"])

    def _report_a_run(self) -> bool:
        for key, attempt in self.disk.runs.items():
            if not attempt.announced:
                self._tell(NodeEvent(worker_event=WorkerEvent(running=attempt.ref)))
                attempt.announced = True
                return True
            if attempt.ending:
                self._tell(NodeEvent(worker_event=WorkerEvent(done=attempt.result)))
                if self.alive:
                    self.disk.ended[key] = self.disk.runs.pop(key)
                self._poll_at = 0
                return True
        return False

    def _tell(self, event: NodeEvent) -> None:
        envelope = agent.EventEnvelope(machine_id=self.id, seq=next(self._numbers), event=event)
        request = partial(events.report, self._around.context, self.disk.token, envelope)
        self._around.network.send(self.vm, request)
