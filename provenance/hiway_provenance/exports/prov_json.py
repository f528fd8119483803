"""W3C PROV-JSON: the run, its tasks and their attempts are activities; data are entities."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import msgspec

from hiway_provenance.exports.common import (
    FileNumbers,
    Json,
    encode_json,
    known,
    literal,
    predecessors,
    timestamp,
    workflow_name,
)
from hiway_provenance.history import Attempt, History, TaskHistory
from hiway_provenance.tables.rows import attempt_row, run_status, task_status
from hiway_provenance.values import File, Value, files_in

_RUN, _WORKFLOW, _ENGINE, _USER = "run:run", "run:workflow", "run:engine", "run:user"
_NOT_ATTRIBUTES = ("run", "attempt", "task", "started", "ended", "script", "log")


def write(history: History, out: BinaryIO) -> None:
    document = _Document(history)
    document.add_run()
    for task in history.tasks.values():
        document.add_task(task)
    document.add_answers()
    out.write(encode_json(document.sections))


def _name(qualified: str) -> Json:
    return {"$": qualified, "type": "xsd:QName"}


class _Document:
    def __init__(self, history: History) -> None:
        self._history = history
        self._numbers = FileNumbers()
        self.sections: defaultdict[str, Json] = defaultdict(dict)
        self.sections["prefix"] = {
            "hiway": "urn:hiway:term:",
            "runs": "urn:hiway:run:",
            "run": f"urn:hiway:run:{history.started.run}/",
        }

    def add_run(self) -> None:
        history, started = self._history, self._history.started
        self._activity(
            _RUN,
            "hiway:Run",
            started.run,
            (started.time, history.last_time if history.ended else None),
            status=run_status(history),
            backend=started.backend,
            error=(history.ended.error or None) if history.ended else None,
        )
        version = started.versions["hiway"]
        self._add("agent", _ENGINE, "prov:SoftwareAgent", "hiway", version=version)
        self._add("agent", _USER, "hiway:Account", started.user)
        self._relate("actedOnBehalfOf", delegate=_ENGINE, responsible=_USER, activity=_RUN)
        *imported, main = started.workflow.sources
        self._add("entity", _WORKFLOW, "prov:Plan", workflow_name(history), text=main.text)
        self._relate("wasAssociatedWith", activity=_RUN, agent=_ENGINE, plan=_WORKFLOW)
        for number, source in enumerate(imported, 1):
            self._add("entity", f"run:import-{number}", "prov:Plan", source.path, text=source.text)
            self._relate("used", activity=_RUN, entity=f"run:import-{number}", role="import")
        for digest, function in history.functions.items():
            facts = {"language": function.language, "text": function.body}
            self._add("entity", f"run:function-{digest}", "prov:Plan", function.name, **facts)
        for name, value in started.workflow.parameters.items():
            entity = self._value(f"run:parameter-{name}", name, value)
            self._relate("used", activity=_RUN, entity=entity, role=name)
        for file in history.inputs.values():
            self._relate("used", activity=_RUN, entity=self._file(file))

    def add_task(self, task: TaskHistory) -> None:
        ready, reused, status = task.ready, task.reused, task_status(task)
        activity = f"run:task-{ready.task}"
        first = task.attempts[0].started if task.attempts else None
        last = task.attempts[-1].ended if task.attempts and status != "unfinished" else None
        self._activity(
            activity,
            "hiway:Task",
            ready.name,
            (first.time if first else None, last.time if last else None),
            status=status,
            key=ready.key,
            place=str(ready.place),
            part_of=_name(_RUN),
            reused_from=_name(f"runs:{reused.run}/task-{reused.original}") if reused else None,
        )
        plan = f"run:function-{ready.function}"
        self._relate("wasAssociatedWith", activity=activity, agent=_ENGINE, plan=plan)
        for earlier in predecessors(self._history, task):
            self._relate("wasInformedBy", informed=activity, informant=f"run:task-{earlier}")
        for port, entity in self._entities(f"{activity}-in", ready.arguments):
            self._relate("used", activity=activity, entity=entity, role=port)
        outputs = self._entities(f"{activity}-out", task.outputs or {})
        # An entity is generated once, even if two outputs name it.
        for entity, port in {entity: port for port, entity in outputs}.items():
            self._relate("wasGeneratedBy", activity=activity, entity=entity, role=port)
        for attempt in task.attempts:
            self._attempt(activity, task, attempt)

    def add_answers(self) -> None:
        for answer in self._history.answers:
            number = answer.query + 1
            entity = self._value(f"run:query-{number}", f"query {number}", answer.value)
            self._relate("wasGeneratedBy", activity=_RUN, entity=entity)
            for file in dict.fromkeys(self._file(result.file) for result in answer.files):
                self._relate("wasDerivedFrom", generatedEntity=entity, usedEntity=file)

    def _attempt(self, whole: str, task: TaskHistory, attempt: Attempt) -> None:
        row = msgspec.structs.asdict(attempt_row(self._history, task, attempt))
        self._activity(
            f"run:attempt-{attempt.started.attempt}",
            "hiway:Attempt",
            task.ready.name,
            (attempt.started.time, attempt.ended.time if attempt.ended else None),
            part_of=_name(whole),
            **{name: value for name, value in row.items() if name not in _NOT_ATTRIBUTES},
        )

    def _entities(self, owner: str, values: Mapping[str, Value]) -> Iterator[tuple[str, str]]:
        for port, value in values.items():
            files = [self._file(file) for file in files_in([value])]
            for entity in dict.fromkeys(files) or [self._value(f"{owner}-{port}", port, value)]:
                yield port, entity

    def _file(self, file: File) -> str:
        entity = f"run:file-{self._numbers.of(file)}"
        kind = "hiway:File" if file.entries is None else "hiway:Directory"
        facts = {"hash": file.hash, "size": file.size, "source": file.source or None}
        self._add("entity", entity, kind, file.name, **facts)
        return entity

    def _value(self, entity: str, label: str, value: object) -> str:
        self._add("entity", entity, "hiway:Value", label)["prov:value"] = literal(value)
        return entity

    def _activity(
        self,
        name: str,
        kind: str,
        label: str,
        span: tuple[float | None, float | None],
        /,
        **facts: object,
    ) -> None:
        times = known(dict(zip(("prov:startTime", "prov:endTime"), span, strict=True)))
        described = self._add("activity", name, kind, label, **facts)
        described |= {key: timestamp(time) for key, time in times.items()}

    def _add(self, section: str, name: str, kind: str, label: str, /, **facts: object) -> Json:
        own = {f"hiway:{key}": value for key, value in known(facts).items()}
        described = {"prov:type": _name(kind), "prov:label": label} | own
        self.sections[section][name] = described
        return described

    def _relate(self, relation: str, **ends: str) -> None:
        section = self.sections[relation]
        section[f"_:{relation}{len(section) + 1}"] = {f"prov:{k}": v for k, v in ends.items()}
