"""The reading tools that eMEM does not have."""

import json
import math
from typing import Any

from ..oms.errors import ArgumentError, brief
from ..oms.grain import Grain, parents, read_trusted
from ..store.filter import Filter
from ..store.memory.entries import ENTITY, EPISODE, GIST, OBSERVATION, Entry, entries_of, words_in
from ..store.queries import typed_address
from ..store.readings.sensor import Sensor, reading_of
from ..store.stats import statistics
from ..times import parse_time, parse_zone
from ..tools import Answer
from .answers import Arguments, wanted_by
from .boards import READING, described, is_called, suited
from .poses import milliseconds
from .records import traces_in
from .reply import CITED_DIGITS, Line, Reply, coordinates, head_of, one_line, when
from .view import Look
from .wording import shown

_MAX_SENSORS = 12
_MAX_ROWS = 400
_MAX_NAMED = 40
_SOURCES_SHOWN = 8


def sensor_statistics(look: Look, given: Arguments, reply: Reply) -> Answer:
    look.zone = parse_zone(given["timezone"]) if given["timezone"] else look.zone
    wanted, storage = wanted_by(look, given), look.view.storage
    span = milliseconds(
        -math.inf if wanted.after is None else wanted.after,
        math.inf if wanted.before is None else wanted.before,
    )
    with look.view.lock:
        every = storage.series.sensors()
        sensors = _sensors_called(every, given["sensor"], given["device"], bool(given["by"]))
        if not any(given["channel"] in (None, *sensor.channels) for sensor in sensors):
            known = ", ".join(dict.fromkeys(c for s in sensors for c in s.channels if c))
            raise ArgumentError(f"there is no such channel. It has: {known or 'none'}")
        asked = (Filter(since_ms=span[0], until_ms=span[1], place=given["place"]), given["every"])
        rows = (
            statistics(storage, *asked, given["by"], look.zone, among=sensors)
            if span[0] < span[1]
            else []
        )
        for row in [row for row in rows if given["channel"] in (None, row["channel"])][:_MAX_ROWS]:
            own = [s for s in sensors if s[:3] == (row["device"], row["sensor"], row["unit"])]
            is_whole = own and not (given["every"] or given["place"] or given["by"] == "place")
            last = look.view.boards.read(own[0], span, True, 1) if is_whole else []
            value = last[0].values.get(row["channel"]) if last else None
            address = last[0].address if last else row["max_address"]
            text = _in_words(row, given) + ("" if value is None else f", last {value:.10g}")
            cited = f" #{address[:CITED_DIGITS]}" if address and look.config.cite_addresses else ""
            reply.line(Line(one_line(text) + cited))
            extremes = {"minimum": row["min"], "maximum": row["max"]}
            times = {
                f"{n}_ms": row[f"{n[:3]}_time"] and parse_time(row[f"{n[:3]}_time"])
                for n in extremes
            }
            reply.data["results"].append(
                row | extremes | times | {"last": value, "address": address}
            )
    if len(rows) > _MAX_ROWS:
        reply.say(f"These are the first {_MAX_ROWS} of {len(rows)} rows: ask for longer spans.")
    return reply.answer("No numeric readings in that time.")


def _in_words(row: dict[str, Any], given: Arguments) -> str:
    """With what suits the sensor's kind."""
    sensor = "/".join(filter(None, (row["device"], row["sensor"])))
    named = {"place": row["place"] or "no place", "type": "all"}
    name = f"{named.get(given['by'], sensor or 'the host')} {row['channel']}".strip()
    first, last = (shown((row[end] or 0) / 1000) for end in ("first_ms", "last_ms"))
    span = f"from {row['start']}" if given["every"] else f"from {first} to {last}"
    parts = [f"[{row['type']}] {name}: {row['count']} readings {span}", *suited(row)]
    for end in ("min", "max") if row["min"] is not None else ():
        time, place = shown(parse_time(row[f"{end}_time"]) / 1000), row[f"{end}_place"]
        parts.append(f"{end} {row[end]:.10g} at {time}" + (f" in {place}" if place else ""))
    return ", ".join(parts + [f"{row['faults']} faults"] * bool(row["faults"]))


def _sensors_called(
    sensors: list[Sensor], name: str, device: str | None, are_grouped: bool
) -> list[Sensor]:
    # On a hub, `boiler` means `boiler@north` and `boiler@south`.
    here = [s for s in sensors if device in (None, s.device, (s.device or "").partition("@")[0])]
    words = set(words_in(name))
    found = (
        [s for s in here if name in (s.observer_id, s.name)]
        or [s for s in here if is_called(s, name)]
        or [s for s in here if words and words <= set(words_in(described(s)))]
    )
    if not found or (len(found) > _MAX_SENSORS and not are_grouped):
        known = [f"{s.name} ({s.observer_type})" for s in (found or sensors)[:_MAX_NAMED]]
        trouble = f"{len(found)} sensors match" if found else "no sensor is called"
        raise ArgumentError(f"{trouble} {brief(name)}. Choose from: {', '.join(known) or 'none'}")
    return found


