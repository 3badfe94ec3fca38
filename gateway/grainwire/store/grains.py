"""Whole grains as rows: what they are found by, their state, and what a database does for them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

from ..oms.grain import Grain, parents, read_trusted
from .filter import EXACT, Filter, columns, tags
from .vault import Vault
from .words import unmarked

STATUSES = ("unverified", "verified", "contested", "retracted")
RowOrder = Literal["arrival", "address", "oldest", "newest"]
Only = Literal["private", "changed"] | None
DERIVES, CITES = 0, 1  # kinds of link
_ADDRESS = re.compile(r"(?:(?:grain:|cas://)?sha256:)?([0-9a-f]{64})")
_PLAIN = b"\x01\x00"  # starts a grain whose texts stand in its bytes as they are
_HEX_AS_ZEROS, _AN_ADDRESS = bytes.maketrans(b"123456789abcdef", b"0" * 15), b"0" * 64
_NUMBER = re.compile(r"[-\d.]*")
_SEARCHED = (
    *("subject", "relation", "object", "content", "description", "conclusion", "name"),
    *("instructions", "when_to_use", "tool_name", "tool_description", "criteria", "state_reason"),
    *("structural_tags", "embedding_text", "plan", "nodes", "steps", "trigger"),
)
# A policy's key in either encoding, its full name, or a compressed payload that may hide it.
POLICY_MARKS = (b"\xa2ip", b"\x62ip", b"invalidation_policy", b"\x28\xb5\x2f\xfd")


class State(NamedTuple):
    """The index layer (OMS §5.6)."""

    superseded_by: str | None = None
    system_valid_to: int | None = None
    contradicted: bool = False
    verification_status: str = "unverified"
    invalidated_by: str | None = None  # the grain that contradicted it, or lifted its hold
    justification: str | None = None
    inherits: str | None = None  # the protected goal whose policy it has by a transition
    hold_lifted: bool = False
    is_source: bool = False  # a board's grain, which queries leave to its upgraded one

    def changes(self) -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}


class Row(NamedTuple):
    id: int
    key_id: str | None
    stored_ms: int
    grain: Grain
    state: State


def strings(value: Any, shortest: int = 0) -> list[str]:
    if not isinstance(value, (dict, list)):
        return [value] if isinstance(value, str) and len(value) >= shortest else []
    found = []
    for item in value.values() if isinstance(value, dict) else value:
        if (kind := type(item)) is str:
            if len(item) >= shortest:
                found.append(item)
        elif kind is not float and kind is not int:
            found += strings(item, shortest)
    return found


def searched_texts(fields: Mapping[str, Any]) -> dict[str, str]:
    texts = {}
    for name in _searched(tuple(fields)):
        if text := value if type(value := fields[name]) is str else " ".join(strings(value)):
            texts[name] = text
    return texts


@lru_cache(maxsize=64)
def _searched(names: tuple[str, ...]) -> list[str]:
    return [name for name in _SEARCHED if name in names]


def links(grain: Grain) -> set[tuple[int, bytes]]:
    """Every address that a grain names, wherever it stands, counts as a citation."""
    if grain.data[:2] == _PLAIN and _AN_ADDRESS not in grain.data.translate(_HEX_AS_ZEROS):
        return set()
    long = strings(grain.fields, len(_AN_ADDRESS))
    cited = {found[1] for found in map(_ADDRESS.fullmatch, long) if found}
    derived = cited.intersection(parents(grain.fields)) if "derived_from" in grain.fields else ()
    return {(DERIVES if text in derived else CITES, bytes.fromhex(text)) for text in cited}


def indexed(grain: Grain, private: bool) -> tuple[list[str | None], set[str], str]:
    """The columns, tags and words that a grain is found by. A private one shows only its type."""
    found = columns(grain.fields)
    if private:
        return [found["type"], *[None] * (len(EXACT) - 1)], set(), ""
    is_number = found["type"] == "observation" and _NUMBER.fullmatch(found["object"] or "")
    wordless = is_number and grain.fields.get("relation") == "mg:perceives"
    words = "" if wordless else " ".join(searched_texts(grain.fields).values())
    return list(found.values()), tags(grain.fields), words


def fingerprint(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


class StoredState(NamedTuple):
    state: bytes | None = None
    successor: bytes | None = None
    ended_ms: int | None = None
    is_source: int = 0


UNCHANGED = fingerprint(*StoredState())  # of a grain whose state has never changed


def words_of(text: str) -> list[str]:
    """As a hub's index has them, and for Latin letters SQLite's: with no case and no marks."""
    return re.findall(r"[^\W_]+", unmarked(text).lower())


def address_range(prefix: str) -> tuple[bytes, bytes]:
    return bytes.fromhex(prefix.ljust(64, "0")), bytes.fromhex(prefix.ljust(64, "f"))


def opened_row(
    vault: Vault, row_id: int, key_id: str | None, stored_ms: int, blob: bytes, state: bytes | None
) -> Row | None:
    """A row whose key has been destroyed is as good as gone."""
    if not (data := vault.open(key_id, blob)):
        return None
    known = json.loads(vault.open(key_id, state) or b"{}") if state else {}
    return Row(row_id, key_id, stored_ms, read_trusted(data), State(**known))


def stored_state(vault: Vault, key_id: str | None, state: State) -> StoredState:
    data = vault.seal(key_id, json.dumps(state.changes()).encode())
    successor = bytes.fromhex(state.superseded_by) if state.superseded_by else None
    return StoredState(data, successor, state.system_valid_to, int(state.is_source))


class Grains(Protocol):
    """Where a database keeps whole grains. Each change also enters the audit chain."""

    def count(self) -> int: ...

    def find(self, address: str) -> Row | None: ...

    def starting_with(self, prefix: str, limit: int) -> list[Row]: ...

    def under_key(self, key_id: str) -> list[Row]: ...

    def locked(self) -> dict[str, int]:
        """For each key that is missing or damaged, but not destroyed: how many grains need it."""
        return {}

    def naming(self, person: str) -> Iterator[Row]:
        """Every grain that `erasure.names` takes for this person's, among others."""
        return self.matching(Filter(superseded=True), "arrival")

    def linking_to(self, address: str, kind: int) -> list[Row]: ...

    def is_cited(self, address: str) -> bool: ...

    def superseded_by(self, address: str) -> list[Row]: ...

    def protected_facts(self) -> list[Row]:
        """Every fact that has a policy, among a few that have none. No index can hide one."""

    def checkpoints(self) -> Iterator[Row]:
        """The State grains in force, the last stored first."""

    def matching(self, wanted: Filter, order: RowOrder, only: Only = None) -> Iterator[Row]:
        """Without a board's grain that its upgraded one stands for."""

    def count_matching(self, wanted: Filter) -> int: ...

    def with_words(self, words: list[str], wanted: Filter, end: int) -> tuple[list[Row], int]:
        """The best `end` public grains that have every word, and how many have.

        Without those whose text has a letter that is `POORLY_INDEXED`.
        """

    def poorly_indexed(self, wanted: Filter, may_match: Callable[[str], bool]) -> Iterator[Row]:
        """Those that `with_words` leaves out. Each is opened only if what the index has of its
        text, which may be just its `words_of`, passes the test."""

    def insert(self, grain: Grain, key_id: str | None, stored_ms: int) -> Row: ...

    def change(self, row: Row, kind: str, **changes: Any) -> None: ...

    def remove(self, row_id: int, kind: str) -> None: ...
