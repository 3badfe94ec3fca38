"""A grain's state to and from a manifest entry. An entry passes the same policies as any change.

Beside OMS's `sb`, `svt` and `vstatus`, an entry may have `ct` (contradicted), `gw:why` (the
justification), `gw:by` (the grain that contradicted it or lifted its hold) and `gw:lifted`.
"""

from typing import Any

from ..oms.errors import GrainError, brief
from ..oms.grain import Grain, parse_address
from ..store.grains import STATUSES, State
from ..store.storage import Storage
from .records import ManifestEntry, damaged
from .vectors import vectors_in

_KEYS = {
    "ct": ("contradicted", bool),
    "gw:by": ("invalidated_by", str),
    "gw:lifted": ("hold_lifted", bool),
    "gw:why": ("justification", str),
    "sb": ("superseded_by", str),
    "svt": ("system_valid_to", int),
    "vstatus": ("verification_status", str),
}


def entry_of(address: str, state: State) -> ManifestEntry:
    values = {key: getattr(state, name) for key, (name, _) in _KEYS.items()}
    return ManifestEntry(
        address, {k: v for k, v in values.items() if v not in (None, False, "unverified")}
    )


def state_of(entry: ManifestEntry) -> State:
    values: dict[str, Any] = {}
    for key, (name, kind) in _KEYS.items():
        if (value := entry.state.get(key)) is not None:
            if (
                type(value) is not kind
                or (key == "svt" and isinstance(value, int) and not 0 < value < 2**62)
                or (key == "vstatus" and value not in STATUSES)
            ):
                raise damaged(f"the manifest's {key} for {brief(entry.address)} is not valid")
            values[name] = value
    state = State(**values)
    for address in (entry.address, state.superseded_by, state.invalidated_by):
        if address is not None:
            parse_address(address)
    vectors_in(entry)  # so that a damaged one is met before anything is stored
    return state


def apply(storage: Storage, address: str, state: State) -> None:
    writing, why, ended = storage.writing, state.justification, state.system_valid_to

    def stored(other: str | None) -> Grain | None:
        data = other and storage.queries.grain(other)
        return storage.settings.read(data, loose=True) if data else None

    if storage.queries.grain(address) is None:
        return
    by, successor = stored(state.invalidated_by), stored(state.superseded_by)
    known = writing.row(address).state
    if state.hold_lifted and by and not known.hold_lifted:
        writing.lift_hold(address, by)
    changes: dict[str, Any] = {"contradicted": True} if state.contradicted else {}
    if state.verification_status != "unverified":
        changes["verification_status"] = state.verification_status
    if successor:
        writing.supersede(address, successor, why, ended)
    elif state.superseded_by and known.superseded_by not in (None, state.superseded_by):
        raise GrainError("ERR_INVALIDATION_DENIED", f"{address} is already superseded")
    elif state.superseded_by or ended:
        changes["superseded_by"] = state.superseded_by or known.superseded_by
        changes["system_valid_to"] = known.system_valid_to or ended or 1
    if changes:
        writing.contradict(address, by, why, ended, **changes)