def list_sensors(look: Look, given: Arguments, reply: Reply) -> Answer:
    with look.view.lock:
        latest = look.view.boards.latest(look.placing.sensors)
    entries = [look.frames.moved(entry, look.frame) for entry in latest]
    words = set(words_in(given["name"] or ""))
    reply.numbered([e for e in entries if words <= set(words_in(f"{e.layer} {e.text}"))])
    return reply.answer("No sensors found.")


def reading_entry(look: Look, grain: Grain) -> Entry | None:
    """A sensor's reading, placed."""
    with look.view.lock:
        stored = reading_of(grain)
        reading = stored and look.view.storage.lens().reading(stored)
        for placed in look.placing.sensors if reading else ():
            stay = placed.stay
            assert reading
            if (
                stay.sensor.key == reading.sensor.key
                and stay.first_ms <= grain.time_ms <= stay.last_ms
            ):
                return look.view.boards.entry(placed, reading)
    return None


def look_up(look: Look, given: Arguments, reply: Reply) -> Answer:
    if not (short := typed_address(given["address"])):
        raise ArgumentError("an address is 8 to 64 hex digits, as they follow # in an answer")
    with look.view.lock:
        found = look.view.storage.queries.starting_with(short, public=True)
    grains = list(map(read_trusted, found))
    if len(grains) > 1:
        raise ArgumentError(
            f"that starts {' and '.join(g.address[:20] for g in grains)}: choose one"
        )
    if not grains:
        _archived(look, short, reply)
        return reply.answer(f"Nothing stored has the address {short}.")
    (grain,) = grains
    if {"user_id", "processing_basis"} & grain.fields.keys():
        return reply.answer("That grain holds personal data, which the memory does not show.")
    reply.data |= {"address": grain.address, "grain": json.loads(_json(grain.fields))}
    entry = next(iter(entries_of(grain)), None) or reading_entry(look, grain)
    if entry and entry.key:
        entry = look.one(entry.kind, key=entry.key) or entry
    if entry is None or entry.kind not in (OBSERVATION, GIST, ENTITY, EPISODE, READING):
        reply.line(Line(f"[{one_line(grain.fields['type'])}] ", _json(grain.fields)))
    else:
        _describe(look.frames.moved(entry, look.frame), reply)
        if entry.kind == OBSERVATION and not look.one(OBSERVATION, address=entry.address):
            reply.say("It has been superseded or contradicted.")
    if sources := parents(grain.fields):
        cited = " ".join(f"#{source[:CITED_DIGITS]}" for source in sources[:_SOURCES_SHOWN])
        reply.line(Line(f"Sources ({len(sources)}): ", cited))
    reply.line(Line(f"Address: {grain.address}"))
    return reply.answer()


def _describe(entry: Entry, reply: Reply) -> None:
    reply.add(entry, f"[episode] ({entry.label}) " if entry.kind == EPISODE else head_of(entry))
    if entry.frame:
        reply.line(Line(f"Position: ({entry.x:.2f}, {entry.y:.2f}, {entry.z:.2f})"))
    reply.line(Line(f"Time: {when(entry)} UTC; confidence {entry.confidence:g}"))
    if entry.episode:
        reply.line(Line(f"In episode: #{entry.episode[:CITED_DIGITS]}"))
    if metadata := reply.data["results"][-1]["metadata"]:
        reply.line(Line("Details: ", one_line(json.dumps(metadata, ensure_ascii=True))))


def _archived(look: Look, prefix: str, reply: Reply) -> None:
    index = look.view.index
    with look.view.lock:
        gists = [entry for entry in index.citing(prefix, 50) if entry.kind == GIST][:1]
        grains = [
            row.grain for gist in gists if (row := look.view.storage.grains.find(gist.address))
        ]
    for gist, grain in zip(gists, grains, strict=False):
        for trace in traces_in(grain):
            if trace.address.startswith(prefix):
                place = coordinates(look.frames.moved(trace, look.frame))
                reply.say(f"Archived: [{trace.layer}] {place} [{when(trace)}]. Its gist:")
                reply.add(
                    look.frames.moved(gist, look.frame),
                    head_of(look.frames.moved(gist, look.frame)),
                )


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, default=lambda data: f"({len(data)} bytes)")
