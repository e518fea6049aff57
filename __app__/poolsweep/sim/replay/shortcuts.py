"""Work that a replay leaves out, as it changes nothing that comes of it. A test holds that."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from poolsweep.control.sweep.garbage import rare_collections
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.sim.replay.memory import MemoryStore
from poolsweep.sim.world.world import World
from poolsweep.store import layout


@contextmanager
def shortcuts(world: World, spec: PoolSpec) -> Iterator[None]:
    """For a world in which nothing has happened yet."""
    world.store.inner = MemoryStore()
    # A trace has plain tasks, so only the pool's own settings can give a feature work.
    is_plain = not (spec.services or spec.github or spec.containers)
    if is_plain:
        evicts = world.region.conditions.eviction_rate and any(size.spot for size in spec.sizes)
        world.change_context(features=(), keeps_log=False, expects_faults=bool(evicts))
    with rare_collections(), layout.unencoded() if is_plain else nullcontext():
        yield
