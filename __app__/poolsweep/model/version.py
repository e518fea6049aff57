"""Comparing an agent's version with this release's."""

import re
from functools import lru_cache

from poolsweep import __version__


@lru_cache(maxsize=64)
def is_outdated(version: str | None) -> bool:
    """None is an agent that has not registered yet. A version that cannot be read is outdated."""
    return version is not None and _release(version) < _release(__version__)


def _release(version: str) -> tuple[int, ...]:
    match = re.match(r"v?(\d+)\.(\d+)\.(\d+)", version)
    return tuple(map(int, match.groups())) if match else ()
