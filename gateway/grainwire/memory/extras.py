"""The tools that list the sensors, and show what an address stands for."""

import json
from typing import Any

from ..oms.errors import ArgumentError
from ..oms.grain import Grain, parents, read_trusted
from ..store.memory.entries import ENTITY, EPISODE, GIST, OBSERVATION, Entry, entries_of, words_in
from ..store.queries import typed_address
from ..store.readings.sensor import reading_of
from ..tools import Answer
from .answers import Arguments
from .boards import READING
from .records import traces_in
from .reply import CITED_DIGITS, Line, Reply, coordinates, head_of, one_line, when
from .view import Look

_SOURCES_SHOWN = 8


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
        placed = reading and look.placing.of(reading)
        return look.view.boards.entry(placed, reading) if reading and placed else None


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
