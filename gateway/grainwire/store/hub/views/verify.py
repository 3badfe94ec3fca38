"""Checking that a share's entries are what its grains give. A vector cannot be checked."""

from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter

from ....oms.grain import read_trusted
from ...memory.rows import PARTS
from ..connection import HubDatabase
from ..copies import DAMAGE
from .filing import FOUND_BY, lexemes, rows_of

_A_STEP = 500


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
            except DAMAGE:
                expected = []
            if [(row[1], row[4:]) for row in parts] == [(n, e[1]) for n, e in enumerate(expected)]:
                sound += [(entry, row[3]) for (entry, _), row in zip(expected, parts, strict=True)]
            else:
                yield f"the memory's entry for {parts[0][4].hex()} is not what its grain says"
        due = lexemes(database, [entry for entry, _ in sound])
        for (entry, words), listed in zip(sound, due, strict=True):
            if set((words or "").split()) != set((listed or "").split()):
                yield f"the memory's words for {entry.address} are not those of its grain"
