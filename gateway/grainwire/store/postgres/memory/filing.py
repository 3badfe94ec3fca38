"""Filing a share's grains as the memory's entries, in the transaction that brings them."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import msgpack

from ....oms.grain import Grain, read_trusted
from ...damage import UNREADABLE
from ...database import DamagedError
from ...grains import links
from ...memory.entries import PARTS, SEARCHED, Entry, entries_of, searched_text, words_in
from ...readings.sensor import reading_of
from ...replication import Put
from ..connection import HubDatabase
from ..grain_rows import indexable
from ..names import note_robot

FOUND_BY = (
    *("address", "entry", "kind", "time", "until", "frame", "x", "y", "z", "radius"),
    *("layer", "label", "episode", "key", "revision", "cited", "length"),
)
_COLUMNS = ("gateway", "id", "stored_ms", *FOUND_BY, "words", "model")
_LONGEST_WORD = 99  # no query has a longer one
_MAX_WORD_BYTES = 500_000  # within the limit of a tsvector
_GRAIN_BITS = 40  # below the gateway's number, in a grain's id
_TINY = 1e-50  # PostgreSQL refuses a product that underflows
_A_STEP = 500


def unpacked(entry: bytes) -> Entry:
    try:
        return Entry._make(msgpack.unpackb(entry))
    except (ValueError, TypeError) as error:
        raise DamagedError("a memory is damaged: `grainwire verify` says which") from error


def gateway_of(row_id: int) -> int:
    return row_id // PARTS >> _GRAIN_BITS


def flushed(number: float) -> float:
    return number if abs(number) > _TINY else 0.0


def start_of(digest: bytes) -> int:
    return int.from_bytes(digest[:4], "big")


def stems(database: HubDatabase, words: Iterable[str]) -> dict[str, str]:
    """Each word as a lexeme. Unlike `to_tsvector`, it keeps words such as "off" and "down"."""
    plain = {word: _unaccented(word) for word in words if len(word) <= _LONGEST_WORD}
    if not plain:
        return {}
    sql = "SELECT w, coalesce((ts_lexize('english_stem', w))[1], w) FROM unnest($1::text[]) w"
    stemmed = dict(database.all(sql, (list(set(plain.values())),)))
    return {word: f"'{stemmed[form]}'" for word, form in plain.items()}


def rows_of(grain: Grain) -> Iterator[tuple[Entry, tuple[Any, ...]]]:
    """Each entry of a public grain, with the columns of `FOUND_BY`."""
    for part, entry in enumerate(entries_of(grain)):
        cited = [] if part else sorted({start_of(target) for _, target in links(grain)})
        layer, label, key, frame = (
            text and indexable(text) for text in (entry.layer, entry.label, entry.key, entry.frame)
        )
        length = len(searched_text(entry.text).split()) if entry.kind in SEARCHED else None
        place = map(flushed, (*entry.point, entry.radius))
        whole = (bytes.fromhex(entry.address), msgpack.packb(entry), entry.kind)
        names = (layer, label, entry.episode, key, entry.revision)
        yield entry, (*whole, entry.time, entry.until, frame, *place, *names, cited or None, length)


def lexemes(database: HubDatabase, entries: Sequence[Entry]) -> list[str | None]:
    """The text of each one's tsvector."""
    words = [words_in(e.text) if e.kind in SEARCHED else None for e in entries]
    known = stems(database, {word for listed in words for word in listed or ()})
    return [
        None if listed is None else _within_limit(known[word] for word in listed if word in known)
        for listed in words
    ]


def file(database: HubDatabase, gateway: int, ids: Sequence[int], puts: Sequence[Put]) -> None:
    """Nothing is filed of a private grain."""
    found = [
        (entry, (gateway, row_id * PARTS + part, put.row.stored_ms, *columns))
        for row_id, put in zip(ids, puts, strict=True)
        if put.row.key_id is None
        for part, (entry, columns) in enumerate(rows_of(put.row.grain))
    ]
    entries = [entry for entry, _ in found]
    poses = (
        p.row.grain
        for p in puts
        if p.row.grain.fields.get("observer_type") == "pose" and not p.row.key_id
    )
    note_robot(database, gateway, entries, (r.sensor for r in map(reading_of, poses) if r))
    vectors = lexemes(database, entries)
    table = f"grainwire_{gateway}.memories"
    database.copy(
        table,
        _COLUMNS,
        (
            (*row, words, None if words is None else "")
            for (_, row), words in zip(found, vectors, strict=True)
        ),
    )
    if keys := list({indexable(entry.key) for entry, _ in found if entry.key is not None}):
        sql = f"SELECT key, id FROM {table} WHERE key = ANY ($1) ORDER BY revision, address"
        rows = database.all(sql, (keys,))
        earlier = {row_id for _, row_id in rows} - set(dict(rows).values())
        database.run(f"DELETE FROM {table} WHERE id = ANY ($1::bigint[])", (list(earlier),))


def forget(database: HubDatabase, schema: str, ids: Iterable[int]) -> None:
    """The entries of grains that have gone or ended, with their words and vectors."""
    sql = f"DELETE FROM {schema}.memories WHERE id >= $1::bigint AND id < $2::bigint"
    database.run_many(sql, [(row_id * PARTS, (row_id + 1) * PARTS) for row_id in ids])


def _unaccented(word: str) -> str:
    """As SQLite's index has it: only Latin letters lose their marks."""
    if word.isascii():
        return word
    bases = ((letter, unicodedata.normalize("NFD", letter)[0]) for letter in word)
    return "".join(base if base.isascii() else letter for letter, base in bases)


def _within_limit(found: Iterable[str]) -> str:
    kept, size = [], 0
    for lexeme in dict.fromkeys(found):
        if (size := size + len(lexeme.encode()) + 4) > _MAX_WORD_BYTES:
            break
        kept.append(lexeme)
    return " ".join(kept)


def memory_faults(database: HubDatabase, gateway: int) -> Iterator[str]:
    rows = database.each(
        f"SELECT m.id / {PARTS}, m.id % {PARTS}, g.blob, m.words::text, m.{', m.'.join(FOUND_BY)}"
        f" FROM memories m LEFT JOIN grains g ON g.gateway = $1 AND g.id = m.id / {PARTS}"
        " AND g.key_id IS NULL AND g.ended_ms IS NULL WHERE m.gateway = $1 ORDER BY m.id",
        (gateway,),
    )
    grains = (list(parts) for _, parts in groupby(rows, itemgetter(0)))
    while step := list(islice(grains, _A_STEP)):
        sound = []
        for parts in step:
            try:
                expected = list(rows_of(read_trusted(parts[0][2])))
            except UNREADABLE:
                expected = []
            if [(row[1], row[4:]) for row in parts] == [(n, e[1]) for n, e in enumerate(expected)]:
                sound += [(entry, row[3]) for (entry, _), row in zip(expected, parts, strict=True)]
            else:
                yield f"the memory's entry for {parts[0][4].hex()} is not what its grain says"
        due = lexemes(database, [entry for entry, _ in sound])
        for (entry, words), listed in zip(sound, due, strict=True):
            if set((words or "").split()) != set((listed or "").split()):
                yield f"the memory's words for {entry.address} are not those of its grain"
