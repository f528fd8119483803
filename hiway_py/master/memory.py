"""What earlier runs can do for this one. Finding it out blocks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from hiway_provenance.digest import Experience
from hiway_provenance.history import History, TaskHistory
from hiway_provenance.records import AttemptEnded, Record, RunStarted, TaskNotReused, TaskReused
from hiway_provenance.values import File
from hiway_py.errors import StorageError
from hiway_py.master.events import Recall, Recalled
from hiway_py.master.reasons import Comparison
from hiway_py.storage.index import Index
from hiway_py.storage.run_folder import RunFolder
from hiway_py.storage.store import Store
from hiway_py.task import Workflow


class Memory:
    def __init__(self, store: Store, started: RunStarted, workflow: Workflow) -> None:
        self._types = {function.name for function in workflow.functions()}
        self._store = store
        self._started = started
        self._histories: dict[str, History] = {}
        self._by_key: dict[str, dict[str, TaskHistory]] = {}
        self._comparisons: dict[str, Comparison | None] = {}

    def recall(self, wanted: Sequence[Recall]) -> Recalled:
        """Reuse the newest result of each task that is still whole, or say why there is none."""
        known_before = len(self._histories)
        reused: dict[int, TaskReused] = {}
        reasons: dict[int, str] = {}
        searches = {each.ready.task: self._same_calls(each.ready.key) for each in wanted}
        votes_needed = {each.ready.task: each.verify for each in wanted}
        while searches:
            found = {task: call for task, calls in searches.items() if (call := next(calls, None))}
            leaves = {task: _leaves(earlier) for task, (_, earlier) in found.items()}
            damage = self._store.damage(leaf for files in leaves.values() for leaf in files)
            for task, (run, earlier) in found.items():
                if earlier.outputs is None:
                    reasons.setdefault(task, _unfinished(run, earlier))
                elif earlier.agreeing_votes < votes_needed[task]:
                    reasons.setdefault(task, f"its result from run {run} was not verified")
                elif broken := [f for f in leaves[task] if id(f) in damage and not f.temporary]:
                    fault = f"'{broken[0].name}' from run {run} is {damage[id(broken[0])]}"
                    reasons.setdefault(task, f"its stored output {fault}")
                else:
                    origin = earlier.reused or TaskReused(task, {}, run, earlier.ready.task)
                    deleted = any(id(f) in damage or self._may_vanish(f) for f in leaves[task])
                    reused[task] = TaskReused(
                        task, earlier.outputs, origin.run, origin.original, deleted
                    )
            searches = {task: searches[task] for task in found if task not in reused}
        return Recalled(
            [
                reused.get(task := each.ready.task)
                or TaskNotReused(task, reasons.get(task) or self._what_changed(each))
                for each in wanted
            ],
            {k: v for h in [*self._histories.values()][known_before:] for k, v in h.hashes.items()},
        )

    def are_plainly_new(self, wanted: Sequence[Recall]) -> bool:
        """Does not block, and if it holds, neither does `recall`."""
        return all(
            each.ready.name in self._comparisons and not self._index.runs_with(each.ready.key)
            for each in wanted
        )

    def known_inputs(self) -> Mapping[str, File]:
        """The large inputs of earlier runs, which are not hashed again if unchanged."""
        return self._experience.inputs if self._started.resume else {}

    @cached_property
    def _experience(self) -> Experience:
        return self._index.experience(self._types)

    def _may_vanish(self, file: File) -> bool:
        """A run that is live deletes its temporary files when it sees fit."""
        return file.is_temporary and file.temporary.partition("/")[0] in self._live_runs

    @cached_property
    def _live_runs(self) -> set[str]:
        return {brief.run for brief in self._index.briefs if brief.status == "running"}

    @cached_property
    def _index(self) -> Index:
        return Index(self._store, ignoring=self._started.run)

    def _same_calls(self, key: str) -> Iterator[tuple[str, TaskHistory]]:
        for brief in self._index.runs_with(key):
            if brief.run not in self._by_key:
                tasks = self._history(brief.run).tasks.values()
                self._by_key[brief.run] = {task.ready.key: task for task in tasks}
            if task := self._by_key[brief.run].get(key):
                yield brief.run, task

    def _history(self, run: str) -> History:
        if run not in self._histories:
            folder = RunFolder(self._store, run)
            try:
                with folder.folding():
                    history = History(_without_logs(folder.records()), resolve=False)
            except StorageError:
                history = History(())  # Nothing is reused from a journal that is damaged.
            self._histories[run] = history
        return self._histories[run]

    def _what_changed(self, call: Recall) -> str:
        name = call.ready.name
        if name not in self._comparisons:
            workflow = self._started.workflow.sources[-1].path
            runs = [brief for brief in self._index.briefs if name in brief.types]
            nearest = max(runs, key=lambda b: (b.workflow == workflow, b.run), default=None)
            history = self._history(nearest.run) if nearest else None
            self._comparisons[name] = (
                Comparison(name, history, self._started) if history and history.tasks else None
            )
        comparison = self._comparisons[name]
        return comparison.explain(call) if comparison else "no earlier run has called it"


def _without_logs(journal: Iterator[Record]) -> Iterator[Record]:
    for record in journal:
        if isinstance(record, AttemptEnded):
            record.report.log = record.report.script = ""
        yield record


def _leaves(task: TaskHistory) -> list[File]:
    return [leaf for file in task.output_files() for leaf in file.leaves()]


def _unfinished(run: str, task: TaskHistory) -> str:
    ended = task.attempts[-1].ended if task.attempts else None
    failed = ended is not None and ended.report.ending == "failed"
    return f"it {'failed' if failed else 'did not finish'} in run {run}"
