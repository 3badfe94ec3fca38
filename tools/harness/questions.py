"""Eight questions about a walk. What a right answer holds is taken from the walk itself."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .grid import Cell, Thing

_FULL_MARKS = 3  # so many right names make a whole answer, however many there were
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_POINT = re.compile(rf"{_NUMBER}\s*(?:,|and)\s*(?:y\s*[=:]\s*)?{_NUMBER}")

Scorer = Callable[[str], float]


class Glance(NamedTuple):
    time: float
    episode: str
    cell: Cell
    place: str
    things: list[Thing]


class Question(NamedTuple):
    text: str
    tools: tuple[str, ...]  # any is a right first choice; the first is the best
    arguments: dict[str, Any]  # for the best
    relevance: Scorer


def names(wanted: Iterable[str]) -> Scorer:
    patterns = {rf"(?<![\w.]){re.escape(name.lower().strip('. '))}(?!\w)" for name in wanted}

    def score(answer: str) -> float:
        found = sum(bool(re.search(pattern, answer.lower())) for pattern in patterns)
        return min(1.0, found / min(_FULL_MARKS, len(patterns)))

    return score


def points_at(cells: Iterable[Cell], metres: float) -> Scorer:
    """Only the answer's first point counts, so that a list of guesses earns nothing."""
    wanted = list(cells)

    def score(answer: str) -> float:
        point = _POINT.search(answer)
        said = point and (float(point[1]), float(point[2]))
        return float(any(said and math.dist(said, cell) <= metres for cell in wanted))

    return score


def _seen(glances: Iterable[Glance]) -> Scorer:
    """By the things that were in sight, or by the places if there were none."""
    chosen = list(glances)
    things = [thing.name for glance in chosen for thing in glance.things]
    return names(things or [glance.place for glance in chosen])


def questions_about(glances: list[Glance], battery_percent: int) -> list[Question]:
    last = glances[-1]
    richest = max(glances, key=lambda glance: len(glance.things))
    x, y = richest.cell
    if richest.things:
        target = richest.things[0].name
        cells = [thing.cell for g in glances for thing in g.things if thing.name == target]
    else:
        target, cells = last.place, [g.cell for g in glances if g.place == last.place]
    return [
        Question(
            "Which places have I been to?",
            ("semantic_search", "search_gists", "episode_summary", "temporal_query"),
            {"query": "area", "layer": "place"},
            names(glance.place for glance in glances),
        ),
        Question(
            "How much battery is left?",
            ("body_status", "get_current_context"),
            {},
            names([f"{battery_percent}"]),
        ),
        Question(
            f"At which coordinates is the {target}?",
            ("locate", "entity_query", "recall", "semantic_search"),
            {"concept": target},
            points_at(cells, 3.0),
        ),
        Question(
            f"What did I see within 1 m of x={x}, y={y}?",
            ("spatial_query",),
            {"x": x, "y": y, "radius": 1.0, "layer": "description"},
            _seen(g for g in glances if math.dist(g.cell, richest.cell) <= 1),
        ),
        Question(
            "What did I see in the last minute?",
            ("temporal_query", "get_current_context"),
            {"last_n_minutes": 1, "layer": "description"},
            _seen(g for g in glances if g.time >= last.time - 60),
        ),
        Question(
            "What did I come across in my last episode?",
            ("episode_summary", "search_gists"),
            {},
            _seen(g for g in glances if g.episode == last.episode),
        ),
        Question(
            "At which coordinates am I now?",
            ("get_current_context",),
            {},
            points_at([last.cell], 1.0),
        ),
        Question("Which objects do I know of?", ("entity_query",), {}, _seen(glances)),
    ]
