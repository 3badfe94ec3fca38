"""A grain from the hub with what must travel with it, fetched before any local lock is taken."""

from typing import NamedTuple

from ..mission.tracing import closure
from ..oms.fields import standard_type
from ..oms.grain import read_trusted
from ..store.filter import columns
from ..store.grains import Row, State
from ..store.hub.folder import HubFolder
from ..store.hub.members import Member


class Version(NamedTuple):
    address: str
    data: bytes
    holder: int  # the gateway that had it first
    states: list[tuple[int, State]]  # what each gateway says of it


class Parcel(NamedTuple):
    versions: list[Version]  # of the grain itself, oldest first, with any rivals
    attached: list[Version]  # such as a goal's workflows and evidence


def fetch(hub: HubFolder, me: Member, address: str, *, whole: bool) -> Parcel:
    """`whole` brings the earlier versions too. Personal data never travels between gateways."""
    with hub.database.snapshot():
        row = hub.grains.find(address)
        if row is None or row.key_id:
            return Parcel([], [])
        first = hub.guard.lineage(row)[0] if whole else row
        versions = _following(hub, [first.grain.address, address])
        named = [state.invalidated_by for one in versions for _, state in one.states]
        if _is_goal(row):
            named += closure(hub, address)
        own = {version.address for version in versions}
        attached = _following(hub, [other for other in named if other], own)
        # A board's grain must be there before its upgraded one, which then stands for both.
        attached.sort(key=lambda one: bool(columns(read_trusted(one.data).fields)["device"]))
        erased = hub.news.erased_by(me, own | {version.address for version in attached})
    return Parcel(*([v for v in part if v.address not in erased] for part in (versions, attached)))


def _is_goal(row: Row) -> bool:
    return standard_type(row.grain.fields["type"]) == "goal"


def _following(
    hub: HubFolder, starts: list[str], left_out: set[str] | None = None
) -> list[Version]:
    """These grains, each followed by its successors on any gateway."""
    found: dict[str, Version] = {}
    stack = starts[::-1]
    while stack:
        address = stack.pop()
        if address in found or address in (left_out or ()):
            continue
        if copies := hub.grains.copies(address):
            if any(copy.row.key_id for copy in copies):
                continue
            first = min(copies, key=lambda copy: copy.row.stored_ms)
            states = [(copy.gateway, copy.row.state) for copy in copies]
            found[address] = Version(address, first.row.grain.data, first.gateway, states)
            stack += [state.superseded_by for _, state in states[::-1] if state.superseded_by]
        elif held := hub.lookup.reading(bytes.fromhex(address)):
            found[address] = Version(address, *held, [])
    return list(found.values())
