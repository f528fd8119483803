"""Reading small files from a pack in HDFS."""

import hashlib
import random
from unittest import mock

import pytest

from hiway_provenance.values import File
from hiway_py.backends.yarn.site import Site
from hiway_py.storage.intake import place_in_pack
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.store import Store
from project import eventually

pytestmark = [pytest.mark.yarn, pytest.mark.shared_cluster]


@pytest.fixture
def store(cluster, tmp_path):
    access = Site(cluster.environment()["HADOOP_CONF_DIR"]).hdfs_access()
    return Store(f"hdfs://{access.authority}/tmp/{tmp_path.name}", Mounts(access))


def append(store, pack, offset, pieces):
    files = [File("f", hashlib.sha256(piece).hexdigest(), len(piece)) for piece in pieces]
    contents = {file.hash: piece for file, piece in zip(files, pieces, strict=True)}
    store.files.append(store.pack(pack), offset, place_in_pack(files, contents, pack, offset))
    return files


def test_neighbours_are_read_together_but_not_remembered_for_long(store):
    files = append(store, "p", 0, [b"%d" % number for number in range(200)])
    with mock.patch.object(store.files, "read", wraps=store.files.read) as read:
        assert [b"".join(store.read(file)) for file in files] == [b"%d" % n for n in range(200)]
    assert read.call_count < 10
    store.files.delete(store.pack("p"))
    eventually(lambda: store.damage(files[-1:]) == {id(files[-1]): "gone"})


def test_any_files_of_growing_packs_come_out_whole_and_in_order(store):
    chance, sizes, contents, files = random.Random(1), {"a": 0, "b": 0}, {}, []
    for pack in "abab":
        pieces = [chance.randbytes(chance.choice([8, 900, 90_000, 2**18])) for _ in range(8)]
        added = append(store, pack, sizes[pack], pieces)
        sizes[pack] += sum(map(len, pieces))
        contents |= {file.hash: piece for file, piece in zip(added, pieces, strict=True)}
        files += added
        for _ in range(20):
            at = chance.randrange(len(files))
            wanted = [file for file in files[at : at + 3] if file.pack == files[at].pack]
            read = store.read_packed(chance.sample(wanted, len(wanted)))
            assert list(read) == [(file, contents[file.hash]) for file in wanted]
