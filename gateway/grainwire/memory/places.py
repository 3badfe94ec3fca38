"""The tools that turn a thing's name into where it is."""

import math
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ..store.memory.entries import BODY, ENTITY, GIST, HIGHLIGHT, OBSERVATION, Entry
from ..store.memory.index import UP, Area, Match, Point, Wanted
from ..tools import Answer
from .answers import AREA_GISTS, Arguments, wanted_by
from .misses import Miss
from .questions import extreme_in
from .reply import Line, Reply, one_line, when
from .search import POOL, Search
from .statistics import extremes_of
from .view import Look
from .wording import ago, shown

_SAME_PLACE_M = 2.0
_SAME_SPOT_M = 1.0
_MAX_PLACES = 5
_EQUAL = 0.97  # of a place's best score, for evidence to move it
_LONE_RADIUS_M = 1.0
_EVIDENCE_SHOWN = 3
_EVIDENCE_CHARACTERS = 80
_LEAST_RECALL_M = 2.0


class Place(NamedTuple):
    frame: str
    centre: Point
    radius: float
    evidence: list[Match]  # all of which miss in the same way, if at all
    last: Entry  # the last time that it was seen here
    miss: Miss | None


def places_of(search: Search, wanted: Wanted, count: int) -> list[Place]:
    """Best first, or latest first. What has all that was asked for comes before a near miss."""
    wanted = replace(wanted, kinds=(OBSERVATION, HIGHLIGHT, ENTITY), not_label=BODY)
    found = _sightings(search, wanted, count)
    if (not found or found[0].miss) and (extremes := _extremes(search, wanted)) is not None:
        return extremes[: min(count, _MAX_PLACES)]
    readings = search.look.sensors_matching(search.query, wanted, _MAX_PLACES)
    sensors = _gathered(search, search.telling(readings), count)
    if sensors and (not found or _is_better(search, sensors[0], found[0])):
        return sensors
    # Last, the robot's own state, and a model's summary, which may name what no highlight does.
    for kinds in ((OBSERVATION, HIGHLIGHT), (GIST,)):
        found = found or _sightings(search, replace(wanted, kinds=kinds, not_label=None), count)
    return found


def _sightings(search: Search, wanted: Wanted, count: int) -> list[Place]:
    """Each search leaves out the places found, so a busy one hides no other."""
    frames = search.look.frames
    found: list[Place] = []
    best = None
    while len(found) < min(count, _MAX_PLACES):
        matches = search.telling(search.pool(wanted, count))
        best = best or next(iter(matches), None)
        if not (matches := [match for match in matches if best and search.rivals(match, best)]):
            break
        lead = search.latest_like(matches[0], wanted, 1)[0] if search.latest else matches[0]
        disc = frames.everywhere(_disc(lead))
        latest = search.latest_like(lead, replace(wanted, near=disc), count if search.latest else 1)
        found.append(_place(search, latest if search.latest else matches, count, latest[0].entry))
        wanted = replace(wanted, away=wanted.away + disc)
    return _in_order(search, found)


def _extremes(search: Search, wanted: Wanted) -> list[Place] | None:
    """None unless the question is where a sensor read highest or lowest."""
    asked = extreme_in(search.subject)
    if not asked or (readings := extremes_of(search.look, *asked, wanted)) is None:
        return None
    if readings and not (first := readings[0]).frame:
        search.look.notes.append(f"No position is known for {first.text}, at {when(first)}")
    return [
        Place(e.frame or "", e.point, _LONE_RADIUS_M, [Match(e, 1, None, 1)], e, None)
        for e in takewhile(lambda reading: reading.frame, readings)
    ]


def _gathered(search: Search, matches: list[Match], count: int) -> list[Place]:
    """Of matches that are all there is to find."""
    matches = [match for match in matches if search.rivals(match, matches[0])]
    found: list[Place] = []
    while matches and count:
        taken = _beside(matches[0], matches)
        last = max((match.entry for match in taken), key=lambda entry: entry.until)
        found.append(_place(search, matches, count, last))
        matches = [match for match in matches if match not in taken]
    return _in_order(search, found)


def _in_order(search: Search, places: list[Place]) -> list[Place]:
    """A later search may have found a better one, which those before it must then rival."""
    places = sorted(places, key=lambda place: search.rank(place.evidence[0]))
    places = [p for p in places if search.rivals(p.evidence[0], places[0].evidence[0])]
    if search.latest and places:
        least_miss = places[0].miss
        places.sort(key=lambda place: (place.miss != least_miss, -place.last.until))
    return places


def _is_better(search: Search, sensor: Place, other: Place) -> bool:
    if search.latest and sensor.miss == other.miss:
        return sensor.last.until > other.last.until
    return sensor.evidence[0].coverage > other.evidence[0].coverage + 0.01


def _disc(match: Match) -> Area:
    return Area(match.entry.frame or "", match.entry.point, _SAME_PLACE_M, UP)


def _beside(best: Match, matches: list[Match]) -> list[Match]:
    disc = _disc(best)
    same_frame = (match for match in matches if match.entry.frame == disc.frame)
    return [match for match in same_frame if disc.distance(match.entry.point) <= disc.radius]


