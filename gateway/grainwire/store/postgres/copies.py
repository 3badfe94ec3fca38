"""One grain from the copies that several gateways hold, whose states may differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...oms import protection
from ...oms.errors import GrainError
from ...oms.grain import Grain, parse_address
from ...oms.protection import Attempt
from ...times import now_ms
from ..damage import UNREADABLE
from ..database import is_other_trouble
from ..goals import check_transition
from ..grains import Row, State, opened_row
from ..guard import Guard
from ..vault import Vault

COPY = "gateway, id, address, key_id, stored_ms, blob, state"


class Copy(NamedTuple):
    gateway: int
    row: Row


def opened_copy(vault: Vault, columns: Sequence[Any]) -> Copy | None:
    """From the columns of `COPY`. None without its key, or if it is not what it claims."""
    gateway, row_id, address, *stored = columns
    try:
        if (row := opened_row(vault, row_id, *stored[:4])) is None:
            return None
        _check(row.state)
    except UNREADABLE as error:
        if is_other_trouble(error):
            raise
        return None
    return Copy(gateway, row) if row.grain.address == address.hex() else None


class Copies:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._judging = False

    def merged(self, copies: Sequence[Copy]) -> Row:
        """Rival successors end the grain, and none of them wins."""
        rows = sorted((copy.row for copy in copies), key=lambda row: row.id)
        if len(rows) == 1:
            return rows[0]
        known: dict[str, Any] = {}
        states = self.credible(rows)
        for state in states:
            known |= state.changes()
        if ends := [state.system_valid_to for state in states if state.system_valid_to]:
            known["system_valid_to"] = min(ends)
        if len({state.superseded_by for state in states} - {None}) > 1:
            known |= {"superseded_by": None, "verification_status": "contested"}
        known["is_source"] = all(row.state.is_source for row in rows)
        stored_ms = min(row.stored_ms for row in rows)
        return rows[0]._replace(state=State(**known), stored_ms=stored_ms)

    def credible(self, rows: Sequence[Row]) -> list[State]:
        """Where copies differ, a change counts only if the grain's policies allow it."""
        states = list(dict.fromkeys(row.state for row in rows))
        if len(states) == 1 or self._judging:
            return states
        self._judging = True  # the guard asks for other grains, whose copies lead back here
        try:
            inherits = next((state.inherits for state in states if state.inherits), None)
            unchanged = rows[0]._replace(state=State(inherits=inherits))
            return [state for state in states if self._allows(unchanged, state)]
        finally:
            self._judging = False

    def _allows(self, row: Row, state: State) -> bool:
        if state._replace(inherits=None, is_source=False) == State():
            return True
        guard = self._guard
        try:
            by = self._verified(state.superseded_by or state.invalidated_by)
            attempt = Attempt(
                row.grain, by, state.justification, now_ms(), guard.settings.documents()
            )
            if state.hold_lifted:
                lifting = attempt._replace(by=self._verified(state.invalidated_by))
                return protection.signed_for_this(lifting, protection.policy_of(row.grain.fields))
            guard.check(row, attempt, supersedes=bool(state.superseded_by))
            if by and state.superseded_by:
                check_transition(guard, row, by, is_history=True)
        except GrainError:
            return False
        return True

    def _verified(self, address: str | None) -> Grain | None:
        row = self._guard.grains.find(address) if address else None
        return row and self._guard.settings.read(row.grain.data, loose=True)


def _check(state: State) -> None:
    for address in filter(None, (state.superseded_by, state.invalidated_by, state.inherits)):
        parse_address(address)
    is_flat = all(isinstance(value, str | int | None) for value in state)
    if not is_flat or isinstance(state.system_valid_to, str):
        raise TypeError("this is no grain's state")
