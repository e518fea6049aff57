"""What every use case is given."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from poolsweep.blobs.port import BlobStore
from poolsweep.model.base import Time
from poolsweep.model.core.event import Alarm
from poolsweep.model.timing import Timing
from poolsweep.settings import Settings
from poolsweep.store.port import Store

if TYPE_CHECKING:
    from poolsweep.control.hooks import Feature


@dataclass(frozen=True)
class Context:
    store: Store
    blobs: BlobStore
    settings: Settings
    clock: Callable[[], Time]
    random: Random
    """Tokens come from it, so outside simulations it is the system's."""
    features: Sequence["Feature"]
    sleep: Callable[[float], None] = lambda _: None
    serials: Iterator[int] = field(default_factory=itertools.count)
    """Orders this process's events within one millisecond."""
    reads_at_once: int = 1
    """How many pools one request reads side by side. Simulations need one, to be repeatable."""
    expects_faults: bool = True
    """False in a replay in which no VM or agent fails, so that sweeps need not look for that."""
    keeps_log: bool = True
    """False in a replay, where nobody reads the events."""
    stand_ins: dict[str, object] = field(default_factory=dict)
    """A simulator's models of outside services, by the name of the feature that calls them."""

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.settings.sweep_every)

    def why_read_only(self) -> Alarm | None:
        """A feature's reason why nothing may be changed now, such as an unfinished restore."""
        return next(filter(None, (feature.why_read_only(self) for feature in self.features)), None)

    def new_id(self, digits: int = 32) -> str:
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"
