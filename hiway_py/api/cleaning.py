"""Choosing what `clean` takes."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hiway_py import languages
from hiway_py.api.asking import up_to_date
from hiway_py.api.stores import find_run, open_stores
from hiway_py.config import Settings
from hiway_py.config_files import load_settings
from hiway_py.storage.index import Index
from hiway_py.storage.run_folder import RunFolder, run_ids
from hiway_py.storage.store import Store
from hiway_py.storage.sweeping import Sweep, restore_trash


class Cleaning(NamedTuple):
    sweep: Sweep  # Nothing happens until its `carry_out` is called.
    spared: dict[str, str]  # Runs that were chosen but stay, and why.


def plan_cleaning(
    names: Sequence[str] = (),
    *,
    older_than_s: float | None = None,
    keep: int | None = None,
    intermediates: bool = False,
    settings: Settings | None = None,
    on: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Cleaning]:
    """One plan for each store. A run is chosen if it meets every condition that is given."""
    settings = settings or load_settings()
    on = on if names else on or settings.on  # The store in HDFS also holds other folders' runs.
    named = {find_run(name, settings, on, warn).id for name in names}
    plans = []
    for store, _ in open_stores(settings, on, warn):
        restore_trash(store)
        known = run_ids(store)
        briefs = {brief.run: brief for brief in up_to_date(store, Index(store))}
        chosen = [run for run in known if run in (named or briefs)]
        if keep is not None:
            chosen = [run for run in chosen if run not in list(briefs)[::-1][:keep]]
        if older_than_s is not None:
            limit = time.time() - older_than_s
            chosen = [run for run in chosen if run in briefs and briefs[run].updated < limit]
        # A folder without a journal belongs to a run that is starting, unless the user names it.
        live = {run: run not in named for run in known if run not in briefs}
        live |= {run: brief.status == "running" for run, brief in briefs.items()}
        running = [run for run in known if live[run]]
        spared = {run: "it is running" for run in chosen if live[run]}
        for run in chosen if store.user else ():
            if run in briefs and briefs[run].user != store.user:
                spared[run] = f"it belongs to {briefs[run].user}"
        for run in running:
            types = _reusable_types(store, run) if run in briefs else None
            for other in chosen:
                if types is None or (other in briefs and types.intersection(briefs[other].types)):
                    spared.setdefault(other, f"run {run} could still reuse its results")
        chosen = [run for run in chosen if run not in spared]
        removed, thinned = ([], chosen) if intermediates else (chosen, [])
        if known and (not named or named.intersection(known)):
            plans.append(Cleaning(Sweep(store, known, running, set(removed), set(thinned)), spared))
    return plans


def _reusable_types(store: Store, run: str) -> set[str]:
    started = RunFolder(store, run).started()
    functions = languages.restore(started.workflow).functions() if started.resume else ()
    return {function.name for function in functions}
