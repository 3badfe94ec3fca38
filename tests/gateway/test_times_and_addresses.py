"""One grammar for times, and short addresses, at every door."""

import json
from datetime import date, datetime, timedelta, timezone

import pytest

from grainwire import GrainwireError, Robot, SpatioTemporalMemory, Store, times, to_pandas
from support.commands import refuse, succeed
from support.memories import addresses, fact
from support.served import client, serving

HOUR, DAY = 3_600_000, 86_400_000
MIDNIGHT = 1_768_435_200_000  # 2026-01-15
NOW = MIDNIGHT + 12 * HOUR
AGES = {"10m": HOUR // 6, "1h30m": 1.5 * HOUR, "-2h": 2 * HOUR, "2 hours ago": 2 * HOUR}
AGES |= {"yesterday": DAY, "last week": 7 * DAY, "1y": 365 * DAY, "3 da": 3 * DAY, "now": 0}
MOMENTS = dict.fromkeys(("20260115", "2026-01-15", "today", "1768435200", str(MIDNIGHT)), MIDNIGHT)
MOMENTS |= dict.fromkeys(
    ("2026-01-15T10:00:00Z", "2026-01-15 11:00+0100", "20260115T100000Z", "202601151000", "10:00"),
    MIDNIGHT + 10 * HOUR,
)
MOMENTS |= {"1768435200.123": MIDNIGHT + 123, "2026-01-15T00:00:00.1239Z": MIDNIGHT + 123, "0": 0}


@pytest.mark.parametrize(
    ("text", "expected"), [*MOMENTS.items(), *((text, NOW - age) for text, age in AGES.items())]
)
def test_a_time_means_the_same_to_the_store_and_to_the_tools(text, expected, monkeypatch):
    monkeypatch.setattr(times, "now_ms", lambda: NOW)
    assert times.parse_time(text) == expected
    assert times.parse_seconds(text, NOW / 1000) == pytest.approx(expected / 1000, abs=0.001)


@pytest.mark.parametrize("text", ["", "soon", "10ms", "-5", "nan", "2026-13-45", "1h" * 50, "2026"])
def test_what_is_no_time_is_named(text):
    with pytest.raises(GrainwireError, match="is not a time: write"):
        times.parse_time(text)


def test_a_simulations_small_clock_is_still_a_memorys_time():
    assert times.parse_seconds("1000.5", now=2000) == 1000.5


@pytest.mark.parametrize("since", ["yesterday", "1h30m", "1y", "20260115"])
def test_every_door_takes_it(site, since):
    old, recent = MIDNIGHT - 400 * DAY, times.now_ms() - HOUR
    with SpatioTemporalMemory(site.data) as memory, Store(site.data) as store:
        store.put(fact(created_at=old))
        memory.add("an old crate", 0, 0, timestamp=old / 1000)
        wanted = memory.add("a new crate", 0, 0, timestamp="1h ago")
        assert [node.id for node in memory.store.temporal_query((since, None))] == [wanted]
        answer = memory.dispatch_tool_call("temporal_query", {"time_after": since})
        assert "new crate" in answer and "old crate" not in answer
        assert addresses(store.query(since=since)) == [wanted]
        assert store.get(wanted)["created_at"] == pytest.approx(recent, abs=60_000)
    assert list(to_pandas(site.data, since=since)["content_address"].unique()) == [wanted]
    line = succeed(site.data, "query", "--since", since, "--format", "jsonl")
    assert json.loads(line)["content_address"] == wanted
    with client(serving(site)[1]) as api:
        assert addresses(api.get("/api/v1/grains", params={"since": since}).json()) == [wanted]


def test_pythons_own_types_are_times(store):
    wanted = store.put(fact(created_at=NOW))
    for since in (date(2026, 1, 15), datetime(2026, 1, 15, tzinfo=timezone.utc), NOW):
        assert addresses(store.query(since=since, until=timedelta(0))) == [wanted]
    assert store.query(since=date(2026, 1, 16))["total"] == 0


def test_episodes_are_listed_between_times_of_any_form(site):
    with SpatioTemporalMemory(site.data) as memory:
        episode = memory.start_episode("patrol")
        memory.end_episode()
        listed = memory.store.list_episodes
        assert [one.id for one in listed(time_range=("10m", date(2100, 1, 1)))] == [episode]
        assert listed(time_range=(None, "yesterday")) == []


def test_a_span_that_could_be_taken_for_another_is_refused(site):
    assert "min or mo" in refuse(site.data, "retention", "set", "--max-age", "6m")
    assert "180d" in succeed(site.data, "retention", "set", "--max-age", "6mo")
    with Robot(site.data) as robot:
        with pytest.raises(GrainwireError, match="a length of time"):
            robot.goal("dock", deadline="10m")
        assert robot.goal("dock", deadline="2100-01-01").fields["deadline"] == 4_102_444_800_000


def test_a_short_address_works_wherever_an_address_does(site, store):
    old, doomed = store.put_batch([fact(), fact(object="doomed")])
    new = store.supersede(old[:8], fact(object="newer"))
    assert store.get(old[:8]) == store.get(old) and store.state(old[:9])["superseded_by"] == new
    assert store.history(f"sha256:{new[:10]}") == [old, new]
    store.contradict(doomed[:8])
    store.delete(doomed[:63])
    assert not store.exists(doomed) and store.get(doomed[:8]) is None
    assert json.loads(succeed(site.data, "get", f"#{new[:10]}"))["object"] == "newer"
    assert doomed[:8] in refuse(site.data, "get", doomed[:8])
    with client(serving(site)[1]) as api:
        assert api.get(f"/api/v1/grains/{new[:8]}").json()["content_address"] == new
        assert new in api.get(f"/api/v1/grains/{new[:8]}/raw").headers["content-disposition"]
        assert api.get(f"/api/v1/grains/{doomed[:8]}/inspection").status_code == 404
    with SpatioTemporalMemory(site.data) as memory:
        episode = memory.start_episode("patrol")
        seen = memory.add("a cup", 0, 0)
        assert memory.store.get_observation(seen[:10]).id == seen
        assert [one.id for one in memory.store.get_episode_observations(episode[:8])] == [seen]


def test_a_start_that_two_addresses_share_changes_nothing(store):
    first, second = (fact(object=text, created_at=NOW) for text in ("112740", "169127"))
    start = store.put_batch([first, second])[0][:8]
    with pytest.raises(GrainwireError, match="several addresses start with"):
        store.delete(start)
    assert store.query()["total"] == 2
