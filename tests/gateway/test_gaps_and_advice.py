import pytest

from grainwire.serve.http.readings import gaps
from grainwire.service.advice import for_device, for_gateway
from grainwire.store.readings.series import Bucket

HEALTHY = {
    **dict.fromkeys(("lost", "quarantined", "waiting", "restarts"), 0),
    "revoked": False,
    "online": True,
    "link": "usb",
    "seen_ms": 1,
    "clock": "synced",
    "health": {"backlog": 3, "free_heap": 90_000, "reset_cause": "power on"},
}


def gaps_in(*seconds):
    found = gaps([Bucket(s * 1000, s * 1000, 1, 0, 0, 0) for s in seconds], 1)
    return [(start // 1000, end // 1000) for start, end in found]


def test_a_pause_is_a_gap_only_beside_its_neighbours():
    assert gaps_in(*range(20), *range(60, 80)) == [(19, 60)]
    assert gaps_in(0, *range(60, 80), 200) == [(0, 60), (79, 200)]
    assert gaps_in(*range(20), 100, *range(200, 220)) == [(19, 100), (100, 200)]
    assert gaps_in(*range(20), *range(21, 40)) == []  # one reading is missing
    assert gaps_in(*range(20), *range(60, 1200, 60)) == []  # the rate has changed
    assert gaps_in(0, 3600) == gaps_in(5) == gaps_in(5, 5, 5) == []


@pytest.mark.parametrize(
    ("change", "topic", "words"),
    [
        ({"online": False}, "online", "its cable"),
        ({"online": False, "link": "mqtt://h:1"}, "online", "reach mqtt://h:1"),
        ({"online": False, "seen_ms": None}, "online", "never been heard"),
        ({"online": False, "health": {"reset_cause": "deep sleep"}}, "online", "asleep"),
        ({"health": {"backlog": 9000}}, "backlog", "9,000"),
        ({"lost": 1}, "gaps", "1 reading:"),
        ({"quarantined": 2}, "quarantine", "2 readings"),
        ({"restarts": 1}, "restarts", "once"),
        ({"restarts": 4, "health": {"reset_cause": "brownout"}}, "restarts", "supply"),
        ({"clock": "estimated"}, "clock", "time server"),
        ({"clock": "unknown"}, "clock", "bounds"),
        ({"waiting": 5}, "clock", "cannot date"),
        ({"health": {"faults": 1}}, "faults", "wiring"),
        ({"health": {"refused": 1}}, "refused", "poll"),
        ({"health": {"spool_errors": 1}}, "spool_errors", "flash"),
        ({"health": {"free_heap": 900}}, "heap", "ring"),
    ],
)
def test_each_trouble_has_its_advice(change, topic, words):
    (advice,) = for_device(HEALTHY | change, True)
    assert advice.topic == topic and words in advice.text + advice.action


def test_a_stopped_gateway_is_blamed_and_not_its_boards():
    assert list(for_device(HEALTHY | {"online": False}, False)) == []
    (advice,) = for_gateway({"gateway": {"running": False}, "rejected": {}})
    assert "grainwire run" in advice.action
