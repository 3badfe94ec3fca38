"""The lines in which `export` writes a sensor's readings, read without parsing each.

They differ only in their address, time, number, source and value, and none of those can make a
grain unsound. So what they have in common is parsed, checked and encoded once.
"""

import json
import re
from hashlib import sha256

from ..oms.canonical import pack, unpack_trusted
from ..oms.errors import GrainError
from ..oms.grain import HEADER, encode
from ..oms.shape import Hole, Template

_OUTER, _INNER = "([^{]{0,500})", "([^}]{0,500})"  # one character is quicker to stop at than two
_LINE = re.compile(
    r'\{"content_address": "(.{64})"'
    rf', "grain": \{{{_OUTER}, "created_at": ([1-3][0-9]{{12}})'
    rf', "context": \{{{_INNER}, "gw:seq": "([0-9]{{1,20}})"{_INNER}\}}'
    r', "derived_from": \["([0-9a-f]{64})"\]'
    rf'{_OUTER}, "object": "([ !#-\[\]-~]{{0,500}})"'
    rf'{_OUTER}, "provenance_chain": \[\{{"method": "sensor_read", "source_hash": "\7"'
    rf', "weight": 1\.0\}}\]{_INNER}, "timestamp_ms": \3\}}\}}'
)
_SAMPLE = (
    '{%s, "created_at": 0, "context": {%s, "gw:seq": ""%s}, "derived_from": [""]%s, "object": ""%s'
    ', "provenance_chain": [{"method": "sensor_read", "source_hash": "", "weight": 1.0}]%s'
    ', "timestamp_ms": 0}'
)
_MOST_FORMS = 4096


class KnownLines:
    def __init__(self) -> None:
        self._seen: set[int] = set()  # a form is not worth making for a line that is like no other
        self._forms: dict[tuple[str, ...], bytes | None] = {}

    def grain_at(self, buffer: str, start: int) -> tuple[bytes, int] | None:
        """The bytes of the object that opens at `start`, and its end. None if it must be parsed."""
        if not ((line := _LINE.match(buffer, start)) and (form := self._form(line))):
            return None
        claimed, digits, sequence, address, value = line.group(1, 3, 5, 7, 9)
        seconds = int(digits[:-3]).to_bytes(4, "big")
        time, source = pack(int(digits)), pack(address)
        data = form % (seconds, time, pack(sequence), source, pack(value), source, time)
        return (data, line.end()) if sha256(data).hexdigest() == claimed else None

    def _form(self, line: re.Match[str]) -> bytes | None:
        if form := self._forms.get(same := line.group(2, 4, 6, 8, 10, 11)):
            return form
        if len(self._seen) >= _MOST_FORMS:
            self._seen, self._forms = set(), {}
        if hash(same) in self._seen and same not in self._forms:
            form = self._forms[same] = _form_of(same)
        self._seen.add(hash(same))
        return form


def _form_of(same: tuple[str, ...]) -> bytes | None:
    """The grain with %b for each value. None unless it is sound, and spelt as `export` would."""
    if set("".join(same)) & set("{}"):  # then a key may be in another map than it seems
        return None
    try:
        data = encode(fields := json.loads(sample := _SAMPLE % same))
    except (ValueError, RecursionError, GrainError):
        return None
    if json.dumps(fields) != sample or fields["type"] != "observation":
        return None
    payload, hole = unpack_trusted(data[HEADER.size :]), Hole(None)
    payload["ctx"]["gw:seq"] = payload["df"][0] = payload["pc"][0]["source_hash"] = hole
    template = Template.of(data[:5], payload | {"ca": hole, "o": hole, "tms": hole})
    return b"%b".join(part.replace(b"%", b"%%") for part in template.between)
