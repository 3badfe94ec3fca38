"""Finds every policy that covers a grain, and asks each one."""

from collections.abc import Iterator

from ..oms import protection
from ..oms.errors import GrainError
from ..oms.fields import standard_type
from ..oms.grain import Grain, parents
from ..oms.protection import MAX_HOPS, Attempt, Fields, is_safety_rule, mode_at, policy_of
from .filter import tags
from .grains import Grains, Row
from .readings.merging import Readings
from .settings import YEAR_MS, Settings


def refusal(code: str, address: str, reason: str) -> GrainError:
    error = GrainError(code, reason)
    error.address = address  # for the audit chain
    return error


def denied(address: str, reason: str) -> GrainError:
    return refusal("ERR_INVALIDATION_DENIED", address, f"{address} is protected: {reason}")


class Guard:
    def __init__(self, grains: Grains, readings: Readings, settings: Settings) -> None:
        self.grains = grains
        self._readings = readings
        self.settings = settings

    def check(self, row: Row, attempt: Attempt, *, supersedes: bool = False) -> str | None:
        """Raises unless the attempt is allowed. Returns the goal whose policy passes on."""
        holders = self.holders(row)
        if supersedes and attempt.by:  # chain injection (§23.7): whatever their scope
            holders |= {
                r.grain.address: r for r in self._ancestors(attempt.by) if not r.state.hold_lifted
            }
        inherits = None
        for address, holder in holders.items():
            fields = holder.grain.fields
            reason = protection.refusal(policy_of(fields), attempt)
            if reason is None:
                continue
            own_goal = supersedes and address in (row.grain.address, row.state.inherits)
            between = (
                supersedes and row.state.inherits and holder.state.inherits == row.state.inherits
            )
            if not ((own_goal or between) and protection.is_own_transition(fields, attempt)):
                where = "" if holder.id == row.id else f"by the policy of {address}, "
                raise denied(row.grain.address, where + reason)
            self._check_evidence(holder.grain, attempt)
            inherits = row.state.inherits or row.grain.address
        return inherits

    def holders(self, row: Row) -> dict[str, Row]:
        """The grains whose policies cover this one, itself included."""
        goal = self.grains.find(row.state.inherits) if row.state.inherits else None
        found = [row, goal] if goal else [row]
        found += [
            r
            for r in self._ancestors(row.grain)
            if protection.reaches_derived(policy_of(r.grain.fields))
        ]
        found += [
            r for r in self.lineage(row) if protection.reaches_successors(policy_of(r.grain.fields))
        ]
        return {r.grain.address: r for r in found if not r.state.hold_lifted}

    def binds_successors(self, row: Row) -> bool:
        policies = (policy_of(holder.grain.fields) for holder in self.holders(row).values())
        return any(map(protection.reaches_successors, policies))

    def safety_rule(self, row: Row, now_ms: int) -> Row | None:
        """The safety rule that this fact is, or whose protection it has."""
        if standard_type(row.grain.fields["type"]) != "fact":
            return None
        holders = self.holders(row).values()
        return next((r for r in holders if is_safety_rule(r.grain.fields, now_ms)), None)

    def rules(self, now_ms: int) -> list[Row]:
        """The facts in force that a policy keeps from the agent, in the order of their arrival."""
        found = {}
        for protected in self.grains.protected_facts():
            if "invalidation_policy" not in protected.grain.fields:
                continue
            versions = self.lineage(protected)
            row = versions[-1]
            policies = (policy_of(holder.grain.fields) for holder in self.holders(row).values())
            if not row.state.system_valid_to and any(protection.binds(p, now_ms) for p in policies):
                found[versions[0].id] = row
        return [found[first] for first in sorted(found)]

    def lineage(self, row: Row) -> list[Row]:
        """The supersession chain that a grain is in, oldest first.

        On a hub it may be a loop, closed by gateways that were apart.
        """
        seen = {row.grain.address}
        chain, earlier = [row], [row]
        while (address := chain[-1].state.superseded_by) and address not in seen:
            seen.add(address)
            chain += filter(None, [self.grains.find(address)])
        for member in earlier:
            for older in self.grains.superseded_by(member.grain.address):
                if older.grain.address not in seen:
                    seen.add(older.grain.address)
                    earlier.append(older)
        return earlier[:0:-1] + chain

    def kept_by_law(self, row: Row, now_ms: int) -> str | None:
        """What outranks even a request for erasure."""
        if any(
            mode_at(policy_of(r.grain.fields), now_ms) == "hold" for r in self.holders(row).values()
        ):
            return "it is under a hold"
        if not row.state.system_valid_to and self.safety_rule(row, now_ms):
            return "it is a safety rule in force"
        fields, preset = row.grain.fields, self.settings.preset()
        own = fields.get("retention_policy")
        years = own.get("minimum_retention_years", 0) if isinstance(own, dict) else 0
        years = years if isinstance(years, int | float) else 0
        if preset.keep_tags is None or any(
            tag.startswith(preset.keep_tags) for tag in tags(fields)
        ):
            years = max(years, preset.keep_years)
        too_soon = (
            years > 0 and now_ms < max(row.grain.time_ms, row.grain.created_ms) + years * YEAR_MS
        )
        return f"it must be kept for {years} years" if too_soon else None

    def check_removal(self, row: Row, attempt: Attempt) -> None:
        """Deleting takes a grain out of force as surely as superseding does."""
        if reason := self.kept_by_law(row, attempt.now_ms):
            raise denied(row.grain.address, reason)
        if row.grain.fields["type"] == "consent":
            raise denied(row.grain.address, "consents are kept until their subject is erased")
        self.check(row, attempt)

    def _ancestors(self, grain: Grain) -> Iterator[Row]:
        seen: set[str] = set()
        generation = set(parents(grain.fields))
        for _ in range(MAX_HOPS):
            seen |= generation
            rows = list(filter(None, map(self.grains.find, sorted(generation))))
            yield from rows
            generation = {parent for row in rows for parent in parents(row.grain.fields)} - seen

    def _check_evidence(self, goal: Grain, attempt: Attempt) -> None:
        new = attempt.by.fields if attempt.by else {}
        if new["goal_state"] != "satisfied":
            return
        needed = goal.fields.get("evidence_required", 1)
        self.check_evidence(attempt.target.address, new, needed if type(needed) is int else 1)

    def check_evidence(self, goal: str, satisfied: Fields, needed: int) -> None:
        named = parents({"derived_from": satisfied.get("satisfaction_evidence")})
        count = sum(
            bool(self.grains.find(a) or self._readings.grain(bytes.fromhex(a))) for a in set(named)
        )
        if count < needed:
            reason = (
                f"this goal needs {needed} stored grains as satisfaction_evidence, and has {count}"
            )
            raise refusal("ERR_EVIDENCE_REQUIRED", goal, reason)
