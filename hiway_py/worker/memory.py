"""Watches the memory of a worker's tasks, so that one of them ends instead of all."""

import os
from collections.abc import Mapping
from contextlib import suppress

from hiway_py.worker.processes import descendants, resident_bytes

_NEAR = 0.95
_LAST_FREE_SHARE = 0.03


def tree_bytes(slot: int) -> int:
    return resident_bytes(descendants(root=slot))


def culprit(used: Mapping[int, int], shares: Mapping[int, int], limit: int | None) -> int | None:
    """The slot that is furthest over its share, if memory is short. Without a limit it is the
    machine's, which knows better than a sum that counts shared pages once for each process."""
    excess = {slot: size - shares[slot] for slot, size in used.items() if size > shares[slot]}
    if not excess:
        return None
    if limit is None:
        short = _available_share() < _LAST_FREE_SHARE
    else:
        short = sum(used.values()) + resident_bytes([os.getpid(), *used]) > _NEAR * limit
    return max(excess, key=excess.__getitem__) if short else None


def kernel_kills() -> int:
    """How many processes the kernel has killed for lack of memory, on the whole machine."""
    return _statistics("/proc/vmstat").get("oom_kill", 0)


def _available_share() -> float:
    sizes = _statistics("/proc/meminfo")
    return sizes.get("MemAvailable:", 1) / sizes.get("MemTotal:", 1)


def _statistics(path: str) -> dict[str, int]:
    with suppress(OSError), open(path) as lines:
        return {name: int(value) for name, value, *_ in map(str.split, lines)}
    return {}
