"""Immutable lists on which `hd`, `tl`, `>>` and `+` take constant time, amortised."""

from collections.abc import Iterator
from typing import Any

MAX_LENGTH = 10_000_000


class Items:
    """The last `length` elements of a Python list, or two non-empty `Items` one after the other."""

    __slots__ = ("_elements", "_halves", "length")

    def __init__(self, elements: list[Any], length: int | None = None) -> None:
        self._elements = elements
        self._halves: tuple[Items, Items] | None = None
        self.length = len(elements) if length is None else length

    def __add__(self, other: Items) -> Items:
        if not self.length or not other.length:
            return self if self.length else other
        joined = Items(self._elements, self.length + other.length)
        joined._halves = (self, other)
        return joined

    def __iter__(self) -> Iterator[Any]:
        unvisited = [self]
        while unvisited:
            part = unvisited.pop()
            if part._halves:
                unvisited += reversed(part._halves)
            else:
                yield from map(part._elements.__getitem__, range(-part.length, 0))

    def split(self) -> tuple[Any, Items]:
        """The first element of a non-empty list, and the rest."""
        if self._halves is None:
            return self._elements[-self.length], Items(self._elements, self.length - 1)
        front, back = self._halves
        while front._halves:
            front, middle = front._halves
            back = middle + back
        self._halves = (front, back)  # The same list, regrouped so that the next split is quick.
        head, rest = front.split()
        return head, rest + back
