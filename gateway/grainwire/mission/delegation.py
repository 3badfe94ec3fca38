"""Whose a goal is. A delegation counts by its signature, never by what it claims (OMS §6.11).

Whenever a receiver acts on a goal, however it arrived, the goal must be signed by the DID that it
claims, that DID must be trusted, and `delegation_expiry` must not have passed. `delegation_depth`
and `authorized_tools` are checked when it delegates on, or runs a workflow.
"""

from ..oms.did import public_keys
from ..oms.errors import GrainError, GrainwireError, brief
from ..oms.grain import Grain, parents
from ..store.goals import OPEN, delegation_of, is_goal, signer_of
from ..store.storage import Storage
from ..times import now_ms
from .goal_graph import StoredGoal
from .logbook import Logbook
from .records import SHORT

_TRUSTED = "delegators"


def _refused(reason: str) -> GrainError:
    return GrainError("ERR_INTEGRITY", reason)


def checked_did(storage: Storage, did: object) -> str:
    if not (isinstance(did, str) and did.strip().startswith("did:")):
        raise GrainwireError(f"{brief(did)} is not a DID; `grainwire key did` prints a robot's")
    public_keys(did.strip(), storage.settings.documents())
    return did.strip()


def trusted(storage: Storage) -> list[str]:
    return list(storage.settings.get(_TRUSTED, []))


def set_trust(storage: Storage, did: str, is_trusted: bool) -> None:
    with storage.database.transaction():
        known = trusted(storage)
        if is_trusted != (did.strip() in known):
            others = [one for one in known if one != did.strip()]
            storage.settings.set(_TRUSTED, others + [checked_did(storage, did)] * is_trusted)


def check_delegation(storage: Storage, grain: Grain) -> None:
    """For a grain that arrives. Whether its sender is trusted is asked when the robot acts."""
    fields = grain.fields
    if not is_goal(fields) or "delegate_to" not in fields:
        return
    signer, name = signer_of(storage.guard, grain), f"the delegation {grain.address[:SHORT]}"
    if signer is None:
        raise _refused(f"{name} is not signed")
    sender = fields.get("delegate_from", signer)
    is_answer = parents(fields) and signer == fields["delegate_to"]
    if not (signer == sender or is_answer) or fields.get("author_did", signer) != signer:
        raise _refused(f"{name} is signed by {signer}, and claims to be another's")


def check_may_act(log: Logbook, goal: StoredGoal, *, does_the_work: bool) -> None:
    """Its receiver does a delegated goal. Its sender may only suspend, resume or fail it."""
    receiver = goal.terms.get("delegate_to")
    if receiver is None:
        return
    delegation = delegation_of(log.storage.guard, goal.versions[-1])
    if receiver != log.did:
        if does_the_work or (delegation and delegation.sender != log.did):
            raise GrainwireError(f"{goal} is delegated to {receiver}")
        return
    if delegation is None:
        raise _refused(f"{goal} is delegated to this robot, but is not signed")
    for version in goal.versions:
        check_delegation(log.storage, version.grain)
    if delegation.sender not in (log.did, *trusted(log.storage)):
        raise _refused(
            f"{goal} comes from {delegation.sender}, which is not trusted:"
            " see `grainwire goal trust`"
        )
    expiry = goal.terms.get("delegation_expiry")
    if does_the_work and goal.state in OPEN and type(expiry) is int and now_ms() >= expiry:
        raise GrainwireError(f"the delegation of {goal} has expired")


def is_own(log: Logbook, goal: StoredGoal) -> bool:
    """Is it for this robot to take up unasked? One with no name takes all that is local."""
    if "delegate_to" in goal.terms:
        try:
            check_may_act(log, goal, does_the_work=True)
        except GrainwireError:
            return False
        return True
    addressee = goal.terms.get("assigned_agent", goal.terms.get("subject"))
    if addressee in (log.name, log.did):
        return True
    is_anyones = addressee is None or not (log.is_named or "assigned_agent" in goal.terms)
    return is_anyones and signer_of(log.storage.guard, goal.versions[0].grain) in (None, log.did)
