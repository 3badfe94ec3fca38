"""Who may take a grain out of force (OMS §23). Authority is a verified signature, never a claim.

A policy's `scope` is its own grain by default. `lineage` adds the grain's successors. `subtree`
adds those, and what derives from it within `MAX_HOPS`. An unknown mode is taken as locked.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import cose
from .did import Documents, SigningKey
from .errors import GrainError, brief
from .fields import standard_type
from .grain import Grain, address, encode, parents

Fields = Mapping[str, Any]

MAX_HOPS = 16
OPEN_MODES = ("open", "consent_cascade")
_APPROVAL = "application/vnd.grainwire.approval"
# What a goal's own transition may change. Anything else would let it shed its terms (§23.5).
TRANSITION_FIELDS = frozenset(
    (
        *("goal_state", "state_reason", "satisfaction_evidence", "progress", "output_grain"),
        *("created_at", "timestamp_ms", "system_valid_from", "author_did", "source_type"),
        *("derived_from", "provenance_chain", "supersession_justification", "supersession_auth"),
    )
)
_INHERITED = ("invalidation_policy", "allowed_transitions", "evidence_required")
# A subject has many facts of these relations side by side, so a newer one is another claim.
_CONSTRAINTS = ("constraint", "mg:prohibits", "mg:requires", "mg:avoids")


class Attempt(NamedTuple):
    """To supersede, contradict or delete `target`."""

    target: Grain
    by: Grain | None  # the grain that replaces or contradicts it
    justification: str | None
    now_ms: int
    documents: Documents


def policy_of(fields: Fields) -> Fields:
    default = "soft_locked" if fields["type"] == "consent" else "open"
    policy = fields.get("invalidation_policy", {"mode": default})
    return policy if isinstance(policy, dict) else {}  # with no mode it is locked


def mode_at(policy: Fields, now_ms: int) -> str:
    mode = policy.get("mode")
    if mode == "timed":
        until = policy.get("locked_until")
        over = isinstance(until, int | float) and now_ms >= until * 1000
        mode = policy.get("fallback_mode", "open") if over else None
    known = (*OPEN_MODES, "soft_locked", "quorum", "delegated", "hold")
    return str(mode) if mode in known else "locked"


def binds(policy: Fields, now_ms: int) -> bool:
    """Is it beyond an agent that has only its own key and its own reasons?"""
    return mode_at(policy, now_ms) not in (*OPEN_MODES, "soft_locked")


def is_safety_rule(fields: Fields, now_ms: int) -> bool:
    """A fact with a binding policy, whose relation or namespace says that it is a constraint."""
    says_so = fields.get("relation") in _CONSTRAINTS or "safety" in str(fields.get("namespace"))
    return standard_type(fields["type"]) == "fact" and says_so and binds(policy_of(fields), now_ms)


def reaches_derived(policy: Fields) -> bool:
    """An unknown scope is taken as the widest."""
    return policy.get("scope", "grain") not in ("grain", "lineage")


def reaches_successors(policy: Fields) -> bool:
    return bool(policy.get("scope", "grain") != "grain")


def authorised(policy: Fields) -> set[str]:
    listed = policy.get("authorized")
    return {did for did in listed if isinstance(did, str)} if isinstance(listed, list) else set()


def _approved_text(old_address: str, new_fields: Fields) -> bytes:
    bare = {name: value for name, value in new_fields.items() if name != "supersession_auth"}
    return f"{old_address} {address(encode(bare))}".encode()


def approve(old_address: str, new_fields: Fields, key: SigningKey) -> bytes:
    """Sign one approval of a change that needs several.

    It goes in the new grain's `supersession_auth`, for a policy of the mode `quorum`.
    """
    return cose.wrap(_approved_text(old_address, new_fields), key, _APPROVAL)


def _approvers(attempt: Attempt) -> set[str]:
    found = set()
    fields = attempt.by.fields if attempt.by else {}
    for approval in fields.get("supersession_auth", ())[:64]:
        try:
            envelope = cose.parse(approval if isinstance(approval, bytes) else b"")
            if envelope.payload == _approved_text(attempt.target.address, fields):
                found.add(cose.signer(envelope, attempt.documents))
        except GrainError:
            continue
    return found


def signed_for_this(attempt: Attempt, policy: Fields) -> bool:
    """An authorised signature counts only on a grain that is about the target."""
    by, target = attempt.by, attempt.target
    if by is None or by.signer not in authorised(policy):
        return False
    same_claim = target.fields.get("relation") not in _CONSTRAINTS and all(
        name in target.fields and by.fields.get(name) == target.fields[name]
        for name in ("type", "subject", "relation")
    )
    newer = by.time_ms >= target.time_ms
    return target.address in parents(by.fields) or (same_claim and newer and not parents(by.fields))


def refusal(policy: Fields, attempt: Attempt) -> str | None:
    """Why the policy forbids the attempt, or None."""
    mode = mode_at(policy, attempt.now_ms)
    if mode in OPEN_MODES:
        return None
    if mode == "soft_locked":
        given = attempt.justification or (
            attempt.by and attempt.by.fields.get("supersession_justification")
        )
        return None if isinstance(given, str) and given.strip() else "it needs a justification"
    if mode == "delegated":
        signed = signed_for_this(attempt, policy)
        return None if signed else "it needs a grain derived from it, signed by an authorised DID"
    if mode == "quorum":
        threshold = policy.get("threshold")
        count = len(_approvers(attempt) & authorised(policy))
        enough = type(threshold) is int and 1 <= threshold <= count
        return (
            None
            if enough
            else f"it needs {brief(threshold)} authorised signatures, and has {count}"
        )
    return "it is under a hold" if mode == "hold" else "it is locked"


def is_own_transition(holder: Fields, attempt: Attempt) -> bool:
    """Is this one of the changes of state that a protected goal leaves to the agent (§23.4)?"""
    old, new = attempt.target.fields, attempt.by.fields if attempt.by else {}
    if {standard_type(f.get("type", "")) for f in (holder, old, new)} != {"goal"}:
        return False
    allowed = holder.get("allowed_transitions")
    if not isinstance(allowed, list) or new.get("goal_state") not in allowed:
        return False
    changed = {name for name in {*old, *new} if old.get(name) != new.get(name)} - TRANSITION_FIELDS
    left_out = {name for name in _INHERITED if name not in new}  # it inherits them
    return changed <= left_out and mode_at(policy_of(holder), attempt.now_ms) != "hold"
