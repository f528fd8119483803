"""Workers that report through relays, and the tree that these form.

To the rest of the master, a `Link` is one worker's connection, whichever way it takes just now.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator

from hiway_py import protocol
from hiway_py.master.server import Connection
from hiway_py.protocol import AnyMessage, Attach, Branch, Down, Join, Left, Message, Up
from hiway_py.session import Session

_TOP = ""  # The branch that hangs from the master. Each group of workers has one of its own.
_MOST_VAIN_MOVES = 3  # After these, a worker that cannot reach other nodes reports directly.


class Link:
    def __init__(self, tree: Tree, number: int, address: str, group: str) -> None:
        self._tree = tree
        self.number, self.address, self.group = number, address, group
        self.worker: int | None = None
        self.silent_ticks = self.vain_moves = self.joins = 0
        self.session = Session[tuple[bytes, list[Branch]]]()
        self.trunk: Connection | None = None  # None while it has no way to the master.
        self.route: list[int] = []
        self.children: set[Link] = set()
        self.parent: Link | None = None
        self.branch: str | None = None  # None until it has a place in the tree.

    def send(self, message: Message, spread: list[Branch] | None = None) -> None:
        item = protocol.encode(message), spread or []
        self.transmit(self.session.add(item), *item)

    def transmit(self, number: int, body: bytes, spread: list[Branch]) -> None:
        if self.trunk:
            self.trunk.send(Down(self.route, number, self.session.heard, body, spread))

    def close(self) -> None:
        self._tree.remove(self)

    abort = close


class Tree:
    def __init__(
        self,
        radix: int,
        on_message: Callable[[Link, AnyMessage], None],
        on_cut: Callable[[Link], None],
        on_close: Callable[[Link], None],
    ) -> None:
        """`on_cut` is told of a link that has broken, and may or may not come back."""
        self._radix = radix or math.inf
        self._on_message, self._on_cut, self._on_close = on_message, on_cut, on_close
        self._links: dict[int, Link] = {}
        self._direct: dict[Connection, Link] = {}
        self._unplaced: dict[Link, None] = {}

    def join(self, trunk: Connection, join: Join, group: str | None) -> None:
        """`group` is None unless the worker is one that has yet to call in."""
        link = self._links.get(join.worker)
        if link is None and group is not None:
            link = self._links[join.worker] = Link(self, join.worker, join.address, group)
        if link is None:
            if not join.parent:
                trunk.abort()
            return
        if not join.parent:
            link.vain_moves += link.trunk is None and link.parent is not None
            self._uproot(link)
            self._direct[trunk], link.route = link, [link.number]
            self._unplaced[link] = None
        elif (parent := link.parent) and parent.number == join.parent and parent.trunk is trunk:
            link.route, link.vain_moves = [*parent.route, link.number], 0
        else:
            return  # That way has broken since. It will hear nothing, and come to us.
        link.trunk, link.joins = trunk, link.joins + 1
        for number, item in [(0, (b"", [])), *link.session.unconfirmed]:
            link.transmit(number, *item)

    def up(self, up: Up) -> None:
        if link := self._links.get(up.worker):
            if link.session.accept(up.number, up.heard):
                link.silent_ticks = 0
                self._on_message(link, protocol.decode(up.body))
            elif not up.number:
                link.transmit(0, b"", [])

    def left(self, left: Left) -> None:
        link = self._links.get(left.worker)
        if link and link.trunk and link.parent and link.parent.number == left.parent:
            self._uproot(link)
            self._on_cut(link)

    def closed(self, trunk: Connection) -> None:
        if link := self._direct.get(trunk):
            self._uproot(link)
            self._on_cut(link)

    def remove(self, link: Link) -> None:
        if self._links.pop(link.number, None):
            self._uproot(link)
            self._on_close(link)

    def settle(self, most_silent_ticks: int) -> None:
        """Send those that report directly to their places, as far as there are any yet."""
        if not self._unplaced:
            return
        placed = [link for link in self._links.values() if link.branch is not None]
        leaders = {link.group for link in placed if link.branch == _TOP}
        taken = Counter((link.parent, link.branch) for link in placed)
        hosts: defaultdict[str, deque[Link | None]] = defaultdict(deque, {_TOP: deque([None])})
        for link in sorted(placed, key=lambda link: len(link.route)):
            if link.trunk and link.silent_ticks <= most_silent_ticks:
                for branch in {link.branch or _TOP, link.group}:
                    hosts[branch].append(link)
        for link in list(self._unplaced):
            branch = link.group if link.group in leaders else _TOP
            vacant = hosts[branch]
            while vacant and taken[vacant[0], branch] >= self._radix:
                vacant.popleft()
            if link.vain_moves >= _MOST_VAIN_MOVES:
                del self._unplaced[link]
            elif vacant:
                taken[vacant[0], branch] += 1
                leaders.add(link.group)
                self._place(link, vacant[0], branch)

    def _place(self, link: Link, parent: Link | None, branch: str) -> None:
        del self._unplaced[link]
        link.parent, link.branch = parent, branch
        if parent and link.trunk:
            parent.children.add(link)
            link.trunk.send(Attach(parent.number, parent.address))
            del self._direct[link.trunk]
            link.trunk = None

    def _uproot(self, link: Link) -> None:
        """Those below it lose their way too. Their silence so far was not their fault."""
        if link.parent:
            link.parent.children.discard(link)
        if link.trunk and self._direct.get(link.trunk) is link:
            del self._direct[link.trunk]
            link.trunk.close()
        self._unplaced.pop(link, None)
        for each in list(_subtree(link)):
            each.trunk = each.parent = each.branch = None
            each.children = set()
            each.silent_ticks *= each is link


def _subtree(link: Link) -> Iterator[Link]:
    links = [link]
    for each in links:
        yield each
        links += each.children


def branches(leaves: list[Branch], radix: int) -> list[Branch]:
    """Arrange them as a tree below one more, which is not among them."""
    for index, leaf in enumerate(leaves, 1):
        leaf.branches = leaves[index * radix : (index + 1) * radix]
    return leaves[:radix]
