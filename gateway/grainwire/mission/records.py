"""Finding and reading grains, the same on a gateway and on a hub."""

from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from ..oms.errors import GrainwireError, NotFoundError, brief
from ..oms.fields import standard_type
from ..oms.grain import Grain, read_trusted
from ..store.filter import Filter
from ..store.goals import addresses_in
from ..store.grains import CITES, DERIVES, Row
from ..store.queries import typed_address
from ..store.storage import Storage

SHORT = 12  # digits of an address, as printed


def kind(grain: Grain) -> str:
    return standard_type(grain.fields["type"]) or str(grain.fields["type"])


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


def load(storage: Storage, address: str) -> Grain | None:
    data = storage.queries.grain(address)
    return read_trusted(data) if data else None


def grains(
    storage: Storage, wanted: Filter, *, newest: bool = False
) -> Generator[Grain, None, None]:
    with closing(storage.queries.query(wanted, newest=newest)) as found:
        yield from (read_trusted(one.grain) for one in found)


def citing(storage: Storage, *addresses: str) -> list[Row]:
    """The grains that name any of these, in the order of their arrival."""
    rows = {
        row.id: row
        for address in addresses
        for link in (CITES, DERIVES)
        for row in storage.grains.linking_to(address, link)
    }
    return [rows[number] for number in sorted(rows)]


def resolve(storage: Storage, named: object) -> str:
    """The address of a stored grain, from the thing itself, its address or the start of that."""
    text = getattr(named, "address", named)
    if not (start := typed_address(text)):
        raise GrainwireError(f"{brief(text)} is not an address: give its first 8 to 64 digits")
    whole = storage.queries.whole_address(start)
    if not (whole and storage.queries.grain(whole)):
        raise NotFoundError(f"no grain has the address {start}")
    return whole
