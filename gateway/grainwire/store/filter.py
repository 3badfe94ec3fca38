"""What a query asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..oms.fields import context_of, standard_type

# The fields that a filter compares whole. Each is also a column of `grains` in both databases,
# an option of the commands, and a parameter over HTTP. A new one goes at the end.
EXACT = (
    *("type", "namespace", "subject", "relation", "object"),
    *("observer_id", "observer_type", "frame_id", "sync_group", "device"),
    *("session_id", "run_id", "place"),
)
STAMPED = ("device", "place")  # those that the gateway adds to `context`, after "gw:"
# Those that the commands and HTTP offer as they are. The others have names of their own there.
BY_OWN_NAME = tuple(name for name in EXACT if name not in ("type", "device", "observer_id"))


@dataclass(frozen=True)
class Filter:
    device: str | None = None
    observer_id: str | None = None
    observer_type: str | None = None
    since_ms: int | None = None  # inclusive
    until_ms: int | None = None  # exclusive
    type: str | None = None
    namespace: str | None = None
    subject: str | None = None
    relation: str | None = None
    object: str | None = None
    frame_id: str | None = None
    sync_group: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    place: str | None = None
    tags: tuple[str, ...] = ()  # all of them
    user_id: str | None = None
    as_of_ms: int | None = None
    superseded: bool = False  # whether to include what is no longer in force

    def exact(self) -> dict[str, str]:
        return {name: value for name in EXACT if (value := getattr(self, name)) is not None}

    def matches(self, fields: Mapping[str, Any]) -> bool:
        """On everything but time and state."""
        return (
            self.exact().items() <= columns(fields).items()
            and set(self.tags) <= tags(fields)
            and self.user_id in (None, fields.get("user_id"))
        )


def columns(fields: Mapping[str, Any]) -> dict[str, str | None]:
    context = context_of(fields)
    found = {"namespace": "shared", **fields}
    found["type"] = standard_type(fields["type"]) or fields["type"]
    for name in STAMPED:
        found[name] = context.get("gw:" + name)
    return {name: found[name] if isinstance(found.get(name), str) else None for name in EXACT}


def tags(fields: Mapping[str, Any]) -> set[str]:
    listed = fields.get("structural_tags")
    return {tag for tag in listed if isinstance(tag, str)} if isinstance(listed, list) else set()
