"""What a fleet file can say."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from poolsweep.model import limits
from poolsweep.model.base import Input, Text
from poolsweep.model.spec.containers import Containers
from poolsweep.model.spec.github import GitHubSpec
from poolsweep.model.spec.github_runner import with_runner
from poolsweep.model.spec.schedule import Schedule, Window
from poolsweep.model.spec.service import LEASES_ON_A_NODE, Services
from poolsweep.model.spec.sessions import SessionsSpec
from poolsweep.model.spec.size import Size
from poolsweep.model.spec.teams import DEFAULT_TEAM, Teams, TeamSpec
from poolsweep.model.spec.vm import (
    BOOTSTRAP_REVISION,
    DEFAULT_IMAGE,
    Disk,
    Identity,
    Image,
    Subnet,
    Tags,
    VmTemplate,
    Zones,
)
from poolsweep.model.spec.warm import Count, Warm, stated
from poolsweep.model.units import AnyCase, Duration, PositiveDuration

_MINUTE, _HOUR, _DAY = 60.0, 3600.0, 86400.0
_CLOUD_KEYS = (
    *("sizes", "max", "min", "warm", "image", "reboot_after_setup", "disk", "zones", "subnet"),
    *("identity", "tags", "max_hourly_cost", "budget", "schedules"),
)


def is_pool_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,29}", name) is not None


def _pool_name(name: str) -> str:
    if not is_pool_name(name):
        raise ValueError(f"{name!r} is not a pool's name: use up to 30 letters, digits, - and _")
    return name


def _disruption(value: Any) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"(100|[1-9][0-9]?)%|[1-9][0-9]{0,4}", text):
        raise ValueError(f"{value!r} is neither a count of at least 1 nor a share like 10%")
    return text


PoolName = Annotated[str, AfterValidator(_pool_name)]
Money = Annotated[float, Field(gt=0, le=1e12)]


class Timeouts(Input):
    """A pool's `timeouts`, in seconds."""

    boot: PositiveDuration = 15 * _MINUTE
    """For a new or reimaged VM to become free, its setup script included."""
    heartbeat: PositiveDuration = 5 * _MINUTE
    """Of silence, after which a node counts as dead."""
    drain: PositiveDuration = _HOUR
    """For the leases of a node that is to leave."""
    operation: PositiveDuration = 20 * _MINUTE
    """For one operation of Azure's on a scale set."""


class Budget(Input):
    """The most that a pool may spend in a day or a month of UTC, at its sizes' prices."""

    amount: Money
    per: Annotated[Literal["day", "month"], AnyCase] = "month"
    when_spent: Annotated[Literal["finish", "stop"], AnyCase] = "finish"
    """What becomes of the tasks that are running then."""


