"""Messages that arrive once and in order, though the way that they take breaks and changes."""

from collections import deque


class Session[T]:
    """One end. After a break, each end sends again all that the other has not confirmed."""

    def __init__(self) -> None:
        self._sent = 0
        self.heard = 0
        self.unconfirmed: deque[tuple[int, T]] = deque()

    def add(self, item: T) -> int:
        """Returns the number to send it with."""
        self._sent += 1
        self.unconfirmed.append((self._sent, item))
        return self._sent

    def accept(self, number: int, confirmed: int) -> bool:
        """Whether a message is the next one. Number 0 only confirms."""
        while self.unconfirmed and self.unconfirmed[0][0] <= confirmed:
            self.unconfirmed.popleft()
        is_next = number == self.heard + 1
        self.heard += is_next
        return is_next
