"""How a file was made: the tasks and inputs behind it, as data, a tree or a Graphviz graph."""

import json
from collections.abc import Iterator
from typing import Any

lazy import networkx

from hiway_provenance.history import History, TaskHistory
from hiway_provenance.values import File, items_of

_DEEPEST_INDENT = 30
_LONGEST_TEXT = 60

# A line of the tree, and the task whose own lines go below it.
_Branch = tuple[str, int | None]


def ancestors(history: History, task: int) -> set[int]:
    """The task, and all that it depends on."""
    graph: networkx.DiGraph[int] = networkx.DiGraph()
    graph.add_nodes_from(history.tasks)
    graph.add_edges_from((p, i) for i, each in history.tasks.items() for p in each.ready.parents)
    return {task, *networkx.ancestors(graph, task)}


class Lineage:
    def __init__(self, history: History, file: File, task: TaskHistory | None) -> None:
        """`task` is None if the file is an input of the workflow."""
        self._started = history.started
        self._file = file
        self._last = task.ready.task if task else None
        behind = set() if self._last is None else ancestors(history, self._last)
        self._tasks = {i: each for i, each in history.tasks.items() if i in behind}
        self._makers = {f.identity: i for i, t in self._tasks.items() for f in t.output_files()}

    def as_data(self) -> dict[str, Any]:
        return {
            "file": self._file_data(self._file),
            "run": self._started.run,
            "workflow": self._started.workflow.sources[-1].path,
            "user": self._started.user,
            "parameters": self._started.workflow.parameters,
            "functions": {task.ready.function: task.function for task in self._tasks.values()},
            "tasks": [self._task_data(task) for task in self._tasks.values()],
        }

    def as_tree(self) -> Iterator[str]:
        """A task that several others need is spelt out only once."""
        started = self._started
        yield f"run {started.run} of {started.workflow.sources[-1].path}, by {started.user}"
        shown: set[int] = set()
        unvisited: list[tuple[_Branch, str, str]] = [(self._file_branch("", self._file), "", "")]
        while unvisited:
            (label, number), lead, indent = unvisited.pop()
            if number is None:
                yield lead + label
                continue
            yield f"{lead}{label} <- {self._title(number)}{' (above)' if number in shown else ''}"
            branches = [] if number in shown else list(self._branches(self._tasks[number]))
            shown.add(number)
            indent = indent[-3 * _DEEPEST_INDENT :]
            for place, branch in enumerate(reversed(branches)):
                fork, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
                unvisited.append((branch, indent + fork, indent + below))

    def as_dot(self) -> Iterator[str]:
        yield "digraph lineage {"
        graph = self._graph()
        names = {node: f"n{number}" for number, node in enumerate(graph)}
        for node, style in graph.nodes.items():
            label = "\\n".join(_dot_text(line) for line in style["lines"])
            yield f'  {names[node]} [label="{label}", shape={style["shape"]}];'
        yield from (f"  {names[tail]} -> {names[head]};" for tail, head in graph.edges)
        yield "}"

    def _graph(self) -> networkx.DiGraph[object]:
        graph: networkx.DiGraph[object] = networkx.DiGraph()

        def add_file(file: File) -> object:
            graph.add_node(file.identity, lines=[file.name, file.hash[:12]], shape="note")
            if file.identity in self._makers:
                graph.add_edge(self._makers[file.identity], file.identity)
            return file.identity

        for number, task in self._tasks.items():
            plain = [label for label, maker in self._arguments(task, files=False)]
            graph.add_node(number, lines=[f"{task.ready.name} ({number})", *plain], shape="box")
            graph.add_edges_from([(add_file(file), number) for file in task.input_files()])
            graph.add_edges_from((parent, number) for parent in self._value_givers(task))
        add_file(self._file)
        return graph

    def _branches(self, task: TaskHistory) -> Iterator[_Branch]:
        yield from self._arguments(task, files=True)
        yield from (("a value", parent) for parent in self._value_givers(task))

    def _arguments(self, task: TaskHistory, *, files: bool) -> Iterator[_Branch]:
        for name, value in task.ready.arguments.items():
            given = [item for item in items_of(value) if isinstance(item, File)]
            if not given:
                text = json.dumps(value, ensure_ascii=False)
                cut = "..." if len(text) > _LONGEST_TEXT else ""
                yield f"{name} = {text[:_LONGEST_TEXT]}{cut}", None
            for index, file in enumerate(given if files else ()):
                position = f"[{index}]" if isinstance(value, list) else ""
                yield self._file_branch(f"{name}{position} = ", file)

    def _value_givers(self, task: TaskHistory) -> list[int]:
        through_files = {self._makers.get(file.identity) for file in task.input_files()}
        return [parent for parent in task.ready.parents if parent not in through_files]

    def _file_branch(self, lead: str, file: File) -> _Branch:
        label = f"{lead}'{file.name}' {file.hash[:12]}"
        maker = self._makers.get(file.identity)
        return (f"{label} <- input {file.source}", None) if maker is None else (label, maker)

    def _title(self, number: int) -> str:
        task = self._tasks[number]
        where = f"in run {task.reused.run}" if task.reused else f"on {_node(task)}"
        return f"{task.ready.name} (task {number}, {task.ready.place}, {where})"

    def _file_data(self, file: File) -> dict[str, Any]:
        origin = {"task": self._makers.get(file.identity), "source": file.source or None}
        return {"name": file.name, "size": file.size, "hash": file.hash, **origin}

    def _task_data(self, task: TaskHistory) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, list):
                return [plain(item) for item in value]
            return self._file_data(value) if isinstance(value, File) else value

        ready = task.ready
        return {
            "task": ready.task,
            "name": ready.name,
            "function": ready.function,
            "place": str(ready.place),
            "node": _node(task),
            "reused_from": task.reused and task.reused.run,
            "parents": ready.parents,
            "arguments": {name: plain(value) for name, value in ready.arguments.items()},
            "outputs": {name: plain(value) for name, value in (task.outputs or {}).items()},
        }


def _node(task: TaskHistory) -> str | None:
    return task.attempts[-1].started.node if task.attempts else None


def _dot_text(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", " ")
