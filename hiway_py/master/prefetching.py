"""Fetches the inputs of the next task while the ones before it run."""

from collections.abc import Sequence

from hiway_py.master.events import Command, Send
from hiway_py.protocol import Prefetch
from hiway_py.worker.cache import COPY_BYTES
from hiway_schedulers import Demand, Run, Task


class Prefetcher:
    """Only where the task's node is certain, so that no byte is fetched in vain: when a plan names
    it, or the run has its slots on one node."""

    def __init__(self, run: Run, commands: list[Command]) -> None:
        self._run = run
        self._commands = commands
        self._ahead: dict[str, Task] = {}  # One task for each node.

    def look_ahead(self, demands: Sequence[Demand]) -> None:
        run = self._run
        large = [each for each in demands if (each.example.input_bytes or 0) > COPY_BYTES]
        workers = {worker.node: worker for worker in run.workers.values()} if large else {}
        no_other_can_come = len(run.nodes) == 1 or not run.free_slots
        only_node = next(iter(workers)) if len(workers) == 1 and no_other_can_come else None
        for _, task, wanted_node, pinned in large:
            node = wanted_node if pinned else only_node
            if node in workers and (node not in self._ahead or self._ahead[node].state != "ready"):
                self._ahead[node] = task
                self._commands.append(Send(workers[node].id, Prefetch([*task.large_inputs])))
