"""One deployment, wired together in virtual time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from pydantic import SecretStr

from poolsweep.cloud.port import Cloud
from poolsweep.control.context import Context
from poolsweep.control.fleet import pools
from poolsweep.control.sweep.fleet import BackgroundJob, Tick, sweep_fleet
from poolsweep.control.tasks import submit as submitting
from poolsweep.model import ids
from poolsweep.model.base import Time
from poolsweep.model.core.node import Node
from poolsweep.model.core.pool_status import PoolStatus
from poolsweep.model.core.task import Task, TaskSpec
from poolsweep.model.core.token import Token
from poolsweep.model.spec.fleet import Fleet
from poolsweep.model.wire.requests import Submission
from poolsweep.settings import Settings
from poolsweep.sim.cloud.arm import Arm
from poolsweep.sim.cloud.conditions import Conditions
from poolsweep.sim.cloud.direct import DirectCloud
from poolsweep.sim.world.agenda import Agenda
from poolsweep.sim.world.agent import Surroundings
from poolsweep.sim.world.agents import Agents
from poolsweep.sim.world.blobs import MemoryBlobs
from poolsweep.sim.world.poll_skipping import PollSkipper
from poolsweep.sim.world.records import Attempt, Script
from poolsweep.sim.world.store import WatchedStore
from poolsweep.sim.world.timer import Timer
from poolsweep.store import layout
from poolsweep.store.port import Store, Write
from poolsweep.store.sqlite import SqliteStore
from poolsweep.wiring import FEATURES

OPERATOR = Token(id="operator", name="operator", role="admin")
MONDAY = 1_767_571_200.0
"""2026-01-05, at midnight UTC."""


class World:
    def __init__(
        self,
        *,
        seed: int = 0,
        start: Time = MONDAY,
        conditions: Conditions | None = None,
        sweep_every: float = 10,
        setup_time: float = 0,
        scale_set_size: int = 100,
        deployment: str = "sim",
        beside: "World | None" = None,
    ) -> None:
        """A world `beside` another is a second deployment in the same cloud and time."""
        self.agenda: Agenda = (
            beside.agenda if beside else Agenda(start, Random(f"cloud {seed}"), conditions)
        )
        self.region = self.agenda.region
        self.arm: Arm = beside.arm if beside else Arm(self.region)
        self.cloud: Cloud = DirectCloud(self.arm, deployment)
        self.store = WatchedStore(SqliteStore())
        """The truth, whatever `route_store` puts in front of it."""
        self.blobs = MemoryBlobs()
        self.context = Context(
            store=self.store,
            blobs=self.blobs,
            settings=_settings(deployment, sweep_every, scale_set_size),
            clock=self.agenda.clock,
            random=Random(f"{deployment} {seed}"),
            features=FEATURES,
        )
        self.poll_skipper = PollSkipper(self.store, self.blobs, self.agenda.clock)
        random = Random(f"agents of {deployment} {seed}")
        self.around = Surroundings(
            self.agenda, self.context, self.poll_skipper, random, setup_time, blobs=self.blobs
        )
        self.virtual_agents = Agents(self.around)
        self.timer = Timer(self.agenda, sweep_every, self.sweep)
        self.background_jobs: list[BackgroundJob] = []
        self.unfinished: set[str] = set()
        """The tasks that the store has, in no final state."""
        self.region.observers += [self.virtual_agents, self.timer]
        self.store.watchers.append(self._note)
        self.blobs.watchers.append(lambda _: self.timer.wake())

    def route_store(self, store: Store) -> None:
        """Has the control code use a wrapper around `self.store`."""
        self.change_context(store=store)

    def change_context(self, **changes: Any) -> None:
        self.context = self.around.context = replace(self.context, **changes)

    # Time

    @property
    def now(self) -> Time:
        return self.agenda.now

    def at(self, time: Time, happen: Callable[[], object]) -> None:
        self.agenda.at(time, happen)

    def run_until(self, time: Time) -> None:
        self.agenda.run_until(time)

    def run_for(self, seconds: float) -> None:
        self.agenda.run_until(self.now + seconds)

    def sweep(self) -> Tick:
        return sweep_fleet(
            self.context,
            self.cloud,
            probe=lambda: self.around.network.up,
            after=self.background_jobs,
        )

    # Operators. Any other use case takes `context` and `OPERATOR`.

    def apply(self, fleet: Fleet, *, prune: bool = False) -> None:
        pools.apply_fleet(self.context, OPERATOR, fleet, prune=prune)

    def submit(self, pool: str, duration: float, exit_code: int = 0, **spec: Any) -> str:
        """`spec` holds further fields of TaskSpec. Returns the task's id."""
        task = TaskSpec(command=Script(duration, exit_code).command, **spec)
        submission = Submission(pool=pool, tasks=(task,))
        return submitting.submit(self.context, OPERATOR, submission).ids[0]

    # Looking

    @property
    def attempts(self) -> list[Attempt]:
        return self.virtual_agents.attempts

    def task(self, pool: str, task_id: str) -> Task | None:
        name = ids.newest_task_first(task_id)
        stored = layout.TASKS.get(self.store, layout.pool_partition(pool), name)
        return stored.value if stored else None

    def nodes(self, pool: str) -> list[Node]:
        return [row.value for row in layout.NODES.scan(self.store, layout.pool_partition(pool))]

    def summary(self, pool: str) -> PoolStatus:
        stored = layout.SWEEP.get(self.store, layout.pool_partition(pool))
        return stored.value if stored else PoolStatus()

    def _note(self, partition: str, writes: Sequence[Write]) -> None:
        if partition.startswith(layout.heartbeat_partition("")):
            return
        own = layout.SWEEP.key(), layout.FLEET_SWEEP.key()
        if not any(write.key in own for write in writes):
            self.timer.wake()
        for write in writes:
            if write.body and write.key.startswith(layout.TASKS.prefix):
                task = layout.TASKS.value_of(write.body)
                (self.unfinished.discard if task.state.final else self.unfinished.add)(task.id)


def _settings(deployment: str, sweep_every: float, scale_set_size: int) -> Settings:
    """Made without validation, which would read the environment."""
    unused: dict[str, Any] = dict.fromkeys(
        ("store", "files", "subscription", "resource_group", "location", "subnet"), ""
    )
    return Settings.model_construct(
        deployment=deployment,
        key=SecretStr("simulated"),
        app_url="",
        sweep_every=sweep_every,
        scale_set_size=scale_set_size,
        **unused,
    )
