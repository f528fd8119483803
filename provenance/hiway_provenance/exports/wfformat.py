"""WfFormat 1.5, the format of WfCommons' workflow instances."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from hiway_provenance.exports import InexpressibleError
from hiway_provenance.exports.common import (
    FileNumbers,
    Json,
    encode_json,
    predecessors,
    timestamp,
    workflow_name,
)
from hiway_provenance.history import History, TaskHistory
from hiway_provenance.tables.rows import run_status
from hiway_provenance.values import File


def write(history: History, out: BinaryIO) -> None:
    if not history.tasks:
        raise InexpressibleError("it has no task, and WfFormat needs at least one")
    started = history.started
    workflow = {"specification": _specification(history)}
    if executed := [each for task in history.tasks.values() for each in _executions(task)]:
        nodes = sorted({node for task in executed for node in task["machines"]})
        workflow["execution"] = {
            "makespanInSeconds": max(0.0, history.last_time - started.time),
            "executedAt": timestamp(started.time),
            "tasks": executed,
            "machines": [{"nodeName": node} for node in nodes],
        }
    document = {
        "name": workflow_name(history),
        "description": f"Run {started.run}: {run_status(history)}",
        "createdAt": timestamp(history.last_time),
        "schemaVersion": "1.5",
        "runtimeSystem": {"name": "hiway", "version": started.versions["hiway"]},
        "workflow": workflow,
    }
    out.write(encode_json(document))


def _specification(history: History) -> Json:
    numbers = FileNumbers()
    sizes: dict[str, int] = {}

    def declare(files: Iterable[File]) -> list[str]:
        found = {_identifier(f"{numbers.of(file)}_{file.name}"): file.size for file in files}
        sizes.update(found)
        return list(found)

    tasks: dict[int, Json] = {
        number: {
            "name": task.ready.name,
            "id": _task_id(task),
            "parents": [],
            "children": [],
            "inputFiles": declare(task.input_files()),
            "outputFiles": declare(task.output_files()),
        }
        for number, task in history.tasks.items()
    }
    for number, task in history.tasks.items():
        for parent in predecessors(history, task):
            tasks[number]["parents"].append(tasks[parent]["id"])
            tasks[parent]["children"].append(tasks[number]["id"])
    files = [{"id": name, "sizeInBytes": size} for name, size in sizes.items()]
    return {"tasks": list(tasks.values()), "files": files}


def _executions(task: TaskHistory) -> Iterator[Json]:
    """The format has no word for failure, so only an attempt that succeeded gives a runtime."""
    for attempt in reversed(task.attempts):
        if attempt.ended and attempt.ended.report.ending == "succeeded":
            usage = attempt.ended.report.usage
            yield {
                "id": _task_id(task),
                "runtimeInSeconds": usage.run_s,
                "executedAt": timestamp(attempt.started.time),
                "command": {"program": task.ready.name, "arguments": []},
                "coreCount": attempt.started.cores,
                "avgCPU": 100 * usage.cpu_s / usage.run_s if usage.run_s else 0.0,
                "memoryInBytes": usage.peak_memory_bytes,
                "machines": [attempt.started.node],
            }
            return


def _task_id(task: TaskHistory) -> str:
    return _identifier(f"{task.ready.name}_{task.ready.task}")


def _identifier(text: str) -> str:
    return re.sub(r"[^0-9a-zA-Z_.-]", "_", text)
