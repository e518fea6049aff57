"""What is stored of cron entries. All is in the fleet's partition, as pipelines' runs are."""

from poolsweep.model.base import Reason, Record, Time, digest
from poolsweep.model.core.task import Secrets
from poolsweep.model.core.token import Token
from poolsweep.model.spec.cron import Overlap, Timetable
from poolsweep.model.wire.pipelines import PipelineState
from poolsweep.store import layout
from poolsweep.store.layout import Rows


class LastRun(Record):
    run: str
    at: Time
    state: PipelineState
    """As last seen."""
    request: str | None = None
    """The id of the `cron run` that started it."""


class CronEntry(Record):
    """Each decision about a time rewrites this row, so that only one of rival ticks makes it."""

    name: str
    id: str
    """Names the rows of its definition. A replacement has a new one."""
    timetable: Timetable
    overlap: Overlap
    pipeline: str
    pools: tuple[str, ...]
    secrets: tuple[str, ...]
    maker: Token
    """Without the token's hash."""
    revocable: bool
    """The maker's token has a row, which the first admin's has not."""
    created_at: Time
    next_at: Time | None
    """The first of its times that has not been dealt with. None while it is paused."""
    dealt_until: Time = 0
    """No time up to this one fires again, whatever a slower clock says."""
    waiting: Time | None = None
    """A time that has come, and waits for the pipeline's last run to end."""
    last_run: LastRun | None = None
    failure: Reason | None = None
    """Of the latest run that failed or could not start, until one succeeds."""
    checked_at: Time = 0
    obstacle: Reason | None = None
    """What that check found to keep the next run from starting."""

    @property
    def key(self) -> str:
        return digest(self.name)

    @property
    def owner(self) -> str:
        """Of the stored definition."""
        return f"cron-{self.id}"

    @property
    def running(self) -> bool:
        return self.last_run is not None and not self.last_run.state.final


class KeptInputs(Record):
    """The uploads that an entry's steps use."""

    digests: tuple[str, ...]


ENTRIES = Rows("1cron:", CronEntry, remembered=256)  # by `key`, in the range that ticks read
INPUTS = Rows("cron-inputs:", KeptInputs, remembered=256)  # by `key`
SECRETS = Rows(layout.SECRETS.key("cron:"), Secrets, secret=True)  # by `key`
