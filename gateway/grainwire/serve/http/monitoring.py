"""`/healthz`, the alerts' history, and `/metrics` in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from starlette.responses import Response

from grainlet import __version__

from ...service.control import live_state
from ...service.status import damage_of, status
from ...store.devices import FILE_LINK
from ...store.opening import own_folder
from ...store.readings.current import current
from ...store.readings.kinds import COUNTER, STATE
from ...store.storage import Storage
from ..outlet.alert_history import AlertHistory
from ..outlet.messages import is_on
from .operation import API, DEVICE, Call, Json, Operation, Refusal, count

Samples = Iterable[tuple[dict[str, str], Any]]
_EXPOSITION = "text/plain; version=0.0.4"
# A device's field, the metric's name after `grainwire_device_`, and its help.
_OF_DEVICES = (
    ("online", "online", "1 if it was heard in the last 45 seconds"),
    ("seen_s", "last_seen_timestamp_seconds", "When it was last heard"),
    ("uptime_s", "uptime_seconds", "Since it started"),
    ("stored", "readings", "Its readings in the store; retention lowers this"),
    ("received", "readings_received_total", "Its readings ever stored"),
    ("waiting", "readings_waiting", "Stored readings that wait for their time"),
    ("quarantined", "readings_quarantined", "Readings refused as invalid"),
    ("lost", "readings_lost_total", "Readings in counted gaps"),
    ("restarts", "restarts_total", "Boots after its first"),
    ("backlog", "backlog_readings", "Readings that it has yet to deliver"),
    ("faults", "sensor_faults_total", "Values that were None, NaN or too long, in this boot"),
    ("refused", "readings_refused_total", "Readings that it had no room for, in this boot"),
    ("reconnects", "reconnects_total", "In this boot"),
    ("spool_errors", "spool_errors_total", "In this boot"),
    ("free_heap", "free_heap_bytes", "On the board"),
)
_OF_SENSORS = {
    "value": "Its latest value. A state such as on or open is 1, and off or closed is 0",
    "count_total": "The latest value of a sensor that is a counter",
    "state": "1 for the text that a state last had",
    "timestamp_seconds": "The time of its latest reading",
}
_SENSOR_LABELS = ("device", "sensor", "channel", "unit", "type", "place")
_MAX_STATE = 64  # characters


def _health(beside_gateway: bool, call: Call) -> Json:
    call.storage.devices.all()  # a store that cannot be read raises, which gives 503
    live = live_state(call.storage.path) if call.storage.path else None
    if beside_gateway and not live:
        raise Refusal(503, "the gateway does not answer")
    if live and (trouble := live["trouble"] or live.get("key_trouble")):
        raise Refusal(503, trouble)
    if damage := damage_of(call.storage, live):
        raise Refusal(503, f"the store is damaged: {damage['fault']}")
    return {"status": "ok", "gateway": bool(live)}


def _alert_history(call: Call) -> Json:
    folder = own_folder(call.storage, "each gateway keeps its own alerts: ask there")
    wanted = call.given["device"]
    reports = [one for one in AlertHistory(folder).reports() if wanted in (None, one["device"])]
    return {"total": len(reports), "reports": reports[: call.given["limit"]]}


def _metrics(call: Call) -> Response:
    found = status(call.storage)
    text = "".join((*_families(found), *_sensor_families(call.storage, found["devices"])))
    return Response(text, 200, {"cache-control": "no-store"}, _EXPOSITION)


def _families(found: Json) -> Iterator[str]:
    gateway, store = found["gateway"], found.get("store", {})
    backup_s = (backup := store.get("last_backup")) and backup["time_ms"] / 1000
    yield _family("build_info", "The version", [({"version": __version__}, 1)])
    for name, meaning, value in (
        ("gateway_up", "1 if a gateway runs on this store", gateway["running"]),
        ("gateway_trouble", "1 while it cannot commit", bool(gateway.get("trouble"))),
        ("gateway_clock_in_doubt", "1 while it doubts its clock", bool(gateway.get("clock_doubt"))),
        ("store_damaged", "1 if a check has found damage", bool(store.get("damage"))),
        ("store_room_bytes", "What the store can still grow by", store.get("room_bytes")),
        ("last_backup_timestamp_seconds", "When the last good one was made", backup_s),
        ("readings", "Boards' readings in the store", found["stored"]),
        ("readings_quarantined", "Readings refused as invalid", found["quarantined"]),
        ("readings_lost_total", "Readings in counted gaps", found["lost"]),
    ):
        yield _family(name, meaning, [({}, value)])
    dropped = [({"reason": reason}, times) for reason, times in found["rejected"].items()]
    yield _family("messages_dropped_total", "Messages that were not authentic", dropped)
    devices = [(_labels(one), _figures(one)) for one in found["devices"] if not one["revoked"]]
    for field, name, meaning in _OF_DEVICES:
        yield _family(f"device_{name}", meaning, ((on, of.get(field)) for on, of in devices))
    clocks = [(on | {"clock": of["clock"]}, 1) for on, of in devices if of["clock"]]
    yield _family("device_clock_info", "How the time of its latest reading is known", clocks)


def _sensor_families(storage: Storage, devices: list[Json]) -> Iterator[str]:
    """A sample has no time of its own, since Prometheus drops one that is an hour old."""
    live = (one for one in devices if not one["revoked"] and one["link"] != FILE_LINK)
    places = {None: ""} | {one["name"]: one["place"] or "" for one in live}
    sensors = [sensor for sensor in storage.series.sensors() if sensor.device in places]
    samples: dict[str, list[tuple[dict[str, str], Any]]] = defaultdict(list)
    for reading in current(storage.series, sensors).values():
        sensor, values = reading.sensor, reading.values
        for channel, text in reading.texts.items():
            names = (sensor.device or "", sensor.observer_id, channel, sensor.unit)
            more = (sensor.observer_type, places.get(sensor.device, ""))
            labels = dict(zip(_SENSOR_LABELS, names + more, strict=True))
            samples["timestamp_seconds"].append((labels, reading.time_ms / 1000))
            family = "count_total" if sensor.kind == COUNTER else "value"
            samples[family].append((labels, values.get(channel, is_on(text))))
            if channel not in values and (sensor.kind == STATE or not sensor.unit):
                samples["state"].append((labels | {"state": text[:_MAX_STATE]}, 1))
    for name, meaning in _OF_SENSORS.items():
        yield _family(f"sensor_{name}", meaning, samples[name])


def _labels(device: Json) -> dict[str, str]:
    """Two gateways of a fleet may each have a device of one name."""
    return {"device": device["name"], "id": device["id"]}


def _figures(device: Json) -> Json:
    seconds = {f"{n}_s": (ms := device[f"{n}_ms"]) and ms / 1000 for n in ("seen", "uptime")}
    received = device["stored"] + device["removed"]
    return {**device, **device["health"], **seconds, "received": received}


def _family(name: str, meaning: str, samples: Samples) -> str:
    name = f"grainwire_{name}"
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP {name} {meaning}.", f"# TYPE {name} {kind}"]
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
            lines.append(f"{name}{f'{{{pairs}}}' if pairs else ''} {value + 0}")
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def operations(beside_gateway: bool) -> tuple[Operation, ...]:
    summary = "200 while the store is sound and the gateway can hear and commit, else 503"
    health = partial(_health, beside_gateway)
    return (
        Operation("getHealth", "/healthz", summary, health, "Health", quick=True),
        Operation("getMetrics", "/metrics", "For Prometheus", _metrics, "text/plain", quick=True),
        Operation(
            "listAlertReports",
            f"{API}/alerts",
            "What the alerts have reported, newest first. The status says which are firing",
            _alert_history,
            "AlertReports",
            (DEVICE, count("limit", "At most so many", 100, 2000)),
        ),
    )
