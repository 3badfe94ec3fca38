"""JSON Lines: a grain a line, with full field names."""

import json
from base64 import b64encode
from collections.abc import Iterable
from typing import IO

from ..oms.errors import GrainError
from ..oms.grain import Grain, encode, read_trusted


def write(file: IO[bytes], grains: Iterable[bytes]) -> None:
    for data in grains:
        grain = read_trusted(data)
        line = {"content_address": grain.address, "grain": grain.fields}
        if not _follows_from_its_fields(grain):
            line["blob"] = b64encode(data).decode()
        file.write(json.dumps(line, default=bytes.hex).encode() + b"\n")


def _follows_from_its_fields(grain: Grain) -> bool:
    """A signed or compressed grain does not, nor one that holds bytes or deviates from OMS."""
    context = grain.fields.get("context")
    if grain.data[:2] == b"\x01\x00" and isinstance(context, dict) and "gw:seq" in context:
        return True  # a reading: there are millions, and encoding one takes longer than the rest
    try:
        return encode(json.loads(json.dumps(grain.fields))) == grain.data
    except (GrainError, TypeError):
        return False
