"""Finding runs in the local store and in the one in HDFS."""

from collections.abc import Callable, Iterator

from hiway_py.api.runs import Run
from hiway_py.backends.local import client as local
from hiway_py.config import Settings
from hiway_py.config_files import load_settings
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.run_folder import RunFolder, run_ids
from hiway_py.storage.store import Store
lazy from hiway_py.backends.yarn.client import YarnHandle
lazy from hiway_py.backends.yarn.site import NoHadoopError, open_store


def find_run(
    name: str = "last",
    settings: Settings | None = None,
    on: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Run:
    """`name` is an id, a unique prefix or `last`. `on` limits the search to one backend."""
    searched = []
    matches: dict[str, Store] = {}
    for store, ids in open_stores(settings or load_settings(), on, warn):
        searched.append(store.root)
        matches |= {run: store for run in ids if name == "last" or run.startswith(name)}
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
    settings: Settings, on: str | None, warn: Callable[[str], None]
) -> Iterator[tuple[Store, list[str]]]:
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
                warn(f"runs on YARN are left out: {describe(error)}")
        else:
            yield store, ids


def open_run(store: Store, run: str) -> Run:
    if not store.is_remote:
        return Run(local.LocalHandle(RunFolder(store, run)))
    return Run(YarnHandle(RunFolder(store, run)))
