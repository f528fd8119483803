"""Finding runs in the local store and in the one in HDFS."""

import errno
from collections.abc import Callable, Iterator

from hiway_py.api.runs import Run
from hiway_py.backends.local import client as local
from hiway_py.config import Settings
from hiway_py.config_files import load_settings
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.mounts import RUN_PATIENCE_S, Mounts
from hiway_py.storage.paths import HDFS
from hiway_py.storage.run_folder import RunFolder, run_ids
from hiway_py.storage.store import Store
lazy from hiway_py.backends.yarn.client import YarnHandle
lazy from hiway_py.backends.yarn.site import NoHadoopError, find_site, open_store


def find_run(
    name: str = "last",
    settings: Settings | None = None,
    on: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
    *,
    patient: bool = False,
) -> Run:
    """`name` is an id, a unique prefix or `last`. `on` limits the search to one backend.

    With `patient`, an HDFS that is needed and does not answer is waited for, as a run would.
    """
    settings = settings or load_settings()
    try:
        return _find_run(name, settings, on, warn)
    except OSError as error:
        if not (patient and error.errno == errno.EAGAIN):
            raise
        warn(f"Waiting for HDFS: {describe(error)}")
    Mounts(find_site().hdfs_access(settings.yarn), RUN_PATIENCE_S).hdfs.status(f"{HDFS}/")
    return _find_run(name, settings, on, warn)


def _find_run(name: str, settings: Settings, on: str | None, warn: Callable[[str], None]) -> Run:
    searched = []
    matches: dict[str, Store] = {}
    for store, ids in open_stores(settings, on, warn, needs_hdfs=lambda: not matches):
        searched.append(store.root)
        matches.update((run, store) for run in ids if name == "last" or run.startswith(name))
        if name in matches:
            break
    if not matches:
        what = "no run" if name == "last" else f"no run `{name}`"
        raise HiwayError(f"there is {what} in {' or '.join(searched)}")
    if len(matches) > 1 and name != "last":
        some = ", ".join(sorted(matches)[-3:])
        raise HiwayError(f"`{name}` is the start of {len(matches)} runs, such as {some}")
    return open_run(matches[max(matches)], max(matches))


def open_stores(
    settings: Settings,
    on: str | None,
    warn: Callable[[str], None],
    needs_hdfs: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[Store, list[str]]]:
    """`needs_hdfs` is asked after the local store has been seen, if the other is out of reach."""
    if on != "yarn":
        yield (store := local.open_store(settings)), run_ids(store)
    if on != "local":
        try:
            store = open_store(settings)
            ids = run_ids(store)
        except (HiwayError, OSError) as error:
            if on == "yarn":
                raise
            if not isinstance(error, NoHadoopError):
                if needs_hdfs():
                    raise
                warn(f"runs on YARN are left out: {describe(error)}")
        else:
            yield store, ids


def open_run(store: Store, run: str) -> Run:
    if not store.is_remote:
        return Run(local.LocalHandle(RunFolder(store, run)))
    return Run(YarnHandle(RunFolder(store, run)))