class PoolSpec(Input):
    """One pool of a fleet file. docs/fleet-file.md explains each key."""

    sizes: Annotated[tuple[Size, ...], Field(max_length=20)] = ()
    max: Count = 0
    min: Count = 0
    warm: Warm = 0
    idle_after: Duration = 5 * _MINUTE
    image: Image = DEFAULT_IMAGE
    setup: Annotated[Text, Field(max_length=64 * limits.KIB)] = ""
    sudo: bool = False
    reboot_after_setup: bool = False
    after_task: Annotated[Literal["reimage", "delete", "reuse"], AnyCase] = "reimage"
    slots: Annotated[int, Field(ge=1, le=16)] = 1
    max_age: PositiveDuration = 6 * _DAY
    max_hold: PositiveDuration = _DAY
    sessions: SessionsSpec = Field(SessionsSpec(), exclude_if=lambda given: given == SessionsSpec())
    allow_outdated_agent: bool = False
    managed: bool = True
    disruption: Annotated[str, BeforeValidator(_disruption)] = "10%"
    timeouts: Timeouts = Timeouts()
    max_hourly_cost: Money | None = None
    budget: Budget | None = None
    schedules: Annotated[tuple[Schedule, ...], Field(max_length=50)] = ()
    disruption_windows: Annotated[tuple[Window, ...], Field(max_length=50)] = ()
    teams: Teams = Field(default_factory=dict)
    services: Services = Field(default_factory=dict)
    leases_per_node: Annotated[int, Field(ge=1, le=LEASES_ON_A_NODE)] | None = None
    disk: Disk = Disk()
    zones: Zones = ()
    subnet: Subnet | None = None
    identity: Identity | None = None
    tags: Tags = Field(default_factory=dict)
    github: GitHubSpec | None = None
    containers: Containers = Field(None, exclude_if=lambda containers: containers is None)

    @model_validator(mode="before")
    @classmethod
    def _own_machines_are_reused(cls, value: Any) -> Any:
        if isinstance(value, dict) and str(value.get("managed")).lower() in ("false", "no", "off"):
            return {"after_task": "reuse", **value}
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.managed:
            self._check_sizes()
            self._check_counts()
        else:
            self._check_unmanaged()
        self._check_containers()
        if self.github and (self.after_task == "reuse" or self.slots > 1):
            raise ValueError(
                "github runs each job on a fresh VM, so it needs slots: 1,"
                " and after_task: reimage or delete"
            )
        return self

    def _check_sizes(self) -> None:
        if not self.sizes:
            raise ValueError("sizes is missing: list at least one VM size")
        keys = [size.key.lower() for size in self.sizes]
        for size in self.sizes:
            if keys.count(size.key.lower()) > 1:
                raise ValueError(f"sizes lists {size.key} twice")
            if size.price is None and (self.budget or self.max_hourly_cost):
                cap = "budget" if self.budget else "max_hourly_cost"
                raise ValueError(f"{cap} needs a price for each size, and {size.key} has none")

    def _check_counts(self) -> None:
        if "max" not in self.model_fields_set:
            raise ValueError("max is missing: say how many VMs the pool may have")
        all_numbers: tuple[PoolSpec | Schedule, ...] = (self, *self.schedules)
        for place, numbers in enumerate(all_numbers):
            most = self.max if numbers.max is None else numbers.max
            for key, count in ("min", numbers.min or 0), ("warm", stated(numbers.warm)):
                if count > most:
                    where = f" in schedule {place}" if place else ""
                    raise ValueError(f"{key} ({count}) is more than max ({most}){where}")

    def _check_containers(self) -> None:
        for name, service in self.services.items():
            if service.container and self.containers is None:
                raise ValueError(f"the service {name} has a container, so add containers: true")
        if self.containers and self.containers.registries and not self.identity:
            raise ValueError("containers.registries needs an identity, with the role AcrPull")

    def _check_unmanaged(self) -> None:
        for key in _CLOUD_KEYS:
            default = PoolSpec.model_fields[key].get_default(call_default_factory=True)
            if getattr(self, key) != default:
                raise ValueError(f"{key} has no meaning in a pool with managed: false")
        if self.after_task != "reuse":
            raise ValueError("after_task must be reuse with managed: false, as no VM can be reset")

    def vm_template(self, size: Size) -> VmTemplate:
        """What a VM of this size is made from. A change of it replaces the VM."""
        if size.key not in self._templates:
            self._templates[size.key] = self._new_template(size)
        return self._templates[size.key]

    @cached_property
    def _templates(self) -> dict[str, VmTemplate]:
        return {}

    def _new_template(self, size: Size) -> VmTemplate:
        return VmTemplate(
            size=size.name,
            spot=size.spot,
            image=self.image,
            setup=self.node_setup,
            sudo=self.sudo,
            reboot_after_setup=self.reboot_after_setup,
            disk=self.disk,
            zones=tuple(sorted(set(self.zones))),
            subnet=self.subnet,
            identity=self.identity,
            tags=dict(sorted(self.tags.items())),
            containers=self.containers,
            bootstrap_revision=BOOTSTRAP_REVISION,
        )

    @property
    def node_setup(self) -> str:
        """The script that a node runs before it is free."""
        return with_runner(self.setup, self.github) if self.github else self.setup

    @property
    def team_names(self) -> list[str]:
        """The teams that may submit. `default` is always among them."""
        return list(dict.fromkeys((*self.teams, DEFAULT_TEAM)))

    def team(self, name: str) -> TeamSpec:
        """A team that is not listed, such as one that was removed, is on the usual terms."""
        return self.teams.get(name) or TeamSpec()

    def disruption_of(self, nodes: int) -> int:
        """How many of `nodes` may be replaced by choice at once."""
        if self.disruption.endswith("%"):
            return max(1, nodes * int(self.disruption[:-1]) // 100)
        return int(self.disruption)


class Fleet(Input):
    """A whole fleet file."""

    pools: Annotated[dict[PoolName, PoolSpec], Field(max_length=limits.POOLS)]
