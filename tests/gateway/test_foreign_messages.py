"""What other makers' devices send, and the readings that the gateway makes of it."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grainwire import Store, encode
from grainwire.ingest import reception
from grainwire.ingest.clock import Moment
from grainwire.ingest.foreign.discovery import Announcements
from grainwire.ingest.foreign.lines import Heading
from grainwire.ingest.foreign.messages import Message, values_in
from grainwire.ingest.foreign.source import Source
from grainwire.ingest.replay import replay
from grainwire.links.topics import disjoint, overlap
from grainwire.oms.errors import GrainError
from grainwire.oms.grain import Grain
from grainwire.provision.enrol import with_options
from grainwire.service.refusals import cause_of
from support.commands import refuse, succeed
from support.desk import OFFSET, Desk

NOW = OFFSET + 1000  # 2026-01-15 10:00:00 UTC
PLUG = b"plugplug"
TASMOTA = (
    '{"Time":"2026-01-15T11:00:00","DS18B20":{"Id":"011927991234","Temperature":70.7},"ENERGY":'
    '{"TotalStartTime":"2025-12-10T17:32:10","Total":15.340,"Power":[40,2]},"TempUnit":"F"}'
)


def read(payload, topic="", way="topic", **options):
    options = {"topic": [topic]} | options if way == "topic" else options
    source = with_options(Source(way), options)
    return values_in(Message(payload.encode(), topic), source, NOW)


def shown(values):
    return {s.name: " ".join(filter(None, (text, s.unit, s.kind))) for s, text, _ in values}


@pytest.mark.parametrize(
    ("pattern", "topic", "payload", "expected"),
    [
        (
            "+/plug/#",
            "tele/plug/SENSOR",
            TASMOTA,
            {"DS18B20.Temperature": "70.7 °F", "ENERGY.Total": "15.340 kWh counter"}
            | {"ENERGY.Power.0": "40 W", "ENERGY.Power.1": "2 W"},
        ),
        ("+/plug/#", "stat/plug/POWER", "ON", {"POWER": "1 state"}),
        ("+/plug/#", "tele/plug/LWT", "Online", {}),
        ("+/plug/#", "cmnd/plug/POWER", "OFF", {}),
        ("tele/+/SENSOR", "tele/a/SENSOR", '{"ENERGY":{"Power":4}}', {"a.ENERGY.Power": "4 W"}),
        ("hall/#", "hall/sensor/air/state", "21.50", {"air": "21.50"}),
        ("hall/sensor/air/state", "hall/sensor/air/state", "-3", {"air": "-3"}),
        ("hall/#", "hall/sensor/air/state", "nan", {}),
        ("hall/#", "hall/binary_sensor/door/state", "OFF", {"door": "0 state"}),
        ("hall/#", "hall/debug", "[D][sensor:093]: 21.5", {}),
        ("hall/#", "hall/status", "online", {}),
        (
            "zigbee2mqtt/door",
            "zigbee2mqtt/door",
            '{"battery":97,"contact":false,"voltage":3005,"action":"","last_seen":1,"x":null}',
            {"battery": "97 %", "contact": "0 state", "voltage": "3005"},
        ),
        ("shellies/s/#", "shellies/s/relay/0", "off", {"relay.0": "0 state"}),
        ("shellies/s/#", "shellies/s/relay/0/energy", "60", {"relay.0.energy": "60 Wmin counter"}),
        (
            "pm/#",
            "pm/status/switch:0",
            '{"id":0,"output":true,"aenergy":{"total":6.5,"by_minute":[1,2],"minute_ts":1}}',
            {"switch:0.output": "1 state", "switch:0.aenergy.total": "6.5 Wh counter"},
        ),
        (
            "pm/#",
            "pm/events/rpc",
            '{"src":"pm","method":"NotifyStatus","params":{"ts":1.5,"switch:0":{"apower":8.9}}}',
            {"switch:0.apower": "8.9 W"},
        ),
        ("a/t", "a/t", '\ufeff{"value": "21.5", "unit": "K"}\r\n', {"t": "21.5 K"}),
        ("a/t", "a/t", "21.5 °C", {"t": "21.5 °C"}),
        ("a/t", "a/t", "T=1 H=2", {"T": "1", "H": "2"}),
    ],
)
def test_messages_as_their_makers_publish_them(pattern, topic, payload, expected):
    source = Source("topic", (pattern,))
    assert shown(values_in(Message(payload.encode(), topic), source, NOW)) == expected


def test_two_topics_with_the_same_keys_stay_two_sensors():
    source = Source("topic", ("home/hall", "home/attic"))
    assert shown(values_in(Message(b'{"t":1}', "home/attic"), source, NOW)) == {"attic.t": "1"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("T=21.5 H=60", {"T": "21.5", "H": "60"}),
        ("T=1 V=3.3,A=2", {"T": "1", "V": "3.3", "A": "2"}),
        ("Label 1:10\tLabel 2:-5e-1", {"Label 1": "10", "Label 2": "-5e-1"}),
        ("Humidity: 45.00%  Temp = 21.5 *C", {"Humidity": "45.00 %", "Temp": "21.5 °C"}),
        ("T=1 Soil moisture=40 pump=ON", {"T": "1", "Soil moisture": "40", "pump": "1 state"}),
        ("512", {"value": "512"}),
        ("1,2 3", {"value1": "1", "value2": "2", "value3": "3"}),
        ("acc: 1,2,3", {"acc": "1", "acc.2": "2", "acc.3": "3"}),
        ("T=nan H=60", {"H": "60"}),
        ('{"air": {"t": 1}}', {"air.t": "1"}),
    ],
)
def test_printed_lines(line, expected):
    assert shown(read(line, way="lines")) == expected


def test_labels_are_taken_only_before_the_first_values():
    heading = Heading()
    lines = ["Starting", "temp,hum", "1,2", "Sensor error", "temp,hum"]
    assert [heading.takes(line) for line in lines] == [False, True, False, False, True]
    assert shown(read("1,2", "\t".join(heading.labels), "lines")) == {"temp": "1", "hum": "2"}


@pytest.mark.parametrize(
    ("payload", "options", "reason"),
    [
        ('{"t": 21.5', {}, "not valid JSON"),
        ("[" * 5000, {}, "nested too deeply"),
        ("21,5", {}, "no number"),
        ("T=21,5 H=60", {}, "decimal sign"),
        ("Connecting to: 192.0.2.1", {}, "nor pairs"),
        ("T=1 T=2", {}, "two values of 'T'"),
        ('[{"t": 1}, {"t": 2}]', {}, "two values of 't'"),
        ('{"t": 1e999}', {}, "no number"),
        ('{"t\\u0000": 1}', {}, "printable"),
        ('{"t": 1}', {"field": ["T"]}, "no chosen field, only 't'"),
        ('{"t": 1, "at": "noon"}', {"time": "at"}, "not in ISO 8601"),
        (TASMOTA, {"time": "Time"}, r"names no zone, and is \+1 hours"),
        (" " * 70_000, {}, "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_has_a_true_reason_and_advice(payload, options, reason):
    with pytest.raises(GrainError, match=reason) as caught:
        read(payload, "a/b", **options)
    wanted = "time" if "time" in options else "fields" if reason.startswith("no ") else "unreadable"
    assert cause_of(caught.value, foreign=True) == wanted


def test_options_choose_name_and_date_the_fields():
    options = {"field": ["ENERGY.Total=energy", "Temperature"], "unit": ["energy=Wh"]}
    values = read(TASMOTA, "tele/p/SENSOR", time="Time", timezone="Europe/Berlin", **options)
    assert shown(values) == {"energy": "15.340 Wh counter", "DS18B20.Temperature": "70.7 °F"}
    assert {value.time_ms for value in values} == {NOW}


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=8) | st.just("{{ value_json.a }}"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                "value unit sensor time readings method dev ids cns cmps p stat_t val_tpl ~".split()  # noqa: SIM905
            ),
            inner,
            max_size=4,
        )
    ),
    max_leaves=10,
)


@given(ANY_JSON)
def test_any_json_is_read_or_refused(document):
    payload = json.dumps(document)
    for way in ("topic", "lines", "http"):
        try:
            assert all(float(value.text) < 1e200 for value in read(payload, "a", way))
        except GrainError as error:
            assert error.reason
    heard = Announcements()
    for platform in ("device", "sensor", "switch"):
        heard.take(f"ha/{platform}/x/config", payload.encode())
    assert all(isinstance(device.id, str) for device in heard.devices("ha"))


FILTERS = st.builds(
    lambda levels, end: "/".join(levels + end),
    st.lists(st.sampled_from("ab+"), min_size=1, max_size=3),
    st.sampled_from([[], ["#"]]),
)


@given(st.lists(FILTERS, max_size=4), st.lists(st.sampled_from("abc"), min_size=1, max_size=4))
def test_a_topic_that_is_wanted_fits_exactly_one_subscription(filters, levels):
    from paho.mqtt.client import topic_matches_sub as fits

    topic = "/".join(levels)
    assert all(overlap(one, topic) == fits(one, topic) for one in filters)
    count = sum(fits(one, topic) for one in disjoint(filters))
    assert count == 1 if any(fits(one, topic) for one in filters) else count <= 1


@pytest.mark.parametrize(
    ("platform", "config", "payload", "expected"),
    [
        ("sensor", {"stat_cla": "total_increasing", "unit_of_meas": "L"}, "7", "7 L counter"),
        ("sensor", {"val_tpl": "{{value_json['A-1'].b[1]}}"}, '{"A-1":{"b":[1,2]}}', "2"),
        (
            "sensor",
            {"val_tpl": "{{ (value_json.v | float(0) / 1000) | round(2) }}"},
            '{"v":3005}',
            "3.005",
        ),
        ("sensor", {"val_tpl": "{{ value_json.get('v', 0) | is_defined }}"}, '{"v":3}', "3"),
        ("sensor", {"val_tpl": "{{ value_json.v if value_json.v is defined }}"}, '{"v":3}', "3"),
        (
            "binary_sensor",
            {"val_tpl": "{{ value_json.c }}", "pl_on": False, "pl_off": True},
            '{"c":false}',
            "1 state",
        ),
        (
            "binary_sensor",
            {"val_tpl": "{{ 'OFF' if value_json.c else 'ON' }}"},
            '{"c":true}',
            "0 state",
        ),
        (
            "binary_sensor",
            {"val_tpl": "{{ 'ON' if value_json.c else 'OFF' }}"},
            '{"c":2}',
            "1 state",
        ),
        ("switch", {"pl_on": "go", "stat_on": "running", "stat_off": "idle"}, "running", "1 state"),
        ("light", {"schema": "json"}, '{"state":"OFF"}', "0 state"),
        ("sensor", {"val_tpl": "{{ value_json.v + 1 }}"}, "", None),
        ("sensor", {"val_tpl": "{{ value_json.v.split(' ')[0] }}"}, "", None),
        ("sensor", {"stat_t": "grainwire-ha/x/y/state"}, "", None),
    ],
)
def test_announced_sensors(platform, config, payload, expected):
    heard = Announcements()
    usual = {"~": "node", "stat_t": "~/x", "name": "Node Flow", "dev": {"ids": "1", "name": "Node"}}
    heard.take(f"ha/{platform}/node/x/config", json.dumps(usual | config).encode())
    (device,) = heard.devices("ha")
    if expected is None:
        assert not device.entities and device.left_out[0].startswith("Flow: ")
        return
    source = Source("topic", ("node/x",), entities=tuple(device.entities))
    assert shown(values_in(Message(payload.encode(), "node/x"), source, NOW)) == {"Flow": expected}


@pytest.fixture
def desk(site):
    made = Desk(site.data)
    made.enrol("plug", PLUG, link=Source("topic", ("p/#",)).link)
    with closing(made.folder):
        yield made
        assert list(made.folder.faults(lambda _count: None)) == []


def send(desk, *payloads, retained=False):
    for payload in payloads:
        desk.uptime += 1
        desk.reception.receive_foreign(PLUG, Message(str(payload).encode(), "p/n", retained))
    desk.committer.commit()


def test_a_retained_message_counts_once_and_says_that_its_time_is_not_known(desk):
    send(desk, 1, 1, retained=True)
    send(desk, 2, 2)
    desk.restart()
    send(desk, 1, 2, 3, retained=True)
    assert desk.values() == [1, 2, 2, 3]
    assert [grain["structural_tags"] for grain in desk.stored()[:2]] == [
        ["made:gateway", "time:retained"],
        ["made:gateway", "time:arrival"],
    ]


def test_a_replay_reads_by_the_new_options_and_keeps_the_time(site, desk):
    succeed(site.data, "device", "options", "plug", "--time", "Time")
    send(desk, TASMOTA, "{")
    assert replay(desk.folder) == (0, 2)
    said = succeed(site.data, "device", "options", "plug", "--timezone", "Europe/Berlin")
    assert said == "--topic 'p/#' --time Time --timezone Europe/Berlin\n"
    assert replay(desk.folder) == (4, 1)
    send(desk, TASMOTA)
    found = [(g["created_at"], g["structural_tags"][1]) for g in desk.stored()]
    assert found == [(NOW, "time:device")] * 4


def test_a_device_with_no_time_yet_is_timed_by_arrival(site, desk):
    succeed(site.data, "device", "options", "plug", "--time", "at")
    send(desk, '{"at": "1970-01-01T00:00:12", "t": 1}', '{"at": 12, "t": 2}')
    found = [(g["created_at"], g["structural_tags"][1]) for g in desk.stored()]
    assert found == [(NOW + 1, "time:arrival"), (NOW + 2, "time:arrival")]


def test_readings_wait_for_their_time_while_the_clock_is_in_doubt(desk, monkeypatch):
    with monkeypatch.context() as jumped:
        jumped.setattr(desk.reception, "_read_host", lambda: Moment(0, 1_001_001, False))
        send(desk, 5)
        assert desk.values() == [] and desk.folder.segments.waiting_counts() == {PLUG: 1}
    for _ in range(2):
        desk.uptime += 6000
        desk.committer.commit()
    assert [(grain["object"], grain["created_at"]) for grain in desk.stored()] == [("5", NOW + 1)]


def test_a_renamed_device_keeps_its_topics_and_its_kinds(desk):
    desk.folder.devices.rename("plug", "heater")
    send(desk, '{"ENERGY": {"Total": 1.5, "Yesterday": 3}, "POWER": "ON"}')
    kinds = {one.observer_id: one.kind for one in desk.folder.series.sensors("heater")}
    assert kinds == {"n.ENERGY.Total": "counter", "n.ENERGY.Yesterday": "level", "n.POWER": "state"}


def test_the_limits_of_sensors_and_rate(desk, monkeypatch):
    send(desk, json.dumps({f"k{n}": n for n in range(200)}))
    desk.restart()
    send(desk, '{"one more": 1}')
    assert "at most 200 sensors" in desk.quarantined()[0].reason
    monkeypatch.setattr(reception, "FOREIGN_READINGS_A_MINUTE", 3)
    send(desk, *['{"k0": 7}'] * 5)
    desk.uptime += 60_000
    send(desk, '{"k0": 8}')
    assert desk.values(observer_id="n.k0") == [0, 7, 7, 8]
    assert desk.rejections() == {"message beyond its device's rate": 3}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--topic a/#/b", "not a topic filter"),
        ("--topic grainwire/x/grain", "the gateway itself"),
        ("--topic a --http", "give either"),
        ("--topic a --wifi x", "does not go with --topic"),
        ("--plain --unit W", "does not go with --plain"),
        ("--http --baud 9600", "with --lines"),
        ("--http --field a=x --field b=x", "not to several"),
        ("--http --timezone Mars", "not a time zone"),
    ],
)
def test_mistaken_options_are_refused(site, arguments, reason):
    assert reason in refuse(site.data, "device", "add", "x", *arguments.split())


def observation(**times):
    return {"type": "observation", "observer_id": "n", "observer_type": "t", "object": "1", **times}


def test_a_plain_device_is_dated_by_the_event_and_told_of_json(desk):
    desk.enrol("meter", b"metermet", link=None)
    for grain in (encode(observation(created_at=NOW, timestamp_ms=NOW - 60_123)), b'{"t": 1}'):
        desk.reception.receive_plain("meter", grain)
    desk.committer.commit()
    assert [grain["timestamp_ms"] for grain in desk.stored()] == [NOW - 60_123]
    ((entry, held),) = desk.folder.quarantine.entries()
    desk.folder.quarantine.remove(entry)
    desk.folder.quarantine.add([held._replace(reason="unsupported format version: 123")])
    assert replay(desk.folder) == (0, 1)
    assert desk.quarantined() == [held] and held.reason == "this is JSON, and not a grain"


def test_whole_grains_are_found_by_the_event_and_older_rows_verify(site, monkeypatch):
    with Store(site.data) as store:
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr(Grain, "time_ms", Grain.created_ms)
            store.put(encode(observation(created_at=NOW + 9, timestamp_ms=NOW + 8)))
        late = store.put(encode(observation(created_at=NOW + 5, timestamp_ms=NOW - 5)))
        prompt = store.put(encode(observation(created_at=NOW)))
        found = [one["content_address"] for one in store.query(until=NOW + 1)["results"]]
        assert found == [late, prompt] and store.query(since=NOW)["total"] == 2
    succeed(site.data, "verify")
