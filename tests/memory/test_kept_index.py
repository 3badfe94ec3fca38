"""The search's index in files beside the database. It changes no answer, and outlives nothing."""

import shutil
import sqlite3
import zlib
from contextlib import closing

import msgpack
import pytest

from grainwire import Store, encode
from grainwire.store.memory.index import Supplied
from grainwire.store.memory.scoring import planes, unit
from grainwire.store.sqlite import backup
from grainwire.store.sqlite.folder import DataFolder
from grainwire.store.sqlite.memory import blocks, kept, ranking, shortlist
from grainwire.store.sqlite.repair import repair
from support import needs
from support.robot import START, WordEmbedder, memory_at, results

BLOCK, SIZE = 50, 170
THINGS = ("couch", "lamp", "door", "ladder", "crate", "drum", "mop")
QUESTIONS = (
    {"query": "sofa 14"},
    {"query": "a lamp", "layer": "odd"},
    {"query": "door", "near_x": 60, "near_y": 0, "spatial_radius": 20},
    {"query": "mop 69", "time_before": START + 100},
    {"query": "something else"},
    {"query": "drum"},
)


class Site:
    def __init__(self, path):
        self.data, self.files = path / "data", path / "data" / "grainwire.db-search"
        self.embedder = WordEmbedder(64)

    def open(self):
        return memory_at(self.data, None, self.embedder, flush_batch_size=1000)

    def add(self, numbers, memory=None):
        if memory is None:
            with self.open() as memory:
                return self.add(numbers, memory)
        return [
            memory.add(f"{THINGS[n % 7]} {n}", n, 0, 0, START + n, ("even", "odd")[n % 2])
            for n in numbers
        ]

    def answers(self):
        with self.open() as memory:
            found = [results(memory, "semantic_search", **asked) for asked in QUESTIONS]
        return [[one["text"] for one in each] for each in found]

    def plain_answers(self):
        """With no whole block, so from the database alone."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kept, "BLOCK_GRAINS", 10**6)
            return self.answers()

    def written(self):
        return {path.name: path.stat().st_mtime_ns for path in self.files.glob("*")}

    def keeps(self, text):
        coarse = planes(unit(self.embedder.embed([text]).astype("f4")))[1].tobytes()
        return any(coarse in path.read_bytes() for path in self.files.glob("*"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "BLOCK_GRAINS", BLOCK)
    monkeypatch.setattr(blocks, "_FEWEST", 5)
    monkeypatch.setattr(shortlist, "_SAMPLE", 100)
    monkeypatch.setattr(ranking, "WORTHWHILE", 0)
    monkeypatch.setattr(ranking, "_SHORTLIST", 1)
    site = Site(tmp_path)
    site.addresses = site.add(range(SIZE))
    site.answers()
    assert {"0.entries", "2.vectors"} <= set(site.written())
    return site


def nearest(memory, vector):
    return memory.store.semantic_search_by_vector(vector, 1)[0].text


def test_a_later_process_answers_the_same_from_the_files_and_writes_nothing(site):
    site.answers()  # each search adds one block to the shortlist
    site.answers()
    written, plain = site.written(), site.plain_answers()
    with closing(sqlite3.connect(site.data / "grainwire.db")) as database, database:
        database.execute("UPDATE memories SET x = 1e6 WHERE id < ?", (BLOCK * 32 * 3,))
    assert site.answers() == plain != site.plain_answers()
    assert site.written() == written


def test_the_first_search_of_a_later_process_has_the_whole_shortlist(site):
    needs.library("faiss")
    vectors = site.embedder.embed([f"{THINGS[n % 7]} {n}" for n in range(SIZE)])
    with site.open() as memory:
        for vector in vectors[:5]:
            nearest(memory, vector)
    written = site.written()
    with site.open() as memory:
        assert nearest(memory, vectors[7]) == "couch 7"
        assert memory._view.index._ranking._shortlist._covered.sum() == 3 * BLOCK - 1
        assert [int(nearest(memory, one).split()[1]) for one in vectors] == list(range(SIZE))
    assert site.written() == written and "2.codes" in written


def test_without_faiss_the_entries_and_vectors_are_kept(site, monkeypatch):
    monkeypatch.setattr(shortlist, "_is_installed", lambda: False)
    shutil.rmtree(site.files)
    assert site.answers() == site.plain_answers()
    assert {name.partition(".")[2] for name in site.written()} == {"entries", "vectors"}


def test_a_running_process_keeps_each_block_once_and_another_uses_it(site):
    with site.open() as memory:
        memory.semantic_search("lamp")
        before = site.written()
        site.add(range(SIZE, SIZE + BLOCK), memory)
        assert "lamp 190" in memory.semantic_search("lamp 190")
        after = site.written()
        assert {"3.entries", "3.vectors"} <= after.keys() - before.keys()
        assert site.answers() == site.plain_answers()
    assert before.items() <= after.items() <= site.written().items()


def newer(data):
    body = msgpack.packb([2, "a layout to come"])
    return zlib.crc32(body).to_bytes(4, "big") + body


@pytest.mark.parametrize(
    "harm",
    [lambda d: b"", lambda d: d[:-9], lambda d: bytes(len(d)), lambda d: d[:-1] + b"?", newer],
    ids=["empty", "cut", "zeros", "a byte", "a newer version"],
)
def test_a_file_that_cannot_be_read_is_made_again(site, harm):
    sound = {path: path.read_bytes() for path in site.files.glob("1.[ev]*")}
    for path, data in sound.items():
        path.write_bytes(harm(data))
    assert site.answers() == site.plain_answers()
    assert {path: path.read_bytes() for path in sound} == sound


def test_a_search_goes_on_where_nothing_can_be_kept(site):
    shutil.rmtree(site.files)
    site.files.write_text("in the way")
    assert site.answers() == site.plain_answers()


def test_another_model_s_vectors_are_not_used(site):
    site.embedder = WordEmbedder(64, seed=1)
    assert site.answers() == site.plain_answers()
    assert site.keeps("couch 7")


def test_a_vector_that_an_import_replaces_is_not_used(site):
    vector = site.embedder.embed(["a zebra"])[0]
    with DataFolder(site.data) as folder, folder.database.transaction():
        index = folder.memory_index()
        index.vectors.supply(index.model(), site.addresses[7], Supplied(0, None, vector))
    with site.open() as memory:
        assert nearest(memory, vector) == "couch 7"


@pytest.mark.parametrize("way", ["restore", "repair", "another store"])
def test_files_from_another_history_are_not_used(site, tmp_path, way):
    old = shutil.copytree(site.files, tmp_path / "old")
    if way == "another store":
        shutil.rmtree(site.data)
        site.add(range(500, 500 + SIZE))
    else:
        with DataFolder(site.data) as folder:
            backup.back_up(folder, tmp_path / "copy")
        if way == "repair":
            repair(site.data, [])
        else:
            backup.restore(site.data, tmp_path / "copy", str)
        assert not site.written()
    shutil.copytree(old, site.files, dirs_exist_ok=True)
    written = site.written()
    assert site.answers() == site.plain_answers()
    assert site.written()["0.entries"] != written["0.entries"]


def test_removed_entries_are_never_given_and_only_a_worn_block_is_written_again(site):
    written = site.written()
    with DataFolder(site.data) as folder, folder.writing.transaction():
        for address in [*site.addresses[:40], site.addresses[69]]:
            folder.writing.expire(folder.writing.row(address))
    for _ in range(2):
        found = {int(text.split()[1]) for each in site.answers() for text in each}
        assert found and not found & {*range(40), 69}
    assert not site.keeps("couch 14") and site.keeps("couch 42")
    assert site.written()["1.vectors"] == written["1.vectors"]


def test_a_deletion_takes_its_block_s_files_and_no_other(site):
    assert site.keeps("couch 14")
    with Store(site.data) as store:
        store.delete(site.addresses[14])
    assert not site.keeps("couch 14") and site.keeps("couch 70")
    assert site.answers() == site.plain_answers()
    assert not site.keeps("couch 14") and site.keeps("couch 7")


def test_an_erased_person_does_not_come_back_from_a_process_that_had_read_of_them(site):
    fields = {"type": "observation", "observer_id": "camera", "observer_type": "camera"}
    with Store(site.data) as store, site.open() as memory:
        store.put(encode(fields | {"subject": "ann", "object": "Ann sleeps", "created_at": 1}))
        site.add(range(SIZE, SIZE + BLOCK), memory)
        assert "Ann sleeps" in memory.semantic_search("Ann") and site.keeps("Ann sleeps")
        store.erase("ann", everywhere=True)
        assert not site.written()
        for _ in range(6):
            assert "Ann sleeps" not in memory.semantic_search("Ann")
    assert site.answers() == site.plain_answers()
    assert not site.keeps("Ann sleeps") and site.keeps("couch 175")


def test_a_search_that_a_deletion_overtakes_keeps_nothing(site):
    with (
        DataFolder(site.data) as folder,
        DataFolder(site.data, busy_s=0) as other,
        folder.database.snapshot(),
    ):
        index = folder.memory_index()
        assert index.model()
        with other.writing.transaction():
            other.writing.delete(site.addresses[14], None)
        assert len(index._ranking._blocks.vectors(0).ids) == BLOCK - 1
    assert not site.keeps("couch 14")
