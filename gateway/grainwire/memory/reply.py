"""An answer's lines, cut to its budget, and the same as data."""

import json
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from ..store.memory.entries import ENTITY, EPISODE, GIST, HIGHLIGHT, Entry
from ..tools import Answer
from .misses import Miss
from .view import Look
from .wording import shown

CITED_DIGITS = 10
_TEXT_CUTS = (None, 1200, 600, 300, 160)
_SHORTEST = 20
_LEFT_OUT = "({} more left out to fit; ask more narrowly)"


class Line(NamedTuple):
    head: str
    text: str = ""  # the part that may be cut
    tail: str = ""
    group: str | None = None  # a heading that it shares with its neighbours


@dataclass
class _Section:
    title: str | None
    lines: list[Line] = field(default_factory=list)


def one_line(text: str) -> str:
    """So that stored text cannot pass for a line of the answer."""
    return text if text.isprintable() else " ".join(text.replace("\0", " ").split())


def coordinates(entry: Entry) -> str:
    return f"({entry.x:.1f},{entry.y:.1f})" if entry.frame else "(?,?)"


def head_of(entry: Entry, gist_mark: str = "gist/") -> str:
    if entry.kind == ENTITY:
        return f"[entity/{entry.label or 'object'}] {coordinates(entry)} [seen {entry.size}x] "
    if entry.kind in (GIST, HIGHLIGHT):
        layer = entry.layer or "cross-layer"
        return f"[{gist_mark}{layer}] {coordinates(entry)} [{entry.size} obs] "
    return f"[{entry.layer}] {coordinates(entry)} [{shown(entry.time)}] "


def when(entry: Entry) -> str:
    first, last = shown(entry.time), shown(entry.until)
    return first if first == last else f"{first} to {last}"


def data_of(entry: Entry, score: float | None = None, miss: Miss | None = None) -> dict[str, Any]:
    try:
        metadata = json.loads(entry.detail, parse_constant=lambda _: None) if entry.detail else {}
    except (ValueError, RecursionError):
        metadata = {}
    return {
        "address": entry.address,
        "id": entry.id,
        "kind": entry.kind,
        "text": entry.text,
        "position": list(entry.point) if entry.frame else None,
        "frame": entry.frame,
        "radius": entry.radius,
        "time": entry.time,
        "until": entry.until,
        "layer": entry.layer,
        {ENTITY: "entity_type", EPISODE: "status"}.get(entry.kind, "source_type"): entry.label,
        "episode_id": entry.episode,
        "count": entry.size,
        "confidence": entry.confidence,
        "metadata": {} if entry.kind == GIST else metadata,
        "score": score,
        "near_miss": miss and miss.as_data(entry.text),
    }


class Reply:
    def __init__(self, look: Look, budget: int | None) -> None:
        self._look = look
        self._budget = budget or look.config.answer_budget
        self._sections = [_Section(None)]
        self.data: dict[str, Any] = {"frame": look.frame, "results": []}

    def say(self, text: str) -> None:
        """A line that is never left out."""
        self._sections += [_Section(one_line(text)), _Section(None)]

    def section(self, *titles: str) -> None:
        """Shown only if lines follow."""
        self._sections.append(_Section(None, [Line(one_line(title), group="") for title in titles]))

    def add(
        self,
        entry: Entry,
        head: str,
        text: str | None = None,
        tail: str = "",
        group: str | None = None,
        score: float | None = None,
        miss: Miss | None = None,
    ) -> None:
        if entry.kind == HIGHLIGHT:
            tail += f" [{when(entry)}]"
        tail += self.frame_note(entry.frame) + self.citation(entry.id)
        text = one_line(entry.text if text is None else text)
        self.line(Line(head if head.isprintable() else one_line(head) + " ", text, tail, group))
        self.data["results"].append(data_of(entry, score, miss))

    def frame_note(self, frame: str | None) -> str:
        return f" (frame {one_line(frame)})" if frame and frame != self._look.config.frame else ""

    def citation(self, address: str | None) -> str:
        return f" #{address[:CITED_DIGITS]}" if address and self._look.config.cite_addresses else ""

    def line(self, line: Line) -> None:
        self._sections[-1].lines.append(line)

    def numbered(self, entries: list[Entry], gist_mark: str = "gist/") -> None:
        for number, entry in enumerate(entries, 1):
            self.add(entry, f"{number}. {head_of(entry, gist_mark)}")

    def by_layer(self, title: str, entries: list[Entry], placed: bool) -> None:
        self.section(title)
        for entry in sorted(entries, key=lambda entry: entry.layer or ""):
            head = f"    - {coordinates(entry)} " if placed else "    - "
            self.add(entry, head, group=one_line(f"  [{entry.layer}]"))

    def answer(self, if_empty: str = "") -> Answer:
        if not self._text(None, enough=1):
            self.say(if_empty)
        for note in self._look.notes:
            self.say(f"({note})")
        for cut in _TEXT_CUTS:
            if len(text := self._text(cut)) <= self._budget:
                return Answer(text, self.data | {"truncated": cut is not None})
        return Answer(self._shortened(), self.data | {"truncated": True})

    def _shortened(self) -> str:
        """Lines go from the end of the longest section, until the rest fits."""
        dropped, cut = 0, _TEXT_CUTS[-1] or 0
        while True:
            text = self._text(cut) + (f"\n{_LEFT_OUT.format(dropped)}" if dropped else "")
            if (over := len(text) - self._budget) <= 0:
                return text
            counts = [sum(line.group != "" for line in s.lines) for s in self._sections]
            if sum(counts) > 1:
                longest = max(range(len(counts)), key=lambda at: (counts[at], at))
                step = max(1, min(over // (4 * cut), counts[longest] // 2))
                del self._sections[longest].lines[-step:]
                dropped += step
            elif cut > _SHORTEST:
                cut = max(_SHORTEST, cut - over)
            else:
                return text[: self._budget - 1] + "…"

    def _text(self, cut: int | None, enough: int | None = None) -> str:
        rows = []
        for section in self._sections:
            if section.title is not None:
                rows.append(section.title)
            elif not section.lines or section.lines[-1].group == "":
                continue
            for group, lines in groupby(section.lines[:enough], lambda line: line.group):
                rows += [group] if group else []
                for head, text, tail, _ in lines:
                    rows.append(
                        head + (text[: cut - 1] + "…" if cut and len(text) > cut else text) + tail
                    )
        return "\n".join(rows)
