"""Safety rules: facts whose policy the robot cannot meet. A rule only ever adds to the others.

So a newer fact that says otherwise is stored and is no rule, and one that is locked too is one more
rule. One that claims `replaces` or `contradicts` with no authorised signature is not listed.

The store holds the policy, so every way in meets it. It refuses to supersede, contradict, retract
or delete a rule, by an import too, or to supersede another grain with one derived from it.
Retention and a withdrawn consent leave it. An authorised did:web's document cannot be replaced by
one that adds a key; the first is taken on trust, so `lay_down` wants it to be there already.

More holds for a fact whose relation is `constraint`, `mg:prohibits`, `mg:requires` or `mg:avoids`,
or whose namespace contains `safety`. It refuses the erasure of a person, as a hold does, so a rule
should have no `user_id`. A new version with no policy keeps the old one's. For those relations, a
signature counts only on a grain derived from the rule.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

from ..oms.did import SigningKey
from ..oms.errors import GrainwireError
from ..oms.protection import authorised, binds, mode_at, policy_of
from ..store.criteria import Criterion, Written, criteria_of
from ..store.goals import signer_of
from ..store.grains import Row
from ..store.limits import rules_that_bind
from ..store.replication import EVERYONE
from ..store.storage import Storage
from ..times import now_ms
from .delegation import checked_did
from .judging import several
from .logbook import Logbook, checked_text
from .records import list_in, related, resolve, text_in

_NAMESPACE = "robotics:safety"


class Rule(NamedTuple):
    """A safety rule, from `Robot.rule`.

    `subject` is the robot's name, or * for all. `mode` is that of its policy, such as `locked`.
    """

    address: str
    subject: str
    relation: str
    text: str
    mode: str
    authorized: list[str]  # who may change a delegated one
    reason: str | None
    limits: list[dict[str, Any]]  # as in `criteria_structured`
    signer: str | None
    time_ms: int


def rules_in_force(storage: Storage) -> list[Rule]:
    """In the order in which they came to this store, whatever dates they claim."""
    found = _protected(storage)
    rules = {rule.address: rule for rule, _ in found}

    def has_no_right(rule: Rule, row: Row) -> bool:
        claimed = filter(None, map(rules.get, related(row.grain.fields, "replaces", "contradicts")))
        return any(rule.signer not in older.authorized for older in claimed)

    return [rule for rule, row in found if not has_no_right(rule, row)]


def _protected(storage: Storage) -> list[tuple[Rule, Row]]:
    now = now_ms()
    return [(_rule(storage, r, now), r) for r in rules_that_bind(storage, now)]


def list_rules(storage: Storage) -> list[dict[str, Any]]:
    with storage.database.snapshot():
        return [rule._asdict() for rule in rules_in_force(storage)]


def _rule(storage: Storage, row: Row, now: int) -> Rule:
    fields = row.grain.fields
    policies = (policy_of(holder.grain.fields) for holder in storage.guard.holders(row).values())
    binding = [policy for policy in policies if binds(policy, now)]
    policy = next((p for p in binding if mode_at(p, now) == "locked"), binding[0])
    return Rule(
        address=row.grain.address,
        subject=str(fields.get("subject", "")),
        relation=str(fields.get("relation", "")),
        text=str(fields.get("object", "")),
        mode=mode_at(policy, now),
        authorized=sorted(authorised(policy)),
        reason=text_in(policy, "protection_reason"),
        limits=list_in(fields, "criteria_structured"),
        signer=signer_of(storage.guard, row.grain),
        time_ms=row.grain.time_ms,
    )


def lay_down(
    log: Logbook,
    text: str,
    subject: str,
    limit: Written | Iterable[Written] | None,
    changed_by: str | Iterable[str],
    reason: str | None,
    key: SigningKey | None,
) -> Rule:
    """The same rule again is the one that is there."""
    with log.writing() as storage:
        dids = sorted({checked_did(storage, did) for did in several(changed_by)})
        if {log.did, storage.keys.gateway_did} & set(dids):
            raise GrainwireError("a robot cannot be the one who may change its own safety rule")
        policy = {"mode": "delegated" if dids else "locked", "scope": "lineage"}
        terms = policy | {"authorized": dids or None, "protection_reason": reason}
        fields = _claim(text, limit) | {"subject": subject, "invalidation_policy": terms}
        new = log.sign(fields, key)
        for row in storage.guard.rules(now_ms()):
            # An engineer's change stands when the program that made the rule starts again.
            first = storage.guard.lineage(row)[0].grain.fields
            if all(first.get(name) == new.fields.get(name) for name in fields):
                return _rule(storage, row, now_ms())
        storage.writing.put(new)
        return _rule(storage, storage.writing.row(new.address), now_ms())


def change_rule(
    log: Logbook,
    rule: object,
    text: str,
    limit: Written | Iterable[Written] | None,
    key: SigningKey | None,
) -> Rule:
    """It is the store that refuses, by the rule's policy."""
    with log.writing() as storage:
        old = storage.guard.lineage(storage.writing.row(resolve(storage, rule)))[-1].grain
        if old.address not in (row.grain.address for row in storage.guard.rules(now_ms())):
            raise GrainwireError(f"{old.address} is not a rule in force")
        kept = ["subject", "relation", "namespace", "invalidation_policy"]
        kept += [] if limit else ["criteria_structured"]
        fields = _claim(text, limit) | {name: old.fields.get(name) for name in kept}
        new = log.write(fields | {"derived_from": [old.address]}, old.address, key)
        return _rule(storage, storage.writing.row(new.address), now_ms())


def _claim(text: str, limit: Written | Iterable[Written] | None) -> dict[str, Any]:
    return {
        "type": "fact",
        "relation": "constraint",
        "object": checked_text("a rule", text),
        "criteria_structured": [one.fields() for one in criteria_of(limit)] or None,
        "confidence": 1.0,
        "source_type": "user_explicit",
        "namespace": _NAMESPACE,
    }


def binds_robot(log: Logbook, subject: str) -> bool:
    return not log.is_named or subject in (log.name, log.did, EVERYONE)


def limits_on(log: Logbook, metrics: Container[str]) -> list[tuple[Rule, Criterion]]:
    """A limit that is not valid cannot be removed, so it stops only the questions on its metric."""
    with log.reading() as storage:
        rules = [rule for rule, _ in _protected(storage)]  # even a false rival can only tighten
    own = [rule for rule in rules if binds_robot(log, rule.subject)]
    return [
        (rule, limit)
        for rule in own
        for limit in criteria_of(one for one in rule.limits if text_in(one, "metric") in metrics)
    ]


def permits(log: Logbook, values: Mapping[str, object]) -> bool:
    limits = [limit for _, limit in limits_on(log, values)]
    if unknown := values.keys() - {limit.metric for limit in limits}:
        raise GrainwireError(f"no rule in force has a limit on {min(unknown)}")
    return all(limit.is_met_by(values[limit.metric]) for limit in limits)


def with_limits(rule: Mapping[str, Any]) -> str:
    """The words of one from `list_rules`, and what `permits` holds a robot to."""
    try:
        limits = " and ".join(map(str, criteria_of(rule["limits"])))
    except GrainwireError as error:
        limits = f"its limit is not valid: {error}"
    return f"{rule['text']} ({limits})" if limits else str(rule["text"])
