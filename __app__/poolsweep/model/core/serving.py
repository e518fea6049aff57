"""What is stored about services: how they fare on one node, and in a pool."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from poolsweep.model.base import Reason, Record, Time, because
from poolsweep.model.spec.service import Port, ServiceName, ServiceSpec


def _short(text: str) -> str:
    return text.encode(errors="replace").decode()[:400]


class Replica(Record):
    """One service on one node, as its agent reports it."""

    name: ServiceName
    version: Annotated[str, Field(pattern=r"^[ -~]{0,64}$")]
    state: Literal["starting", "healthy", "failing", "maintenance"]
    port: Port | None = None
    restarts: Annotated[int, Field(ge=0, lt=2**53)] = 0
    detail: Annotated[str, AfterValidator(_short)] = ""
    """Why it is not healthy, as a sentence."""


Host = Annotated[str, AfterValidator(_short)]


class NodeHealth(StrEnum):
    """How a node's services fare, taken together. Only an `active` node takes new work."""

    STARTING = "starting"
    """They have not all passed their checks since they were started."""
    ACTIVE = "active"
    PAUSED = "paused"
    """A service says that it is in maintenance."""
    INACTIVE = "inactive"
    """A service is failing. Unless it recovers, the node is replaced."""


Sign = Literal["swapped", "starting", "healthy", "maintenance", "failing"]
"""What moves a node's health: its replicas' state, or an in-place update (`swapped`)."""

_STARTING, _ACTIVE, _PAUSED, _INACTIVE = NodeHealth
HEALTH_MOVES: Mapping[NodeHealth, Mapping[Sign, NodeHealth]] = {
    # A sign that a row lacks changes nothing.
    _STARTING: {"healthy": _ACTIVE, "maintenance": _PAUSED, "failing": _INACTIVE},
    _ACTIVE: {
        "swapped": _STARTING,
        "starting": _STARTING,
        "maintenance": _PAUSED,
        "failing": _INACTIVE,
    },
    _PAUSED: {"swapped": _STARTING, "healthy": _ACTIVE, "failing": _INACTIVE},
    # Neither a restart nor maintenance puts off the deadline.
    _INACTIVE: {"swapped": _STARTING, "healthy": _ACTIVE},
}


class Route(Record):
    """A balancer's hold on a node. It is written before any connection is sent there."""

    balancer: str
    reached: bool = False
    """The proxy's own check has passed at some time."""
    down: bool = False
    """The proxy's own check fails now."""


class Drain(Record):
    """Nothing new comes to the node, so that it can update its services in place, or leave."""

    to: Literal["swap", "leave"]
    """`swap` is an in-place update."""
    reason: Reason
    since: Time


class Serving(Record):
    """A node's services and their consumers. A node that has none is always active."""

    wanted: dict[str, ServiceSpec] = Field(default_factory=dict)
    """What the node should run. During a rollout it may differ from the pool's settings."""
    replicas: tuple[Replica, ...] = Field((), alias="copies")
    """What its agent says is running."""
    host: str | None = None
    """The address at which its services are reached."""
    health: NodeHealth = NodeHealth.ACTIVE
    reason: Reason = because("healthy", "All its services pass their checks.")
    since: Time = 0
    """When `health` last changed."""
    on_trial: bool = False
    """A rollout has updated its services in place, and it has not been active since."""
    drain: Drain | None = None
    leases: tuple[str, ...] = ()
    """Ids of the active leases on it."""
    routes: tuple[Route, ...] = ()

    @property
    def refusal(self) -> Reason | None:
        """Why the node takes nothing new."""
        if self.drain:
            return self.drain.reason
        return None if self.health == NodeHealth.ACTIVE else self.reason

    def running(self, name: str) -> Replica | None:
        """The replica of the version that the node should have."""
        version = self.wanted[name].version if name in self.wanted else None
        return next((r for r in self.replicas if (r.name, r.version) == (name, version)), None)

    def address(self, name: str) -> str | None:
        replica, host = self.running(name), self.host
        if not (replica and replica.port and host):
            return None
        return f"[{host}]:{replica.port}" if ":" in host else f"{host}:{replica.port}"

    def seeing(self, sign: Sign, reason: Reason, now: Time) -> Self:
        """With its health moved as `HEALTH_MOVES` says."""
        health = HEALTH_MOVES[self.health].get(sign, self.health)
        if health == self.health and sign != "swapped":
            agrees = HEALTH_MOVES[_ACTIVE].get(sign, _ACTIVE) == health
            return self.replace(reason=reason) if agrees else self
        on_trial = self.on_trial and health != _ACTIVE
        return self.replace(health=health, reason=reason, since=now, on_trial=on_trial)


NOT_SERVING = Serving()


class ServiceMemory(Record):
    """What a sweep must remember of services when the nodes that showed it are gone."""

    bad_versions: dict[str, str] | None = None
    """The services with which a node did not get healthy, while no other node had."""
    cause: str = ""
    """Why that node was not healthy, as a sentence."""
    bad_template: str = ""
    """The text of the alarm that stands because services do not get healthy on new VMs."""
    down_since: dict[str, Time] = Field(default_factory=dict)
    """By service: since when it has been healthy on no node."""
