"""Finding and reading grains, the same on a gateway and on a hub."""

import re
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from ..oms.errors import GrainwireError, NotFoundError, brief
from ..oms.fields import standard_type
from ..oms.grain import Grain, read_trusted
from ..oms.grain import address as address_of
from ..store.filter import Filter
from ..store.folder import DataFolder
from ..store.grains import CITES, DERIVES, Row
from ..store.mission_goals import addresses_in
from ..store.short_address import grains_starting_with

SHORT = 12  # digits of an address, as printed
_TYPED = re.compile(r"[\[(]?(?:(?:grain:)?sha256:)?([0-9a-f]{8,64})[\])]?")


def kind(grain: Grain) -> str:
    return standard_type(grain.fields["type"]) or str(grain.fields["type"])


def context_of(fields: Mapping[str, Any]) -> dict[str, Any]:
    return map_in(fields, "context")


def map_in(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    """An imported grain may deviate, so no field is sure to be of its kind."""
    return fields[name] if isinstance(fields.get(name), dict) else {}


def list_in(fields: Mapping[str, Any], name: str, of: type = dict) -> list[Any]:
    listed = fields.get(name)
    return [item for item in listed if isinstance(item, of)] if isinstance(listed, list) else []


def text_in(fields: Mapping[str, Any], name: str) -> str | None:
    return fields[name] if isinstance(fields.get(name), str) else None


def related(fields: Mapping[str, Any], *relations: str) -> list[str]:
    """The addresses in `related_to`: all, or those of these relations."""
    links = list_in(fields, "related_to")
    chosen = (link for link in links if not relations or link.get("relation_type") in relations)
    return addresses_in([link.get("hash") for link in chosen])


def provenance(method: str, *sources: str) -> list[dict[str, Any]]:
    return [{"source_hash": source, "method": method, "weight": 1.0} for source in sources]


def load(folder: DataFolder, address: str) -> Grain | None:
    data = folder.finding.grain(address)
    return read_trusted(data) if data else None


def grains(
    folder: DataFolder, wanted: Filter, *, newest: bool = False
) -> Generator[Grain, None, None]:
    with closing(folder.finding.query(wanted, newest=newest)) as found:
        yield from (read_trusted(one.grain) for one in found)


def citing(folder: DataFolder, *addresses: str) -> list[Row]:
    """The grains that name any of these, in the order of their arrival."""
    rows = {
        row.id: row
        for address in addresses
        for link in (CITES, DERIVES)
        for row in folder.grains.linking_to(address, link)
    }
    return [rows[number] for number in sorted(rows)]


def resolve(folder: DataFolder, named: object) -> str:
    """The address of a stored grain, from the thing itself, its address or the start of that."""
    text = getattr(named, "address", named)
    typed = isinstance(text, str) and _TYPED.fullmatch(text.strip().lower())
    if not typed:
        raise GrainwireError(f"{brief(text)} is not an address: give its first 8 to 64 digits")
    start = typed[1]
    found = (
        [start] if len(start) == 64 else list(map(address_of, grains_starting_with(folder, start)))
    )
    if len(found) > 1:
        raise GrainwireError(f"several addresses start with {start}: give more digits")
    if not (found and folder.finding.grain(found[0])):
        raise NotFoundError(f"no grain has the address {start}")
    return found[0]
