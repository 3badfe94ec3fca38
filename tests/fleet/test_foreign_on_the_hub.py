from grainwire import encode
from grainwire.ingest.foreign.messages import Message
from grainwire.ingest.foreign.source import Source
from grainwire.oms.grain import Grain
from grainwire.service.status import status


def test_a_foreign_device_and_its_readings_reach_the_hub(fleet, north):
    north.desk.enrol("plug", b"plugplug", link=Source("topic", ("p/#",)).link)
    for payload in (b"1", b"{", b"2"):
        north.desk.uptime += 1
        north.desk.reception.receive_foreign(b"plugplug", Message(payload, "p/n"))
    north.desk.committer.commit()
    north.seal()
    north.sync()
    assert fleet.values() == [1, 2] and fleet.faults() == []
    assert "topic p/#" in [device["link"] for device in status(fleet.hub)["devices"]]


def test_the_hub_finds_a_grain_by_its_event_and_verifies_older_rows(fleet, north, monkeypatch):
    fields = {"type": "event", "content": "door", "created_at": 1_768_471_200_000}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Grain, "time_ms", Grain.created_ms)
        north.store.put(encode(fields | {"timestamp_ms": 1_768_471_100_000}))
        north.sync()
    north.store.put(encode(fields | {"timestamp_ms": 1_700_000_000_000}))
    north.sync()
    assert fleet.store.query(until=1_700_000_000_001)["total"] == 1 and fleet.faults() == []
