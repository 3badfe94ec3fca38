"""Whom a goal, a workflow or a safety rule concerns."""

from collections.abc import Mapping
from typing import Any

from ...oms.fields import standard_type
from ...oms.protection import policy_of

EVERYONE = "*"
_GOAL_FIELDS = ("delegate_to", "assigned_agent", "subject")


def addressee(fields: Mapping[str, Any], *, from_hub: bool = False) -> str | None:
    """A robot's name, a DID or `EVERYONE`. The hub's own workflows need name nobody."""
    kind = standard_type(fields["type"])
    if kind == "goal":
        named = next((fields[name] for name in _GOAL_FIELDS if fields.get(name)), None)
    elif kind == "workflow":
        named = fields.get("subject", EVERYONE if from_hub else None)
    elif kind == "fact" and policy_of(fields).get("mode") in ("locked", "delegated", "quorum"):
        named = fields.get("subject")
    else:
        return None
    return named if isinstance(named, str) else None
