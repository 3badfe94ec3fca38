"""The tools that turn a thing's name into where it is."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ..store.memory.entries import BODY, ENTITY, GIST, HIGHLIGHT, OBSERVATION, Entry
from ..store.memory.index import UP, Area, Match, Point, Wanted
from ..tools import Answer
from .answers import AREA_GISTS, Arguments, wanted_by
from .reply import Line, Reply
from .view import Look

_SAME_PLACE_M = 2.0
_SAME_SPOT_M = 1.0
_MAX_PLACES = 5
_RIVAL = 0.8  # of the best score, for evidence to count at all
_EQUAL = 0.97  # of a place's best score, for evidence to move it
_POOL = 50
_EVIDENCE_SHOWN = 3
_EVIDENCE_CHARACTERS = 80
_LEAST_RECALL_M = 2.0


class Place(NamedTuple):
    frame: str
    centre: Point
    radius: float
    evidence: list[Match]


def places_of(look: Look, concept: str, wanted: Wanted, count: int) -> list[Place]:
    """Best first. Each search leaves out the places found, so a busy one hides no other."""
    query = look.query(concept)
    least = look.config.min_similarity
    if least is None:
        least = 1 if query.vector is None else look.view.embedder.threshold

    def telling(matches: list[Match]) -> list[Match]:
        return [
            match
            for match in matches
            if match.entry.frame
            and (
                match.coverage > 0.501
                or (match.similarity is not None and match.similarity >= least)
            )
        ]

    wanted = replace(wanted, kinds=(OBSERVATION, HIGHLIGHT, ENTITY), not_label=BODY)
    found: list[Place] = []
    while len(found) < min(count, _MAX_PLACES):
        matches = telling(look.ranked(query, wanted, max(count, _POOL), echoes=False))
        best = found[0].evidence[0] if found else next(iter(matches), None)
        matches = [match for match in matches if best and _rivals(match, best)]
        if not matches:
            break
        found.append(_place(matches, count))
        disc = Area(found[-1].frame, matches[0].entry.point, _SAME_PLACE_M, UP)
        wanted = replace(wanted, away=wanted.away + look.frames.everywhere(disc))
    sensors = telling(look.sensors_matching(query, wanted, _MAX_PLACES))
    if sensors and (not found or sensors[0].coverage > found[0].evidence[0].coverage + 0.01):
        return _gathered([match for match in sensors if _rivals(match, sensors[0])], count)
    # Last, the robot's own state, and a model's summary, which may name what no highlight does.
    for kinds in ((OBSERVATION, HIGHLIGHT), (GIST,)):
        if not found:
            matches = telling(
                look.ranked(query, replace(wanted, kinds=kinds, not_label=None), count)
            )
            found = _gathered([match for match in matches if _rivals(match, matches[0])], count)
    return found


def _rivals(match: Match, best: Match) -> bool:
    """As good overall, or in meaning alone, or with every one of the words."""
    is_as_similar = (match.similarity or 0) >= _RIVAL * (best.similarity or math.inf) > 0
    return match.score >= _RIVAL * best.score or is_as_similar or match.coverage > 0.999


def _beside(best: Match, matches: list[Match]) -> list[Match]:
    disc = Area(best.entry.frame or "", best.entry.point, _SAME_PLACE_M, UP)
    same_frame = (match for match in matches if match.entry.frame == disc.frame)
    return [match for match in same_frame if disc.distance(match.entry.point) <= disc.radius]


def _place(matches: list[Match], count: int) -> Place:
    """Around the first."""
    evidence = _beside(matches[0], matches)[:count]
    top = evidence[0].score - (1 - _EQUAL) * abs(evidence[0].score)
    points = [match.entry.point for match in evidence if match.score >= top]
    # Their mean, but never a midpoint at which nothing was seen.
    groups = ([p for p in points if math.dist(p, seed) <= _SAME_SPOT_M] for seed in points[:_POOL])
    points = max(groups, key=len)
    x, y, z = (sum(axis) / len(points) for axis in zip(*points, strict=True))
    reach = max(math.dist((x, y, z), m.entry.point) + m.entry.radius for m in evidence)
    radius = reach if len(evidence) > 1 else max(reach, 1.0)
    return Place(evidence[0].entry.frame or "", (x, y, z), radius, evidence)


def _gathered(matches: list[Match], count: int) -> list[Place]:
    found: list[Place] = []
    while matches and len(found) < _MAX_PLACES:
        found.append(_place(matches, count))
        taken = _beside(matches[0], matches)
        matches = [match for match in matches if match not in taken]
    return found


def _frame_note(look: Look, place: Place) -> str:
    return "" if place.frame == look.config.frame else f" (frame {place.frame})"


def _as_data(places: list[Place]) -> list[dict[str, object]]:
    return [
        {
            "position": list(place.centre),
            "frame": place.frame,
            "radius": place.radius,
            "score": place.evidence[0].score,
            "addresses": [match.entry.address for match in place.evidence],
        }
        for place in places
    ]


def locate(look: Look, given: Arguments, reply: Reply) -> Answer:
    places = places_of(look, given["concept"], wanted_by(look, given), given["n_results"])
    reply.data["places"] = _as_data(places)
    for number, place in enumerate(places):
        x, y, z = place.centre
        layers = Counter(match.entry.layer or "cross-layer" for match in place.evidence)
        counts = ", ".join(f"{count}x {layer}" for layer, count in sorted(layers.items()))
        lines = [
            f"Location: ({x:.1f}, {y:.1f}, {z:.1f}){_frame_note(look, place)}",
            f"Radius: {place.radius:.1f}m",
            f"Based on: {len(place.evidence)} memories ({counts})",
        ]
        if number:
            reply.section("Another place:", *lines)
        else:
            for line in lines:
                reply.say(line)
        for entry, score, *_ in place.evidence[:_EVIDENCE_SHOWN]:
            reply.add(
                entry, f"  [{entry.layer or ''}] ", entry.text[:_EVIDENCE_CHARACTERS], score=score
            )
    return reply.answer("Could not locate: no matching memories found.")


def recall(look: Look, given: Arguments, reply: Reply) -> Answer:
    query, count = given["query"], given["n_results"]
    places = places_of(look, query, Wanted(), count)
    reply.data["places"] = _as_data(places)
    query = query[:_EVIDENCE_CHARACTERS]
    if not places:
        return reply.answer(f"No memories found for: {query}")
    place, *others = places
    (x, y, z), note = place.centre, _frame_note(look, place)
    radius = max(_LEAST_RECALL_M, place.radius * given["radius_multiplier"])
    look.frame = reply.data["frame"] = place.frame
    wanted = Wanted(near=look.around(x, y, z, radius))
    reply.say(f"About '{query}' — location ({x:.1f}, {y:.1f}), radius {radius:.1f}m{note}:")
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
    reply.section("Also at:")
    for other in others:
        reply.line(
            Line(f"  ({other.centre[0]:.1f}, {other.centre[1]:.1f})", _frame_note(look, other))
        )
    return reply.answer()
