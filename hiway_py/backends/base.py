"""A backend as the client sees it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from hiway_provenance.records import Outcome
from hiway_py.protocol import Channel
from hiway_py.storage.run_folder import RunFolder


class Condition(NamedTuple):
    """What can be learned about a run without its master."""

    outcome: Outcome | None  # What to record if the master is gone and has recorded none.
    reason: str = ""


class Handle(ABC):
    """One run, started by this process or another."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    @abstractmethod
    def connect(self) -> Channel | None:
        """A connection to the master, if it can be reached."""

    @abstractmethod
    def condition(self) -> Condition: ...

    @abstractmethod
    def kill(self) -> None:
        """End the run without the master's help."""

    @abstractmethod
    def clean_up(self) -> None:
        """After the run's end, wait until it holds nothing, and remove what it left."""

    def close(self) -> None:  # noqa: B027
        """Let go of what this process holds for following the run."""
