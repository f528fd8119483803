"""Which nodes to ask for, where workers exist only on request."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hiway_schedulers.adaptive.backlog import Backlog
from hiway_schedulers.adaptive.fleet import Fleet
from hiway_schedulers.contract import Demand
from hiway_schedulers.views import Node, Run

_CLEARLY_SLOWER = 1.5  # Enough to be worth a new container.
_TELLING_S = 0.05  # Shorter tasks show the noise of a node more than its speed.
_MOST_NODES = 3  # Enough to compare, and to find room; more would only make containers small.


def requests(run: Run, backlog: Backlog, fleet: Fleet, cluster_cores: int) -> Iterator[Demand]:
    first = backlog.queue.first()
    matters = first is not None and backlog.entries[first].work > _TELLING_S
    slow = _slow_nodes(run) if matters else set()
    ours = {node: sum(each.cores for each in workers) for node, workers in fleet.by_node.items()}
    better = [n for n in run.nodes if n.name not in slow and n.cores > ours.get(n.name, 0)]
    # With all of the cluster to be had and no node to avoid, there is nothing to choose.
    choices = better[:_MOST_NODES] if slow or run.slots < cluster_cores else []
    at_home = Counter[tuple[object, ...]]()
    for home, queue in backlog.by_home.items():
        for demand in queue.demand(home) if home not in slow else ():
            at_home[demand.example.shape] += demand.tasks
            yield demand
    for demand in backlog.queue.demand():
        rest = demand._replace(tasks=demand.tasks - at_home[demand.example.shape])
        yield from _spread(rest, choices, run.free_slots)
    # Any free worker satisfies a preference, so it takes a requirement to leave a slow node.
    slow_cores = sum(cores for node, cores in ours.items() if node in slow)
    if slow_cores and first:
        tasks = min(len(backlog.queue), max(slow_cores // first.cores, 1))
        yield from (Demand(tasks, first, n.name, pinned=True) for n in choices if n.holds(first))


def _slow_nodes(run: Run) -> set[str]:
    forecast = run.forecast
    speeds = {n.name: forecast.speed(n.name) for n in run.nodes if forecast.estimates.knows(n.name)}
    top_speed = max(speeds.values(), default=0.0)
    return {node for node, speed in speeds.items() if speed * _CLEARLY_SLOWER < top_speed}


def _spread(demand: Demand, nodes: Sequence[Node], free_slots: int) -> Iterator[Demand]:
    """Even shares of the tasks that could start, since the first to ask would get every slot."""
    nodes = [node for node in nodes if node.holds(demand.example)]
    startable = min(demand.tasks, free_slots // demand.example.cores) if nodes else 0
    for index, node in enumerate(nodes[:startable]):
        yield demand._replace(tasks=len(range(index, startable, len(nodes))), node=node.name)
    if startable < demand.tasks:
        yield demand._replace(tasks=demand.tasks - startable)
