"""From a grain to the entries that the memory finds it by. Every database uses this mapping."""

import logging
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...oms.fields import context_of
from ...oms.grain import Grain
from ..readings.sensor import MEMORY_NAMESPACE, reading_of
from ..words import folded, is_unspaced

NAMESPACE = MEMORY_NAMESPACE
VERSION = 1  # of the `gw:` context of the memory's grains
DEFAULT_FRAME = "map"
BODY = "interoception"  # the source type of body state
PARTS = 32  # a grain has at most so many entries
POSES_SPAN = 120  # seconds that one grain of poses covers at most
FARTHEST = 1e12  # no coordinate is larger

OBSERVATION, GIST, HIGHLIGHT, ENTITY = SEARCHED = ("observation", "gist", "highlight", "entity")
EPISODE, EDGE, TRANSFORM, MOUNT, POSES = "episode", "edge", "transform", "mount", "poses"
_KINDS = (OBSERVATION, GIST, ENTITY, EPISODE, EDGE, TRANSFORM, MOUNT, POSES)
_REVISED = (ENTITY, EPISODE, TRANSFORM, MOUNT)

_log = logging.getLogger(__name__)
_ADDRESS = re.compile("[0-9a-f]{64}")
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af])")
_WORD = re.compile(r"[^\W_]+")
_ACCENTED = dict(zip("αεηιουωе", "άέήίόύώё", strict=True))  # a word has at most one of these


class Entry(NamedTuple):
    """Of the entries with one `key`, a database keeps the greatest (revision, address)."""

    address: str
    kind: str
    text: str
    time: float  # epoch seconds
    until: float  # the same, unless it spans a while
    frame: str | None = None  # None where the place is unknown
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    radius: float = 0.0
    layer: str | None = None
    label: str | None = None  # a source type, an entity's or edge's type, an episode's status
    episode: str | None = None
    size: int = 1  # how many observations it stands for
    confidence: float = 1.0
    detail: str | None = None  # JSON
    key: str | None = None
    revision: int = 0

    @property
    def id(self) -> str:
        """What stays the same as an episode or an entity changes: its first grain's address."""
        return self.key or self.address

    @property
    def point(self) -> tuple[float, float, float]:
        return self.x, self.y, self.z


def entries_of(grain: Grain) -> list[Entry]:
    """For a public grain that is in force. A gist's highlights follow the gist itself."""
    try:
        if grain.fields.get("namespace") == NAMESPACE:
            return _own(grain)
        return _foreign(grain)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        _log.warning("the memory leaves out the grain %s: %s", grain.address, error)
        return []


def searched_text(text: str) -> str:
    """What a full-text index is given. In scripts with no spaces, each character is a word."""
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text)


def words_in(text: str) -> list[str]:
    return _WORD.findall(searched_text(text).lower())


def spellings(word: str) -> list[str]:
    """A question's word as an index may have it, which folds only Latin accents and simple case."""
    plain = folded(word)
    found = [word, plain, plain.replace("ss", "ß"), plain.replace("i", "ı")]
    if plain.startswith("i") and len(plain) > 4:  # a hub splits İ off, and "id" is not "I'd"
        found.append(f"İ{plain[1:]}")
    if not word.isascii() and not is_unspaced(word):
        found.append(word.replace("I", "ı"))
        plain = re.sub("σ$", "ς", plain)
        accents = ((at, _ACCENTED[old]) for at, old in enumerate(plain) if old in _ACCENTED)
        found += [plain, *(plain[:at] + new + plain[at + 1 :] for at, new in accents)]
    return [one for one in dict.fromkeys(found) if words_in(one)]


def is_in_no_index(word: str) -> bool:
    """Of an unspaced script that `searched_text` leaves whole, such as Khmer."""
    return is_unspaced(word) and not _UNSPACED.match(word)


def point_of(numbers: Any) -> tuple[float, float, float]:
    x, y, z = numbers
    if not (math.fabs(x) <= FARTHEST and math.fabs(y) <= FARTHEST and math.fabs(z) <= FARTHEST):
        raise ValueError("a coordinate is out of range")
    return float(x), float(y), float(z)


def _own(grain: Grain) -> list[Entry]:
    fields, context = grain.fields, grain.fields["context"]
    if context["gw:memory"] > VERSION:
        raise ValueError("a newer grainwire wrote it: upgrade this one")
    kind = context.get("gw:kind", OBSERVATION)
    episode = fields.get("session_id")
    if kind not in _KINDS or not (episode is None or _ADDRESS.fullmatch(episode)):
        raise ValueError("its kind or episode is unknown")
    seen = kind == OBSERVATION
    time = _number(context["gw:time"])
    entry = Entry(
        grain.address,
        kind,
        _text(fields["content" if kind == EPISODE else "object"]) or "",
        time,
        time if seen else _number(context.get("gw:until", time)),
        _text(fields["frame_id"]) if "gw:at" in context else None,
        *point_of(context.get("gw:at", (0, 0, 0))),
        _number(context.get("gw:radius", 0)),
        _text(fields["observer_type"] if seen else context.get("gw:layer")),
        _text(fields.get("source_type") if seen else context.get("gw:label")),
        episode,
        int(_number(context.get("gw:count", 1))),
        _number(fields.get("confidence", 1)),
        _text(context.get("gw:detail")),
    )
    if kind in _REVISED:
        key = f"{kind}:{entry.text}" if kind in (TRANSFORM, MOUNT) else context.get("gw:first")
        revision = int(_number(context.get("gw:revision", 0)))
        return [entry._replace(key=_text(key) or grain.address, revision=revision)]
    notes = context.get("gw:highlights", ())[: PARTS - 1] if kind == GIST else ()
    return [entry, *(_highlight(entry, note) for note in notes)]


def _highlight(gist: Entry, note: Mapping[str, Any]) -> Entry:
    x, y, z = point_of(note["at"])
    return gist._replace(
        kind=HIGHLIGHT,
        text=_text(note["text"]) or "",
        time=_number(note["time"]),
        until=_number(note["until"]),
        x=x,
        y=y,
        z=z,
        radius=_number(note["radius"]),
        layer=_text(note["layer"]),
        label=_text(note.get("label")),
        size=int(_number(note["count"])),
        detail=f'{{"source": "{bytes.fromhex(note["source"]).hex()}"}}',
    )


def _foreign(grain: Grain) -> list[Entry]:
    """Anyone's Observation in words. Numbers and boards' readings are left to the series."""
    fields = grain.fields
    text = fields.get("object")
    if fields["type"] != "observation" or not isinstance(text, str) or reading_of(grain):
        return []
    time = grain.time_ms / 1000
    entry = Entry(
        grain.address,
        OBSERVATION,
        text,
        time,
        time,
        layer=str(fields.get("observer_type", "default")),
        label=str(fields.get("source_type", "sensor")),
        confidence=_number(fields.get("confidence", 1)),
    )
    if "gw:pose" in (context := context_of(fields)):
        x, y, z = point_of(map(float, context["gw:pose"].split(",")))
        frame = _text(context.get("gw:pose_frame")) or DEFAULT_FRAME
        entry = entry._replace(frame=frame, x=x, y=y, z=z)
    return [entry]


def _number(value: Any) -> float:
    if not math.fabs(value) <= FARTHEST:
        raise ValueError("a number is out of range")
    return float(value)


def _text(value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError("a field that should be text is not")
    return value


def digest_of(address: str) -> bytes:
    """What is no address matches none."""
    try:
        return bytes.fromhex(address)
    except ValueError:
        return b""
