"""How nodes that claim at the same moment keep out of each other's way.

Each sweep lines up the nodes that are about to claim, and gives each its own place in the queue.
It also marks every sixteenth task, so that a node far back in the line need not read all those
before its own. With no marks, a node works out the key of its own task from that of the first.
Places only ever choose among tasks of one priority.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import takewhile

from poolsweep.model import ids
from poolsweep.model.base import Time, digest
from poolsweep.model.core.node import STARTING, Node
from poolsweep.model.core.pool_status import Spread
from poolsweep.model.core.states import NodeState
from poolsweep.model.core.task import Waiting
from poolsweep.model.spec.fleet import PoolSpec
from poolsweep.scheduling.classes import class_of

LANE = 16
"""The distance between marked tasks."""
_FEW = 8
"""More nodes than this that start together get places before they are ready."""
_WIDEST = 1024
"""The furthest place from the head of the queue."""
_DIGITS = 4
"""The length of the digest that stands for a node in the line."""
_OWN, _PLACE = 13, 5
"""A position ends in this many digits of the task's own, and those begin with its number."""
_WITHOUT_WORK = STARTING | {NodeState.FREE}
_NO_PLACES = Spread()


def spread(nodes: Iterable[Node], order: Sequence[Waiting], spec: PoolSpec, now: Time) -> Spread:
    """Nodes are lined up even with nothing queued, since much may be before the next sweep."""
    nodes = list(nodes)
    # Nodes that start together claim together. A few go without places, to keep queue order.
    starting = Counter(node.since for node in nodes if node.state in STARTING)
    crowds = {since for since, count in starting.items() if count > _FEW}
    claimers = [node for node in nodes if node.state in _WITHOUT_WORK and _will_claim(node, crowds)]
    if len(order) < 2:
        return Spread(line=_line(claimers)) if len(claimers) > _FEW else _NO_PLACES
    # The line starts elsewhere each time, or a node that never claims would block its place.
    turn = int(digest(str(now), 8), 16) % max(len(claimers), 1)
    classes = {key: class_of(key, spec) for key in {task.resources for task in order}}
    queues = defaultdict(list)
    for task in order:
        queues[classes[task.resources], task.team].append(task)
    longest = max(queues.values(), key=len)
    head = longest[0]
    tier = takewhile(
        lambda task: task.priority == head.priority, longest[: min(len(nodes), _WIDEST)]
    )
    return Spread(
        line=_line([*claimers[turn:], *claimers[:turn]]),
        resources=classes[head.resources],
        priority=head.priority,
        team=head.team,
        lanes=tuple(map(position_of, list(tier)[LANE::LANE])),
    )


def position_of(task: Waiting) -> str:
    """Sorts oldest first, and keeps the tasks of one submission to a run side by side."""
    age = ids.oldest_task_first(task.id)
    return age[:-_OWN] + (task.run or "") + age[-_OWN:]


def position_after(at: Time) -> str:
    """Sorts after the position of every task that was submitted by then, and before the rest."""
    return f"{int(at * 1000) + 1:011x}"


def submission_of(key: str) -> str:
    """What a key that ends in a position shares with those of the same submission."""
    return key[:-_OWN]


def key_at_place(head: str, place: int, spread: Spread) -> str:
    """Where a place's task is in the head's submission, however many others have been claimed."""
    first = int(head[-_OWN:][:_PLACE], 16)
    number = first + (place - first) % max(len(spread.line) // _DIGITS, place + 1)
    return f"{submission_of(head)}{min(number, 16**_PLACE - 1):0{_PLACE}x}"


def place_of(node_id: str, spread: Spread, tries: int, chance: float) -> int:
    """A node's own place at its first try. After that, any place in a window that widens."""
    line = [spread.line[at : at + _DIGITS] for at in range(0, len(spread.line), _DIGITS)]
    if not tries and (name := digest(node_id, _DIGITS)) in line:
        return line.index(name)
    return int(chance * min(max(len(line), 1) << 4 * tries, _WIDEST))


def _line(nodes: Sequence[Node]) -> str:
    return "".join(digest(node.id, _DIGITS) for node in nodes[:_WIDEST])


def _will_claim(node: Node, crowds: Container[Time]) -> bool:
    if node.cordoned or node.leaving or node.held_until or node.sessions or node.fault:
        return False
    return node.state in (NodeState.FREE, NodeState.INIT) or node.since in crowds
