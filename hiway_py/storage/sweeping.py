"""Taking out of a store what no remaining run needs.

There is no lock, which a killed `clean` could leave behind. Things are first moved to a trash
folder, and only deleted if no run has appeared in the meantime; a run makes its folder before it
looks at any stored file.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import quote, unquote

from hiway_provenance import records
from hiway_provenance.values import File, files_in
from hiway_py.errors import HiwayError
from hiway_py.storage.index import Index
from hiway_py.storage.run_folder import RunFolder, run_ids
from hiway_py.storage.store import Store

_THINNED_MARK = "intermediates-removed"


class Sweep:
    """`removed` runs go entirely; `thinned` ones keep their journal, inputs and results."""

    def __init__(
        self,
        store: Store,
        known: Collection[str],
        live: Collection[str],
        removed: Collection[str],
        thinned: Collection[str],
    ) -> None:
        self.store, self.removed, self.thinned = store, removed, thinned
        self._known = set(known)
        self._trash = _trash_of(store)
        self._doomed: list[str] = []
        self._to_thin: dict[str, list[File]] = {}
        self.bytes = self.deferred_bytes = 0

        blobs: set[str] = set()
        packs: defaultdict[str, dict[str, File]] = defaultdict(dict)
        for run in self._known.difference(removed):
            for leaf in (leaf for file in self._needs(run) for leaf in file.leaves()):
                if leaf.pack:
                    packs[leaf.pack][leaf.hash] = leaf
                elif not leaf.in_place:
                    blobs.add(store.blob(leaf))
        self._choose_run_files(live)
        self._choose_packs(packs, live)
        for run in store.files.list(f"{store.root}/temporary"):
            folder = f"{store.root}/temporary/{run}"
            left = [] if run in live else list(self._files_below(folder))
            spare = [location for location in left if location not in blobs]
            for location in [folder] if spare == left and run not in live else spare:
                self._doom(location)
        for location in self._files_below(f"{store.root}/files"):
            if location in blobs or not self._is_ours(location):
                continue
            if live:  # A live run that makes the same content relies on the copy that is there.
                self.deferred_bytes += self._size(location)
            else:
                self._doom(location)

    def carry_out(self) -> None:
        files = self.store.files
        for pack, needed in self._to_thin.items():
            self.store.write_thinned(pack, needed)
        files.make_directory(self._trash)
        try:
            for location in self._doomed:
                name = quote(location.removeprefix(f"{self.store.root}/"), safe="").replace(
                    "%", "@"
                )
                files.rename(location, f"{self._trash}/{name}")
            if not self._known.issuperset(run_ids(self.store)):
                hint = "run `hiway clean` again"
                raise HiwayError("a run has started meanwhile, so nothing was removed", hint=hint)
        except BaseException:
            restore_trash(self.store)
            raise
        for run in self.thinned:
            files.write(f"{RunFolder(self.store, run).location}/{_THINNED_MARK}", [])
        # In one step, so that a kill cannot leave half a run to be restored.
        files.rename(self._trash, f"{self._trash}-deleted")
        files.delete(f"{self._trash}-deleted")
        if self.removed:
            Index(self.store, ended_only=True).discard()

    def _needs(self, run: str) -> Iterator[File]:
        folder = RunFolder(self.store, run)
        marked = self.store.files.status(f"{folder.location}/{_THINNED_MARK}")
        whole = run not in self.thinned and not marked
        for record in folder.records():
            match record:
                case records.InputFound():
                    yield record.file
                case records.QueryAnswered():
                    yield from (result.file for result in record.files)
                case records.AttemptEnded() if whole:
                    yield from files_in(record.report.outputs.values())
                case records.TaskReused() if whole:
                    yield from files_in(record.outputs.values())

    def _choose_run_files(self, live: Collection[str]) -> None:
        root, files = self.store.root, self.store.files
        for run in self.removed:
            self._doom(RunFolder(self.store, run).location)
        for location in self._files_below(f"{root}/tables"):
            if posixpath.basename(location).partition(".")[0] in self.removed:
                self._doom(location)
        for folder in ("staging", "scratch"):
            for name in files.list(f"{root}/{folder}"):
                if not name.startswith(tuple(live)):
                    self._doom(f"{root}/{folder}/{name}")
        if self._known.issubset(self.removed):
            for archive in self._files_below(f"{root}/environments"):
                self._doom(archive)

    def _choose_packs(self, needs: dict[str, dict[str, File]], live: Collection[str]) -> None:
        store = self.store
        for pack in {*store.files.list(store.pack("")), *store.files.list(store.thinned(""))}:
            ours = self._is_ours(store.pack(pack)) or self._is_ours(store.thinned(pack))
            if pack.startswith(tuple(live)) or not ours:
                continue
            needed = list(needs.get(pack, {}).values())
            copies = [store.pack(pack), *self._files_below(store.thinned(pack))]
            kept_bytes = store.thinned_size(needed) if needed else 0
            if kept_bytes < sum(map(self._size, copies)) and not (needed and live):
                self.bytes -= kept_bytes
                if needed:
                    self._to_thin[pack] = needed
                for copy in copies:
                    self._doom(copy)

    def _doom(self, location: str) -> None:
        if self._is_ours(location):
            self._doomed.append(location)
            self.bytes += sum(map(self._size, self._files_below(location)))

    def _is_ours(self, location: str) -> bool:
        status = self.store.files.status(location)
        return status is not None and status.owner == self.store.user

    def _size(self, location: str) -> int:
        status = self.store.files.status(location)
        return status.size if status else 0

    def _files_below(self, location: str) -> Iterator[str]:
        status = self.store.files.status(location)
        if status and status.kind == "directory" and not posixpath.islink(location):
            for name in self.store.files.list(location):
                yield from self._files_below(f"{location}/{name}")
        elif status:
            yield location


def _trash_of(store: Store) -> str:
    return f"{store.root}/trash{store.user and '-'}{store.user}"


def restore_trash(store: Store) -> None:
    """Undo a `clean` that was cut short."""
    trash = _trash_of(store)
    for name in store.files.list(trash):
        location = f"{store.root}/{unquote(name.replace('@', '%'))}"
        if store.files.status(location) is None:
            store.files.rename(f"{trash}/{name}", location)
    store.files.delete(trash)
    store.files.delete(f"{trash}-deleted")
