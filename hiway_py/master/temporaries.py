"""The large outputs of `temporary` tasks: when each can go, and which are gone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from hiway_provenance.values import File
from hiway_schedulers import Task

Copy = tuple[str, ...]


class Temporaries:
    """A file goes when a task has used it and no open task is known to need it. One that turns
    out to be needed after all, in a branch that is found later, is made again."""

    def __init__(self) -> None:
        self.absent: dict[Copy, Task] = {}  # With the task that made each.
        self._present: dict[Copy, tuple[File, Task]] = {}
        self._remade: dict[Copy, File] = {}
        self.remakers: dict[Copy, Task] = {}
        self._results: set[str] = set()  # By hash.
        self._readers: Counter[Copy] = Counter()
        self._reading: dict[Task, list[Copy]] = {}
        self._used: defaultdict[Task, set[Copy]] = defaultdict(set)
        self._expected: Counter[Task] = Counter()  # Children whose arguments are not known yet.
        self._expecting: dict[Task, Sequence[Task]] = {}
        self._heirs: dict[Task, Task] = {}
        self._to_review: set[Task] = set()

    def unfolded(self, task: Task, temporary_parents: Sequence[Task]) -> None:
        if temporary_parents:
            self._expecting[task] = temporary_parents
            self._expected.update(temporary_parents)

    def merged(self, twin: Task, first: Task) -> None:
        self.ended(twin, succeeded=True)
        if twin in self._expected:
            self._expected[first] += self._expected.pop(twin)
            self._heirs[twin] = first

    def reads(self, task: Task, files: Iterable[File]) -> bool:
        """Note what the task needs from now on. Returns whether any of it is temporary."""
        self._stop_expecting(task)
        self._readers.subtract(self._reading.pop(task, ()))
        if reading := [self.current(file).copy for file in files if file.is_temporary]:
            self._reading[task] = reading
            self._readers.update(reading)
        return bool(reading)

    def made(self, task: Task, files: Iterable[File]) -> None:
        self._present |= {file.copy: (file, task) for file in files if file.is_temporary}

    def ended(self, task: Task, *, succeeded: bool) -> None:
        """The inputs of a task that has failed stay, for the run that resumes this one."""
        self._stop_expecting(task)
        for copy in self._reading.pop(task, ()) if succeeded else ():
            self._readers[copy] -= 1
            if copy in self._present:
                self._used[maker := self._present[copy][1]].add(copy)
                self._to_review.add(maker)

    def keep(self, file: File) -> None:
        self._results.add(file.hash)

    def replace(self, old: Sequence[File], new: Sequence[File], remake: Task) -> None:
        self.remakers |= {file.copy: remake for file in new}
        self._remade |= {before.copy: after for before, after in zip(old, new, strict=True)}

    def current(self, file: File) -> File:
        """The file that has been made again in its place, if any."""
        while file.copy in self.absent and file.copy in self._remade:
            file = self._remade[file.copy]
        return file

    def maker_if_absent(self, file: File) -> Task | None:
        return self.absent.get(file.copy)

    def unneeded(self, *, run_is_over: bool) -> Iterator[File]:
        """The caller is to delete these."""
        candidates = [*self._present] if run_is_over else []
        while self._to_review:
            if not self._expected[maker := self._to_review.pop()]:
                candidates += self._used.pop(maker, ())
        for copy in dict.fromkeys(candidates):
            file, maker = self._present[copy]
            if file.hash not in self._results and (run_is_over or not self._readers[copy]):
                del self._present[copy]
                self.absent[copy] = maker
                yield file

    def _stop_expecting(self, task: Task) -> None:
        for parent in self._expecting.pop(task, ()):
            parent = self._heirs.get(parent, parent)
            self._expected[parent] -= 1
            self._to_review.add(parent)
