"""What the page's map shows. With no search and no poses, it needs no numpy."""

import math
from dataclasses import replace
from typing import Any

from ..store.memory.entries import ENTITY, GIST, OBSERVATION, SEARCHED, Entry
from ..store.memory.index import Wanted
from .boards import READING, candidates
from .view import Look

MAX_THINGS = 20_000
_MAX_FOUND = 100
_MAX_COUNTED = 10_000  # matches, each of which is read
_MAX_SENSORS = 600
_PATH_POINTS = 1000
_TEXT = 300


def map_data(
    look: Look, since_ms: int | None, until_ms: int | None, search: str | None, limit: int
) -> dict[str, Any]:
    after, before = (None if ms is None else ms / 1000 for ms in (since_ms, until_ms))
    kinds, limit = (ENTITY, GIST, OBSERVATION), max(1, min(limit, MAX_THINGS))
    wanted = Wanted(kinds, after=after, before=before, near=look.around(0, 0, None, math.inf))
    with look.view.lock:
        whole = look.view.index.extent(Wanted(kinds))
        total = look.view.index.extent(wanted).size
    found: list[tuple[Entry, float | None]] = []
    elsewhere: set[str | None] = set()
    if search and search.strip():
        searched = replace(wanted, kinds=SEARCHED)
        matches = look.search(query := look.query(search), searched, _MAX_COUNTED)
        found += [(match.entry, match.score) for match in matches[: min(limit, _MAX_FOUND)]]
        total = len(matches)
        if len(look.known_frames()) > 1:
            anywhere = Look(look.view).search(query, replace(searched, near=()), _MAX_FOUND)
            elsewhere = {look.frames.moved(match.entry, look.frame).frame for match in anywhere}
    else:
        found += [(entry, None) for entry in _sensors(look, wanted)[: limit // 4 + 1]]
        total += len(found)
        for kind in kinds:
            room = limit - len(found)
            count = room if kind == OBSERVATION else room // 3
            found += [(e, None) for e in _thinned(look, replace(wanted, kinds=(kind,)), count)]
    return {
        "frames": sorted({look.frame, *look.known_frames()}),
        "frame": look.frame,
        "first_ms": None if whole.first is None else math.floor(whole.first * 1000),
        "last_ms": None if whole.last is None else math.ceil(whole.last * 1000),
        "total": total,
        "is_total_exact": not search or total < _MAX_COUNTED,
        "elsewhere": sorted(filter(None, elsewhere - {look.frame})),
        "truncated": total > len(found),
        "things": [_thing(entry, score) for entry, score in found],
        "path": _path(look, wanted),
    }


def _thinned(look: Look, wanted: Wanted, count: int) -> list[Entry]:
    """An even share, and the newest."""
    newest = look.entries(wanted, "newest", min(_MAX_FOUND, (count + 1) // 2))
    rest = [entry for entry in look.entries(wanted, "spread", count) if entry not in newest]
    room = min(len(rest), count - len(newest))
    return [rest[at * len(rest) // room] for at in range(room)] + newest[::-1]


def _sensors(look: Look, wanted: Wanted) -> list[Entry]:
    """Each where it took its last reading in the range."""
    boards = look.view.boards
    with look.view.lock:
        sensors = candidates(look.placing.sensors, wanted)[:_MAX_SENSORS]
        entries = (
            boards.latest(sensors) if wanted.before is None else boards.last_within(sensors, wanted)
        )
    moved = (look.frames.moved(entry, look.frame) for entry in entries)
    return [entry for entry in moved if entry.frame == look.frame]


def _path(look: Look, wanted: Wanted) -> list[tuple[int, float, float]]:
    since = -math.inf if wanted.after is None else wanted.after
    until = math.inf if wanted.before is None else wanted.before
    with look.view.lock:
        track = look.placing.track(look.config.body_frame)
        poses = track.path(since, until, _PATH_POINTS) if track else []
    moved = (look.frames.moved(pose, look.frame) for pose in poses)
    return sorted({(round(p.until * 1000), p.x, p.y) for p in moved if p.frame == look.frame})


def _thing(entry: Entry, score: float | None) -> dict[str, Any]:
    return {
        "address": entry.address,
        "kind": {READING: "device", "highlight": GIST}.get(entry.kind, entry.kind),
        "text": entry.text[:_TEXT],
        "x": entry.x,
        "y": entry.y,
        "z": entry.z,
        "frame": entry.frame,
        "time_ms": round(entry.until * 1000),
        "layer": entry.layer,
        "radius": entry.radius,
        "score": score,
    }
