"""pgvector's index on the hub: who makes it, and that it changes no answer."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

from grainwire.store.memory.index import UP, Area, Query, Wanted
from grainwire.store.memory.scoring import unit
from grainwire.store.opening import open_hub
from grainwire.store.postgres.administration import add_server
from grainwire.store.postgres.connection import HubUrl
from grainwire.store.postgres.memory import shortlist
from support.commands import refuse, succeed
from support.fleet_views import reader_url
from support.robot import START, WordEmbedder, memory_at, texts

WORDS = [a + b for a in "bdfgk" for b in ("at", "ot", "ub", "im")]
INDEXES = "SELECT schemaname, indexname FROM pg_indexes WHERE indexdef LIKE '%hnsw%' ORDER BY 1, 2"
FILTERS = (
    Wanted(),
    Wanted(layer="l1"),
    Wanted(after=START + 100),
    Wanted(near=(Area("map", (20, 0, 0), 9, UP),)),
)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(shortlist, "WORTHWHILE", 50)
    monkeypatch.setattr(shortlist, "_SHORTLIST", 1)


def remember(station, count, embedder, seed=0):
    chance = np.random.default_rng(seed)
    with memory_at(station.data, None, embedder, flush_batch_size=1000) as memory:
        for n in range(count):
            text = " ".join(chance.choice(WORDS, chance.integers(1, 7)))
            memory.add(text, n, 0, 0, START + n, f"l{n % 2}")
    station.sync()


def compare(url, embedder, monkeypatch):
    """With the search that scores every entry. Returns how many the index had narrowed."""
    chance, narrowed = np.random.default_rng(5), 0
    with open_hub(url) as hub:
        index, spread = hub.memory_index(), []
        rows = index._spread.rows
        monkeypatch.setattr(index._spread, "rows", lambda q, n: spread.append(q) or rows(q, n))
        for turn in range(40):
            words = tuple(chance.choice(WORDS, turn % 5, replace=False).tolist())
            # Its meaning is elsewhere, so that the best by words are not on the shortlist.
            vector = unit(embedder.embed([" ".join(chance.choice(WORDS, 3))]).astype("f4"))[0]
            query = Query(words, vector, (0.4, 0, 0.9)[turn % 3], turn % 7 == 1)
            found = index.ranked(query, FILTERS[turn % 4], 5)
            narrowed += bool(spread[-1].only)
            with monkeypatch.context() as patch:
                patch.setattr(shortlist, "_MOST_LISTED", 0)
                assert found == index.ranked(query, FILTERS[turn % 4], 5), turn
    return narrowed


def test_the_index_changes_no_answer_among_shares_of_every_kind(
    fleet, north, south, spare_servers, monkeypatch
):
    embedder = WordEmbedder(32)
    small, other = fleet.gateway("small"), fleet.gateway("other")
    remember(north, 300, embedder)
    remember(south, 200, embedder, 1)
    remember(small, 30, embedder, 2)
    remember(other, 60, WordEmbedder(24), 3)
    add_server(fleet.hub.database, "east", HubUrl(spare_servers[0].new_database()))
    remember(fleet.gateway("far"), 60, embedder, 4)
    fleet.hub.index_vectors()
    assert fleet.sql(INDEXES) == [
        (station.member.schema, f"memories_by_meaning_{width}")
        for station, width in ((north, 32), (south, 32), (other, 24))
    ]
    assert compare(reader_url(fleet), embedder, monkeypatch) > 15
    walks = "SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE indexrelname LIKE '%meaning%'"
    with open_hub(fleet.url) as hub:
        hub.memory_index().ranked(Query((), np.eye(32, dtype="f4")[0], 0), Wanted(), 5)
        hub.database.run("SELECT pg_stat_force_next_flush()")
        assert hub.database.one(walks) >= 2


def test_a_share_follows_the_owner_s_wider_model_and_loses_what_is_deleted(fleet, north):
    remember(north, 60, WordEmbedder(32))
    with memory_at(north.data, None, WordEmbedder(32)) as memory:
        address = memory.add("a couch", 0, 0)
    north.sync()
    with memory_at(fleet.url, None, WordEmbedder(48)) as hub:
        assert texts(hub, "semantic_search", query="sofa")[0] == "a couch"
        assert (north.member.schema, "memories_by_meaning_48") in fleet.sql(INDEXES)
        vector = WordEmbedder(48).embed(["sofa"])[0]
        assert hub.store.semantic_search_by_vector(vector, 1)[0].text == "a couch"
        fleet.store.delete(address)
        assert hub.store.semantic_search_by_vector(vector, 1)[0].text != "a couch"


def test_a_sync_leaves_the_index_of_a_large_share_to_the_owner(fleet, north, south, caplog):
    remember(north, 120, WordEmbedder(32))
    assert not fleet.sql(INDEXES) and "`grainwire hub index`" in caplog.text
    remember(south, 60, WordEmbedder(32))
    assert "only the hub's owner" in refuse(north.url, "hub", "index")
    assert fleet.sql(INDEXES) == [(south.member.schema, "memories_by_meaning_32")]
    assert succeed(fleet.url, "hub", "index") == "indexed the vectors of north\n"
    assert succeed(fleet.url, "hub", "index") == "no index is due\n"
    sql = "SELECT split_part(indexdef, 'USING', 2) FROM pg_indexes WHERE indexdef LIKE '%hnsw%'"
    by_owner, by_gateway = fleet.sql(sql)
    assert by_owner == by_gateway


def test_a_sync_goes_on_during_the_owner_s_build_and_a_cut_one_is_begun_again(
    fleet, north, monkeypatch
):
    embedder = WordEmbedder(32)
    remember(north, 120, embedder)
    builder = "SELECT pid FROM pg_stat_progress_create_index WHERE phase LIKE 'waiting for old%'"
    with ThreadPoolExecutor() as pool, open_hub(north.url) as slow, slow.database.snapshot():
        slow.database.run("SELECT 1")  # a build cannot end while an older snapshot is open
        building = pool.submit(fleet.hub.index_vectors)
        while not (building.done() or fleet.sql(builder)):
            time.sleep(0.01)
        remember(north, 10, embedder, 1)
        assert "another `grainwire hub index`" in refuse(fleet.url, "hub", "index")
        assert fleet.sql("SELECT count(embedding) FROM grainwire.memories") == [(130,)]
        assert fleet.sql(f"SELECT pg_cancel_backend(pid) FROM ({builder}) b") == [(True,)]
    assert compare(fleet.url, embedder, monkeypatch) == 0
    fleet.hub.index_vectors()
    assert compare(fleet.url, embedder, monkeypatch) > 0


@pytest.mark.parametrize("wanted", FILTERS[:3], ids=["nothing", "a layer", "a time"])
def test_what_a_filter_leaves_is_counted_in_an_index_alone(fleet, north, monkeypatch, wanted):
    remember(north, 60, WordEmbedder(32))
    fleet.sql("VACUUM ANALYZE")
    database, plans = fleet.hub.database, []
    one = database.one

    def explained(sql, values=()):
        if "OFFSET" in sql:
            plans.append(database.all(f"EXPLAIN {sql}", values))
        return one(sql, values)

    database.run("SET enable_seqscan = off; SET enable_bitmapscan = off")
    monkeypatch.setattr(database, "one", explained)
    fleet.hub.memory_index().ranked(Query((), np.eye(32, dtype="f4")[0], 0), wanted, 5)
    assert "Index Only Scan" in str(plans)


def test_only_its_gateway_and_the_owner_can_index_a_share(fleet, north, south):
    south.sync()
    asked = f"SELECT grainwire.index_vectors({south.member.id}, 8)"
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="another gateway's share"):
        north.sql(asked)
    with (
        psycopg.connect(reader_url(fleet)) as reader,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        reader.execute(asked)
    assert not fleet.sql(INDEXES)


@pytest.mark.parametrize(
    ("trouble", "warned"),
    [
        ("UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'", False),
        ("DROP EXTENSION vector", False),
        ("REVOKE EXECUTE ON FUNCTION grainwire.index_vectors FROM PUBLIC", True),
    ],
    ids=["an older pgvector", "none", "a build that fails"],
)
def test_a_hub_that_cannot_index_goes_on_without(fleet, north, caplog, trouble, warned):
    fleet.sql(trouble)
    remember(north, 60, WordEmbedder(32))
    assert not fleet.sql(INDEXES) and ("were not indexed" in caplog.text) == warned
    with memory_at(reader_url(fleet), None, WordEmbedder(32)) as hub:
        assert "bat" in texts(hub, "semantic_search", query="bat")[0]
