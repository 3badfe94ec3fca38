"""Each refusal's cause, which picks its advice, and its sensor."""

import msgpack
import pytest

from grainwire import encode
from grainwire.ingest.verification import LOST_SHAPE
from grainwire.service.refusals import review
from support.desk import Desk

FIELDS = {"type": "observation", "observer_id": "probe", "observer_type": "t", "object": "1"}
FIELDS |= {"created_at": 1_768_471_200_000}


def grain(**more):
    return encode(FIELDS | more)


@pytest.fixture
def desk(site):
    made = Desk(site.data)
    made.enrol("meter", b"metermet", link=None)
    yield made
    made.folder.close()


def refuse(desk, *messages):
    for message in messages:
        desk.reception.receive_plain("meter", message)
    desk.committer.commit()


def rewrite(desk, **changes):
    ((entry, held),) = desk.folder.quarantine.entries()
    desk.folder.quarantine.remove(entry)
    desk.folder.quarantine.add([held._replace(**changes)])


CASES = {
    "this is JSON": (b'{"t": 1}', None, "--topic FILTER"),
    "only observations": (grain(type="event", content="x"), None, "send observations"),
    "source_type": (grain(source_type="user_explicit"), "probe", "Leave `source_type` out"),
    "too large": (grain(object="x" * 700), "probe", "Shorten its texts"),
    "may not set": (grain(author_did="did:key:x"), "probe", "Take that field out"),
    "gw: context": (grain(context={"gw:clock": "x"}), "probe", "Rename the channel"),
    "reserved": (grain(namespace="agent:x"), "probe", "another namespace"),
    "NFC": (grain(object="abc").replace(b"abc", "e\u0301".encode()), "probe", "composed form"),
    "version: 2": (b"\2" + grain()[1:], "probe", "upgrade the gateway"),
    "cut short": (grain(subject="may only")[:-3], "probe", "not a valid grain"),
}


def test_each_refusal_has_its_own_remedy_and_names_its_sensor(desk):
    refuse(desk, *(message for message, _, _ in CASES.values()))
    reasons = review(desk.folder, "meter", 100)["reasons"]
    for words, (_, sensor, remedy) in CASES.items():
        (found,) = (one for one in reasons if words in one["reason"])
        assert remedy in found["action"] and sensor in (None, found["sensor"]), words


def test_one_cause_is_counted_once_for_each_sensor(desk):
    refuse(desk, *(grain(object="x" * size) for size in (600, 601, 9000)))
    refuse(desk, grain(object="x" * 600, observer_id="other"))
    found = review(desk.folder, None, 2)
    assert (found["total"], len(found["entries"])) == (4, 2)
    assert {one["cause"] for one in found["reasons"]} == {"too large"}
    assert found["reasons"][0]["sensor"] == "probe" and found["reasons"][0]["count"] >= 2
    assert review(desk.folder, "nobody", 2)["total"] == 0


def test_what_an_earlier_release_refused_gets_todays_advice(desk):
    refuse(desk, b'{"t": 1}')
    rewrite(desk, reason="unsupported format version: 123")
    (found,) = review(desk.folder, None, 1)["reasons"]
    assert (found["reason"], found["cause"]) == ("this is JSON, and not a grain", "not a grain")
    rewrite(desk, grain=grain())
    assert review(desk.folder, None, 1)["reasons"][0]["cause"] == "mended"
    rewrite(desk, grain=msgpack.packb([FIELDS["created_at"], 1]), reason=LOST_SHAPE)
    assert review(desk.folder, None, 1)["reasons"][0]["cause"] == "lost shape"
