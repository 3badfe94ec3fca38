"""Finding grains by the start of their address."""

from typing import TYPE_CHECKING

from ..oms.grain import address

if TYPE_CHECKING:
    from .folder import DataFolder

SHORTEST = 8  # hex digits
_ENOUGH = 5  # to show that a prefix is ambiguous


def address_range(prefix: str) -> tuple[bytes, bytes]:
    return bytes.fromhex(prefix.ljust(64, "0")), bytes.fromhex(prefix.ljust(64, "f"))


def grains_starting_with(folder: "DataFolder", prefix: str) -> list[bytes]:
    """Whole grains and boards' readings. `prefix` is 8 to 64 lowercase hex digits."""
    with folder.database.snapshot():
        rows = folder.grains.select(
            f"address BETWEEN ? AND ? LIMIT {_ENOUGH}", *address_range(prefix)
        )
        found = [row.grain.data for row in rows]
        found += folder.lookup.starting_with(bytes.fromhex(prefix[:SHORTEST]))
    return [data for data in dict.fromkeys(found) if address(data).startswith(prefix)][:_ENOUGH]
