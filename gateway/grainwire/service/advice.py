"""What a figure in the status means for the operator, and what to do about it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from grainlet import __version__

from ..ingest.foreign.source import is_foreign
from ..oms.errors import brief
from ..store.keys import PUT_BACK
from ..times import DAY_MS, HOUR_MS, format_time, now_ms

_BACKLOG = 500  # a fast board has this many in flight as a matter of course
_LOW_HEAP = 8192
_LOW_DISK, _LOW_SHARE = 500_000_000, 5  # bytes; or on a small disk, that fraction of it
_RECENT_MS = 86_400_000
_RESETS = {
    "brownout": "Its supply sagged: try a shorter cable or a stronger supply.",
    "watchdog": "Its program hung: look for a sensor call that can block.",
}
_CLOCKS = {
    "estimated": (
        "Its latest times are estimates.",
        "Give the gateway a time server, and check that the link answers within 1.5 s.",
    ),
    "unknown": (
        "Its latest readings are from a boot that never reached a gateway, so their times are"
        " only bounds.",
        "Let the board reach the gateway once after each start, before it loses power.",
    ),
}
# The board's own counters, since it last started.
_COUNTERS = {
    "faults": (
        "value",
        "Its sensors gave {} that could not be recorded: None, NaN, infinite or too long.",
        'Check the sensor\'s wiring and power. `node.status()["error"]` names the latest fault.',
    ),
    "refused": (
        "reading",
        "It had no room for {}, so `record` returned False.",
        "Call `node.poll()` more often, record less often, or raise `ring` in grainlet.json.",
    ),
    "spool_errors": (
        "write",
        "Its spool failed at {}, so an outage may lose readings.",
        "Free some of the board's flash, or lower `spool_kb` in grainlet.json.",
    ),
}


class Advice(NamedTuple):
    level: str  # note, warning or problem
    topic: str
    text: str
    action: str


def for_gateway(status: dict[str, Any]) -> Iterator[Advice]:
    gateway = status["gateway"]
    if gateway.get("is_hung"):
        text = "The gateway is there, but does not answer. Boards keep their readings meanwhile."
        yield Advice("problem", "gateway", text, "If this lasts, stop it and start it again.")
    elif not (gateway["running"] or gateway.get("is_hub")):
        text = "No gateway is running on this store. Boards keep their readings meanwhile."
        yield Advice("warning", "gateway", text, "Start it with `grainwire run`.")
    if trouble := gateway.get("trouble"):
        text = f"The gateway cannot commit: {trouble}. Boards keep their readings meanwhile."
        yield Advice("problem", "store", text, "`grainwire doctor` checks the disk and the keys.")
    if doubt := gateway.get("clock_doubt"):
        text = f"The gateway doubts its clock: {doubt}. New readings may wait for their time."
        action = "Set the clock or reach a time server. `--trust-clock` turns the doubt off."
        yield Advice("warning", "clock", text, action)
    yield from for_store(status)
    yield from for_fleet(status)
    if status["rejected"]:
        reasons = ", ".join(f"{count:,} × {reason}" for reason, count in status["rejected"].items())
        action = "If a board of yours is silent, give it a new key with `grainwire device rotate`."
        yield Advice("note", "dropped", f"Messages were dropped unread: {reasons}.", action)


def for_store(status: dict[str, Any]) -> Iterator[Advice]:
    gateway, store = status["gateway"], status.get("store", {})
    if damage := store.get("damage"):
        text = f"The store is damaged: {damage['fault']}."
        action = "Stop the gateway and run `grainwire repair`. Then think of a new card."
        yield Advice("problem", "damage", text, action)
    room = store.get("room_bytes")
    if room is not None and room < min(_LOW_DISK, store["disk_bytes"] // _LOW_SHARE):
        text = f"The disk is nearly full: the store has room for {room / 1e6:,.1f} MB more."
        action = "Remove other files, or readings with `grainwire prune` or `retention set`."
        yield Advice("warning", "disk", text, action)
    if trouble := gateway.get("key_trouble"):
        yield Advice("problem", "keys", f"A board may go unheard, since {trouble}.", "")
    for name in gateway.get("keyless", ()):
        action = "Put its file back, or use `grainwire device rotate` or `revoke`."
        yield Advice("warning", "keys", f"{name} has no key, so it cannot be heard.", action)
    for name, why in gateway.get("unheard", {}).items():
        yield Advice("problem", "unheard", f"{name} cannot be heard, since {why}.", "")
    if locked := store.get("locked_grains"):
        text = f"{_counted(locked, 'personal grain')} cannot be read, for want of a key."
        yield Advice("warning", "keys", text, f"{PUT_BACK.capitalize()}.")
    if trouble := gateway.get("backup_trouble"):
        yield Advice(
            "problem", "backup", f"The last backup failed: {trouble}.", "It is tried again."
        )
    if (held_ms := store.get("held_back_ms", 0)) >= HOUR_MS:
        text = f"The clock has jumped, or the host was off, for {held_ms / DAY_MS:,.1f} days."
        text += " Retention does not count those as age yet."
        action = "If the clock is right, `grainwire retention apply --trust-clock` accepts it."
        yield Advice("note", "retention", text, action)


def for_fleet(status: dict[str, Any]) -> Iterator[Advice]:
    action = "End the wrong one with `Store.contradict`, or supersede both with one grain."
    for conflict in status.get("conflicts", ()):
        rivals = " and by ".join(
            f"{one['address']} on {', '.join(one['gateways'])}" for one in conflict["successors"]
        )
        text = f"A conflict: {conflict['content_address']} is superseded by {rivals}."
        yield Advice("problem", "conflict", text, action)
    if refused := status.get("hub", {}).get("refused"):
        text = f"This gateway refused {_counted(refused, 'grain')} from the hub."
        yield Advice("warning", "hub", text, "`grainwire hub status` gives each reason.")


def for_device(device: dict[str, Any], gateway_running: bool) -> Iterator[Advice]:
    if device["revoked"] or device["link"] == "file":
        return
    if is_foreign(device["link"]):
        yield from _foreign(device)
        return
    if gateway_running and device["online"] is False and not device.get("awaited"):
        yield _silence(device)
    if twin_ms := device.get("twin_ms"):
        text = f"Two boards have its key, and took turns as late as {format_time(twin_ms)}."
        action = "Give the second one a name of its own with `grainwire flash`."
        yield Advice("problem", "twin", text, action)
    yield from _delivery(device)
    yield from _health(device)
    if (crash := device.get("last_crash")) and now_ms() - crash["time_ms"] < _RECENT_MS:
        text = f"Its program crashed at {format_time(crash['time_ms'])}: {brief(crash['error'])}."
        action = f"`grainwire device log {device['name']}` has the traceback."
        yield Advice("warning", "crash", text, action)
    if device["clock"] in _CLOCKS:
        yield Advice("warning", "clock", *_CLOCKS[device["clock"]])
    if _numbers(version := device["health"].get("version", __version__)) < _numbers(__version__):
        text = f"It runs grainlet {version}, and this gateway has {__version__}."
        action = f"`grainwire device update {device['name']}` sends it, or asks for a cable."
        yield Advice("note", "version", text, action)


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def _counted(count: int, noun: str = "reading") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _foreign(device: dict[str, Any]) -> Iterator[Advice]:
    """It sends no heartbeat, so silence says nothing, and its times are estimates by nature."""
    if device["seen_ms"] is None and "gateway" not in device:
        action = f"`grainwire device options {device['name']}` shows where the gateway listens."
        yield Advice("warning", "online", "It is added, but no reading has come from it.", action)
    yield from _delivery(device, "message")


def _silence(device: dict[str, Any]) -> Advice:
    on_mqtt = device["link"].startswith("mqtt")
    link = f"that it can reach {device['link']}" if on_mqtt else "its cable"
    action = f"Check its power, {link}, and that it calls `node.poll()`."
    if device["seen_ms"] is None:
        action += " It needs its grainlet.json: `grainwire flash` puts everything on it."
        return Advice("warning", "online", "It is enrolled, but has never been heard.", action)
    if device["health"].get("reset_cause") == "deep sleep":
        text = "It is silent, and last woke from deep sleep."
        return Advice("note", "online", text, f"Nothing, if it is asleep. Else: {action}")
    text = "It is silent. If it has power, it keeps its readings until its spool is full."
    return Advice("problem", "online", text, action)


def _delivery(device: dict[str, Any], sent: str = "reading") -> Iterator[Advice]:
    if (backlog := device["health"].get("backlog", 0)) >= _BACKLOG:
        action = (
            "Nothing, if the number falls. If it grows, record less often or speed up the link."
        )
        yield Advice("warning", "backlog", f"{backlog:,} readings wait on the board.", action)
    if device["lost"]:
        text = f"It lost {_counted(device['lost'])}: its spool overflowed in an outage, or the"
        text += " store was damaged or restored from an older backup."
        action = "To outlast longer outages, raise `spool_kb` in grainlet.json."
        yield Advice("warning", "gaps", text, action)
    if device["quarantined"]:
        text = f"The gateway refused {_counted(device['quarantined'], sent)} as invalid."
        action = "The quarantine gives each reason: `grainwire quarantine list`."
        yield Advice("warning", "quarantine", text, action)
    if device["waiting"]:
        text = f"The gateway has stored {_counted(device['waiting'])} that it cannot date yet."
        action = "Nothing: they appear once the gateway trusts its clock."
        yield Advice("note", "clock", text, action)


def _health(device: dict[str, Any]) -> Iterator[Advice]:
    health = device["health"]
    for name, (noun, text, action) in _COUNTERS.items():
        if health.get(name):
            text = text.format(_counted(health[name], noun))
            if name == "faults" and (named := device.get("sensor_faults")):
                text = f"Its sensors had {_counted(health[name], 'fault')}. {'. '.join(named)}."
            yield Advice("warning", name, text, action)
    if 0 < health.get("free_heap", 0) < _LOW_HEAP:
        text = f"Only {health['free_heap']:,} bytes of its heap are free."
        yield Advice("warning", "heap", text, "Lower `ring` in grainlet.json, or freeze grainlet.")
    cause, restarts = health.get("reset_cause"), device["restarts"]
    if cause in _RESETS:
        yield Advice(
            "warning", "restarts", f"Its last restart was a {cause} reset.", _RESETS[cause]
        )
    elif restarts:
        times = "once" if restarts == 1 else f"{restarts:,} times"
        text = f"It has restarted {times}. A restart loses what was only in RAM."
        action = "If you did not restart it, check its supply and its tracebacks."
        yield Advice("note", "restarts", text, action)