def _place(search: Search, matches: list[Match], count: int, last: Entry) -> Place:
    """Around the first."""
    miss = search.miss(matches[0])
    evidence = [m for m in _beside(matches[0], matches) if search.miss(m) == miss][:count]
    top = evidence[0].score - (1 - _EQUAL) * abs(evidence[0].score)
    points = [match.entry.point for match in evidence if match.score >= top]
    # Their mean, but never a midpoint at which nothing was seen.
    groups = ([p for p in points if math.dist(p, seed) <= _SAME_SPOT_M] for seed in points[:POOL])
    points = [last.point] if search.latest else max(groups, key=len)
    x, y, z = (sum(axis) / len(points) for axis in zip(*points, strict=True))
    reach = max(math.dist((x, y, z), m.entry.point) + m.entry.radius for m in evidence)
    radius = reach if len(evidence) > 1 else max(reach, _LONE_RADIUS_M)
    return Place(evidence[0].entry.frame or "", (x, y, z), radius, evidence, last, miss)


def _remarks(look: Look, place: Place, reply: Reply) -> list[str]:
    """Whether it is the thing that was asked for, and how old the news is."""
    last = place.last
    seen = f"Last seen: {shown(last.until)} ({ago(look.now - last.until)}){reply.citation(last.id)}"
    return [place.miss.in_words(place.evidence[0].entry.text), seen] if place.miss else [seen]


def _as_data(places: list[Place]) -> list[dict[str, object]]:
    return [
        {
            "position": list(place.centre),
            "frame": place.frame,
            "radius": place.radius,
            "score": place.evidence[0].score,
            "addresses": [match.entry.address for match in place.evidence],
            "last_seen": place.last.until,
            "last_seen_address": place.last.address,
            "near_miss": place.miss and place.miss.as_data(place.evidence[0].entry.text),
        }
        for place in places
    ]


def locate(look: Look, given: Arguments, reply: Reply) -> Answer:
    search = Search(look, given["concept"], given["latest"])
    places = places_of(search, wanted_by(look, given), given["n_results"])
    reply.data["places"] = _as_data(places)
    for number, place in enumerate(places):
        x, y, z = place.centre
        layers = Counter(match.entry.layer or "cross-layer" for match in place.evidence)
        counts = ", ".join(f"{count}x {layer}" for layer, count in sorted(layers.items()))
        lines = [
            f"Location: ({x:.1f}, {y:.1f}, {z:.1f}){reply.frame_note(place.frame)}",
            f"Radius: {place.radius:.1f}m",
            f"Based on: {len(place.evidence)} memories ({counts})",
            *_remarks(look, place, reply),
        ]
        if number:
            reply.section("Another place:", *lines)
        else:
            for line in lines:
                reply.say(line)
        for entry, score, *_ in place.evidence[:_EVIDENCE_SHOWN]:
            text = entry.text[:_EVIDENCE_CHARACTERS]
            reply.add(entry, f"  [{entry.layer or ''}] ", text, score=score, miss=place.miss)
    return reply.answer("Could not locate: no matching memories found.")


def recall(look: Look, given: Arguments, reply: Reply) -> Answer:
    query, count = given["query"], given["n_results"]
    places = places_of(Search(look, query, given["latest"]), Wanted(), count)
    reply.data["places"] = _as_data(places)
    query = query[:_EVIDENCE_CHARACTERS]
    if not places:
        return reply.answer(f"No memories found for: {query}")
    place, *others = places
    (x, y, z), note = place.centre, reply.frame_note(place.frame)
    radius = max(_LEAST_RECALL_M, place.radius * given["radius_multiplier"])
    look.frame = reply.data["frame"] = place.frame
    wanted = Wanted(near=look.around(x, y, z, radius))
    reply.say(f"About '{query}' — location ({x:.1f}, {y:.1f}), radius {radius:.1f}m{note}:")
    for remark in _remarks(look, place, reply):
        reply.say(remark)
    evidence = [match.entry for match in place.evidence]
    seen = [entry for entry in evidence if entry.kind not in (HIGHLIGHT, GIST, ENTITY)]
    seen += look.observed(wanted, "nearest", 3 * count, True)
    reply.by_layer("Observations:", list({e.address: e for e in seen}.values())[: 3 * count], True)
    reply.section("Summaries:")
    summaries = [entry for entry in evidence if entry.kind in (HIGHLIGHT, GIST)]
    distinct: dict[str, Entry] = {}
    for gist in summaries + look.entries(replace(wanted, kinds=(GIST,)), "newest", AREA_GISTS):
        distinct.setdefault(gist.text, gist)
    for gist in distinct.values():
        reply.add(gist, f"  [{gist.layer or 'cross-layer'}] ")
    reply.section("Entities:")
    for entity in look.entries(replace(wanted, kinds=(ENTITY,)), "newest", count):
        reply.add(entity, f"  [{entity.label or 'object'}] ", tail=f" (seen {entity.size}x)")
    for result in reply.data["results"]:
        if place.miss and any(result["text"] == entry.text for entry in evidence):
            result["near_miss"] = place.miss.as_data(result["text"])
    reply.section("Also at:")
    for other in others:
        where = f"  ({other.centre[0]:.1f}, {other.centre[1]:.1f}){reply.frame_note(other.frame)}"
        reply.line(Line(where, " " + one_line(". ".join(_remarks(look, other, reply)))))
    return reply.answer()
