"""The changes that a goal may make, and who may make them once it is delegated (OMS §8.7)."""

from typing import Any, NamedTuple

from ..oms.errors import GrainError
from ..oms.fields import standard_type
from ..oms.grain import Grain, parents
from ..oms.protection import TRANSITION_FIELDS, Fields
from .grains import Row
from .guard import Guard, denied, refusal

OPEN = ("active", "suspended")
TRANSITIONS = {"active": ("satisfied", "failed", "suspended"), "suspended": ("active", "failed")}
KEY = "gw:key:"  # starts the tag that holds a goal's key
RUNS = "gw:runs"  # the relation of the event that starts a run; its end supersedes it


class Delegation(NamedTuple):
    sender: str
    receiver: str


def addresses_in(named: object) -> list[str]:
    """Of one address or a list, each with or without `sha256:`."""
    return list(dict.fromkeys(parents({"derived_from": named})))


def is_goal(fields: Fields) -> bool:
    return standard_type(fields["type"]) == "goal"


def signer_of(guard: Guard, grain: Grain) -> str | None:
    """Checked afresh, since a stored grain does not carry it."""
    if grain.signer or grain.data[0] == 1:
        return grain.signer
    try:
        return guard.settings.read(grain.data, loose=True).signer
    except GrainError:
        return None


def terms_of(versions: list[Row]) -> dict[str, Any]:
    """A goal as it stands. What a later version leaves out, it keeps."""
    earlier = (item for row in versions[:-1] for item in row.grain.fields.items())
    return {k: v for k, v in earlier if k not in TRANSITION_FIELDS} | versions[-1].grain.fields


def state_of(last: Row) -> str:
    """From the last version that is here. A goal that was ended in any other way is `withdrawn`."""
    state = last.grain.fields.get("goal_state")
    return state if isinstance(state, str) and not last.state.system_valid_to else "withdrawn"


def state_at(guard: Guard, address: str) -> str | None:
    row = guard.grains.find(address)
    return state_of(guard.lineage(row)[-1]) if row else None


def waits_for(guard: Guard, terms: Fields) -> list[str]:
    """A dependency that is no address, or is not here, is not satisfied."""
    listed = terms.get("depends_on", [])
    return [
        str(named)
        for named in (listed if isinstance(listed, list) else [listed])
        if [state_at(guard, address) for address in addresses_in(named)] != ["satisfied"]
    ]


def delegation_of(guard: Guard, row: Row) -> Delegation | None:
    """The sender is whoever signed the version that first named this receiver."""
    if not is_goal(row.grain.fields):
        return None
    naming = None
    for version in guard.lineage(row):
        receiver = version.grain.fields.get("delegate_to")
        if receiver is not None and not (naming and receiver == naming.fields["delegate_to"]):
            naming = version.grain
    sender = naming and signer_of(guard, naming)
    return Delegation(sender, str(naming.fields["delegate_to"])) if naming and sender else None


def check_transition(guard: Guard, old: Row, new: Grain, *, is_history: bool) -> None:
    """Another store's history is taken as it happened, but a delegation binds it too."""
    is_delegation = is_goal(new.fields) and "delegate_to" in new.fields and signer_of(guard, new)
    if is_delegation and old.grain.address not in parents(new.fields):
        raise denied(new.address, "a signed delegation supersedes only what it is derived from")
    if not is_goal(old.grain.fields):
        return
    address, terms = old.grain.address, terms_of(guard.lineage(old))
    if delegation := delegation_of(guard, old):
        _check_party(address, terms, new, signer_of(guard, new), delegation)
    before, after = terms.get("goal_state"), new.fields.get("goal_state")
    if is_history or not is_goal(new.fields) or before == after:
        return
    if after not in TRANSITIONS.get(str(before), ()):
        reason = f"a goal that is {before} cannot become {after}"
        raise refusal("ERR_INVALIDATION_DENIED", address, reason)
    if after in ("active", "satisfied") and (unmet := waits_for(guard, terms)):
        reason = f"this goal depends on {unmet[0]}, which is not satisfied"
        raise refusal("ERR_INVALIDATION_DENIED", address, reason)
    if after == "satisfied" and type(needed := terms.get("evidence_required")) is int:
        guard.check_evidence(address, new.fields, needed)


def _check_party(
    address: str, terms: Fields, new: Grain, signer: str | None, delegation: Delegation
) -> None:
    if signer not in delegation or address not in parents(new.fields):
        raise denied(address, "it needs a grain derived from it, signed by its sender or receiver")
    changed = {name for name, value in new.fields.items() if terms.get(name) != value}
    if signer != delegation.sender and (changed := changed - TRANSITION_FIELDS):
        raise denied(address, f"only its sender may change its {min(changed)}")
