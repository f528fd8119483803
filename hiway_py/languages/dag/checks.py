"""What holds for every graph: ids are unique, edges join known jobs, and there is no cycle."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from hiway_provenance.records import Place, Source
from hiway_py.errors import HiwayError, SourceError, did_you_mean
from hiway_py.languages.dag.model import Job

MAX_SEARCH_STEPS = 5_000_000

_SHOWN_OF_A_CYCLE = 12
_LONGEST_TO_COMPARE = 200


class Edge(NamedTuple):
    parent: str
    child: str
    parent_place: Place
    child_place: Place


def link(source: Source, jobs: list[Job], edges: Iterable[Edge]) -> list[Job]:
    """Give each job its parents and the writers of its inputs. Returns them in running order."""
    if not jobs:
        raise HiwayError(f"{source.path} has no jobs")
    by_id: dict[str, Job] = {}
    for job in jobs:
        if (first := by_id.setdefault(job.id, job)) is not job:
            message = f"two jobs have the id `{job.id}`; the first is on line {first.place.line}"
            raise SourceError(source, job.place, message)
    for parent, child, parent_place, child_place in edges:
        if child not in by_id:
            raise unknown(source, child_place, "job", child, by_id)
        if parent not in by_id:
            raise unknown(source, parent_place, "job", parent, by_id)
        by_id[child].parents.append(parent)
    for job in jobs:
        job.parents = list(dict.fromkeys(job.parents))
    _find_writers(source, _in_order(source, by_id, lambda job: job.parents), by_id)
    return _in_order(source, by_id, Job.predecessors)


def unknown(
    source: Source, place: Place, kind: str, name: str, known: Iterable[str]
) -> SourceError:
    hint = did_you_mean(name, known) if len(name) <= _LONGEST_TO_COMPARE else ""
    return SourceError(source, place, f"no {kind} has the id `{name}`", hint=hint)


def _in_order(
    source: Source, by_id: dict[str, Job], before: Callable[[Job], list[str]]
) -> list[Job]:
    """The order of the file, but for jobs that it names before their predecessors."""
    ordered: dict[str, Job] = {}
    for root in by_id.values():
        path = {} if root.id in ordered else {root.id: iter(before(root))}
        while path:
            current, earlier = path.popitem()
            unmet = next((each for each in earlier if each not in ordered), None)
            if unmet is None:
                ordered[current] = by_id[current]
                continue
            path[current] = earlier
            if unmet in path:
                ids = list(path)
                raise _cycle(source, [by_id[i] for i in (unmet, *ids[ids.index(unmet) :][::-1])])
            path[unmet] = iter(before(by_id[unmet]))
    return list(ordered.values())


def _cycle(source: Source, jobs: list[Job]) -> SourceError:
    ids = [job.id for job in jobs]
    if len(ids) > _SHOWN_OF_A_CYCLE:
        ids[_SHOWN_OF_A_CYCLE - 2 : -1] = [f"({len(ids) - _SHOWN_OF_A_CYCLE + 1:,} more)"]
    through_files = (
        f"`{job.id}` reads '{name}', which `{writer}` writes"
        for earlier, job in pairwise(jobs)
        for name, writer in job.writers.items()
        if writer == earlier.id and writer not in job.parents
    )
    message = f"the jobs form a cycle: {' -> '.join(ids)}"
    return SourceError(source, jobs[0].place, message, hint=next(through_files, ""))


def _find_writers(source: Source, ordered: list[Job], by_id: dict[str, Job]) -> None:
    """A file with one writer comes from that job, with an edge or without. A file that several
    jobs write, or that one changes, comes from the nearest ancestor that does so."""
    writers: defaultdict[str, list[Job]] = defaultdict(list)
    for job in ordered:
        for name in job.outputs:
            writers[name].append(job)
    position = {job.id: number for number, job in enumerate(ordered)}
    steps = 0
    for job in ordered:
        contested = set()
        for name in filter(writers.__contains__, job.inputs):
            first = writers[name][0]
            if len(writers[name]) == 1 and name not in first.inputs:
                job.writers[name] = first.id
            elif position[first.id] < position[job.id]:
                contested.add(name)
        generation, seen = set(job.parents), set(job.parents)
        while contested and generation:
            ancestors = [by_id[i] for i in sorted(generation, key=position.__getitem__)]
            for ancestor in reversed(ancestors):
                steps += 1 + len(ancestor.parents) + len(ancestor.outputs)
                for name in filter(contested.__contains__, ancestor.outputs):
                    job.writers[name] = ancestor.id
                    contested.remove(name)
            generation = {i for ancestor in ancestors for i in ancestor.parents} - seen
            seen |= generation
        if steps > MAX_SEARCH_STEPS:
            message = f"finding who writes each input takes more than {MAX_SEARCH_STEPS:,} steps"
            hint = "give the outputs of different jobs different names"
            raise SourceError(source, job.place, message, hint=hint)
