"""What a pool has spent, at the prices in its file."""

from datetime import UTC, datetime
from typing import Self

from pydantic import Field

from poolsweep.model.base import Record, Time
from poolsweep.model.spec.teams import DEFAULT_TEAM

ACCOUNTS_KEPT = 200
OTHER = "(other)"
_DAY = 86400
_AFTER_TEAM = "\x1f"
"""No job's name has this character, which is not printable."""


def day_of(at: Time) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def next_midnight(at: Time) -> Time:
    return (at // _DAY + 1) * _DAY


def account_key(team: str, job: str) -> str:
    """Two teams' jobs of one name are charged apart."""
    return job if team == DEFAULT_TEAM else f"{team}{_AFTER_TEAM}{job}"


def team_and_job(key: str) -> tuple[str, str]:
    team, _, job = key.rpartition(_AFTER_TEAM)
    return team or DEFAULT_TEAM, job


class Spending(Record):
    """Money over some time, or money an hour, by what the VMs were doing."""

    working: float = 0
    """Running a task, or serving a lease."""
    idle: float = 0
    booting: float = 0
    """Requested, starting or being reimaged."""
    vms: float = 0
    """VM hours, or in an hourly rate the number of VMs."""
    accounts: dict[str, float] = Field(default_factory=dict)
    """The part of `working` that each job caused. The cheapest are summed as `(other)`."""
    links: dict[str, str] = Field(default_factory=dict)
    """The URLs of those accounts that have one."""
    teams: dict[str, float] = Field(default_factory=dict)
    """The part of `working` that each team's tasks caused."""

    @property
    def total(self) -> float:
        return self.working + self.idle + self.booting

    def plus(self, other: "Spending", times: float = 1) -> "Spending":
        accounts = _added(self.accounts, other.accounts, times)
        kept = dict(sorted(accounts.items(), key=lambda item: -item[1])[:ACCOUNTS_KEPT])
        if len(accounts) > len(kept):
            kept[OTHER] = kept.get(OTHER, 0) + sum(accounts.values()) - sum(kept.values())
        return Spending(
            working=self.working + other.working * times,
            idle=self.idle + other.idle * times,
            booting=self.booting + other.booting * times,
            vms=self.vms + other.vms * times,
            accounts=kept,
            teams=_added(self.teams, other.teams, times),
            links={name: url for name, url in (self.links | other.links).items() if name in kept},
        )


def _added(costs: dict[str, float], more: dict[str, float], times: float) -> dict[str, float]:
    return {name: costs.get(name, 0) + more.get(name, 0) * times for name in costs | more}


class Ledger(Record):
    """A pool's running total for the day and the month, in UTC."""

    at: Time = 0
    """The time up to which spend has been added."""
    hourly: Spending = Spending()
    """The rate since `at`."""
    today: Spending = Spending()
    earlier_this_month: float = 0
    exhausted: str | None = None
    """Names the budget and the period for which the pool has closed."""
    exhausted_at: Time = 0

    def spent(self, per: str) -> float:
        return self.today.total + (self.earlier_this_month if per == "month" else 0)

    def until(self, now: Time) -> tuple[Self, dict[str, Spending]]:
        """The ledger at `now`, and the days that ended on the way."""
        ledger = self
        ended: dict[str, Spending] = {}
        while self.at and (midnight := next_midnight(ledger.at)) <= now:
            ledger = ledger._accrued(midnight)
            if ledger.today.vms:
                ended[day_of(midnight - 1)] = ledger.today
            month = 0 if day_of(midnight).endswith("-01") else ledger.spent("month")
            ledger = ledger.replace(today=Spending(), earlier_this_month=month)
        return ledger._accrued(max(now, ledger.at)), ended

    def _accrued(self, at: Time) -> Self:
        if not self.hourly.vms:
            return self.replace(at=at)
        return self.replace(at=at, today=self.today.plus(self.hourly, (at - self.at) / 3600))
