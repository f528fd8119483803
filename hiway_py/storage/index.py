"""Answers to "which runs are there?" and "which run has this hash?", quick for many runs.

A run that has ended has a digest beside its journal, and a catalog merges the digests. Both are
caches: whatever is missing, damaged or of another version is rebuilt from the journals.
"""

import os
import zlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import islice

import msgspec

from hiway_provenance import digest
from hiway_provenance.digest import HASH_BYTES, Brief, Digest, Digester, Experience
from hiway_provenance.estimates import Sample
from hiway_provenance.values import File
from hiway_py.errors import StorageError
from hiway_py.storage.run_folder import RunFolder, run_ids
from hiway_py.storage.store import Store

_MERGE_AFTER_RUNS = 16
_MOST_RUNS_SAMPLED = 20
_BUCKETS = 4096
_ENTRY_BYTES = 8  # Five bytes of a hash, and three for the number of a run in the catalog.
_LENGTH_BYTES = 8
_UNUSABLE = (OSError, ValueError, zlib.error)


def write_digest(folder: RunFolder, content: Digest) -> None:
    with suppress(OSError):  # The next reader rebuilds it, if the store is full or read-only.
        folder.store.files.write(f"{folder.location}/digest", [_pack(content)])


class Index:
    def __init__(self, store: Store, *, ignoring: str = "", ended_only: bool = False) -> None:
        """With `ended_only`, no journal is read: runs without a digest are left out."""
        self._store = store
        self._folder = f"{store.root}/index/v{digest.VERSION}"
        self._present = set(run_ids(store)) - {ignoring}
        self._catalog, self._head_bytes = "", 0
        self._cataloged = self._read_head()
        self.problems: list[str] = []
        self._others: list[Digest] = []
        for run in sorted(self._present - {brief.run for brief in self._cataloged}):
            if found := self._stored_digest(run) or (None if ended_only else self._rebuild(run)):
                self._others.append(found)
        self._others.sort(key=lambda each: each.brief.status == "running")
        self._all = [*self._cataloged, *(each.brief for each in self._others)]

    @cached_property
    def briefs(self) -> list[Brief]:
        """Oldest first."""
        return sorted((b for b in self._all if b.run in self._present), key=lambda b: b.run)

    def runs_with(self, sha256: str) -> list[Brief]:
        """The runs that probably have this task key or file hash, newest first."""
        start = bytes.fromhex(sha256[: 2 * HASH_BYTES])
        bucket, found = self._buckets[start[0] << 4 | start[1] >> 4], set()
        at = bucket.find(start[2:])
        while at >= 0:
            if not at % _ENTRY_BYTES:
                found.add(int.from_bytes(bucket[at + HASH_BYTES - 2 : at + _ENTRY_BYTES]))
            at = bucket.find(start[2:], at + 1)
        briefs = (self._all[number] for number in found)
        return sorted((b for b in briefs if b.run in self._present), key=lambda b: b.run)[::-1]

    def experience(self, types: Collection[str]) -> Experience:
        """From the latest runs that have had these types of task."""
        wanted = Counter(dict.fromkeys(types, digest.SAMPLES_PER_TYPE))
        samples: list[Sample] = []
        outgrown: dict[str, int] = {}
        inputs: dict[str, File] = {}
        in_hand = {each.brief.run: each for each in self._others}
        relevant = (brief for brief in reversed(self.briefs) if wanted.keys() & brief.types)
        for brief in islice(relevant, _MOST_RUNS_SAMPLED):
            if stored := in_hand.get(brief.run) or self._stored_digest(brief.run):
                older = [each for each in stored.samples if each.type in wanted]
                wanted -= Counter(each.type for each in older)
                samples, outgrown = older + samples, stored.outgrown | outgrown
                inputs = stored.inputs | inputs
        return Experience(samples, outgrown, inputs)

    def save(self) -> None:
        """Write a new catalog, if enough runs have ended since the last."""
        ended = [each for each in self._others if each.brief.status != "running"]
        if len(ended) < _MERGE_AFTER_RUNS:
            return
        briefs = self._all[: len(self._cataloged) + len(ended)]
        head, body = _pack(briefs), _pack(self._merged(ended))
        name = f"{len(briefs):09}-{os.urandom(4).hex()}.catalog"
        files = self._store.files
        with suppress(OSError):
            files.write(f"{self._folder}/{name}", [len(head).to_bytes(_LENGTH_BYTES), head, body])
            for other in files.list(self._folder):
                if other < name or f"{self._folder}/{other}" == self._catalog:
                    files.delete(f"{self._folder}/{other}")

    def discard(self) -> None:
        with suppress(PermissionError):  # A colleague's. Removed runs are passed over anyway.
            self._store.files.delete(self._folder)

    @cached_property
    def _buckets(self) -> list[bytearray]:
        return self._merged(self._others)

    def _merged(self, digests: list[Digest]) -> list[bytearray]:
        buckets = self._read_buckets()
        for number, each in enumerate(digests, len(self._cataloged)):
            _insert(buckets, each.hashes, number)
        return buckets

    def _read_head(self) -> list[Brief]:
        files = self._store.files
        names = [name for name in files.list(self._folder) if name.endswith(".catalog")]
        with suppress(*_UNUSABLE):
            self._catalog = f"{self._folder}/{max(names)}"
            self._head_bytes = int.from_bytes(files.read_bytes(self._catalog, 0, _LENGTH_BYTES))
            head = files.read_bytes(self._catalog, _LENGTH_BYTES, min(self._head_bytes, 2**32))
            return _unpack(head, list[Brief])
        return []

    def _read_buckets(self) -> list[bytearray]:
        with suppress(*_UNUSABLE):
            if self._cataloged:
                body = self._store.files.read_bytes(self._catalog, _LENGTH_BYTES + self._head_bytes)
                return _unpack(body, list[bytearray])
        buckets = [bytearray() for _ in range(_BUCKETS)]
        for number, brief in enumerate(self._cataloged):  # Replaced under us, or damaged.
            if found := self._stored_digest(brief.run) or self._rebuild(brief.run):
                _insert(buckets, found.hashes, number)
        return buckets

    def _stored_digest(self, run: str) -> Digest | None:
        with suppress(*_UNUSABLE):
            data = self._store.files.read_bytes(f"{RunFolder(self._store, run).location}/digest")
            found = _unpack(data, Digest)
            return found if found.version == digest.VERSION else None
        return None

    def _rebuild(self, run: str) -> Digest | None:
        folder, digester = RunFolder(self._store, run), Digester()
        try:
            with folder.folding():
                for record in folder.records():
                    digester.add(record)
        except StorageError as error:
            self.problems.append(error.message)
            return None
        rebuilt = digester.digest()
        if rebuilt.brief.status != "running":
            write_digest(folder, rebuilt)
        return rebuilt if rebuilt.brief.run else None


def _pack(content: object) -> bytes:
    # For zlib's checksum alone: a damaged number would otherwise be believed.
    return zlib.compress(msgspec.msgpack.encode(content), level=0)


def _unpack[T](data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zlib.decompress(data), type=kind)


def _insert(buckets: list[bytearray], hashes: bytes, run_number: int) -> None:
    suffix = run_number.to_bytes(_ENTRY_BYTES - HASH_BYTES + 2)
    for at in range(0, len(hashes), HASH_BYTES):
        buckets[hashes[at] << 4 | hashes[at + 1] >> 4] += hashes[at + 2 : at + HASH_BYTES] + suffix
