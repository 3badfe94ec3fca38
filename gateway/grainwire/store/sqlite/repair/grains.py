"""Whole grains, saved with their states. Their indexes are made anew."""

import json
from collections.abc import Sequence
from contextlib import suppress

from ....oms.grain import Grain, read_trusted
from ...damage import UNREADABLE
from ...grains import UNCHANGED, State, StoredState, fingerprint, stored_state
from ...remains import KeptGrain, Remains
from ...replication import CHANGES
from ..folder import DataFolder
from ..grains import SET_STATE
from .chain import OWN_SOURCES, Chain
from .remains import FileRemains
from .tables import salvaged

_LOCKED = (
    "INSERT INTO grains (id, address, time_ms, stored_ms, key_id, type, blob)"
    " VALUES (?, ?, ?, ?, ?, ?, ?)"
)


class Grains:
    def __init__(self, folder: DataFolder, chain: Chain, forget_keys: bool) -> None:
        self.kept = self.refilled = self.unproven = self.lost = self.guessed = 0
        self._folder = folder
        self._chain = chain
        self._forget_keys = forget_keys
        self._locked: set[int] = set()
        self._unsettled: dict[bytes, KeptGrain] = {}  # whose state is not the recorded one

    def save(self, sources: Sequence[Remains], files: Sequence[FileRemains]) -> None:
        chain, folder = self._chain, self._folder
        for number, source in enumerate(sources):
            doubtful = [folder.outbox.origin(f"grain {k.id}") for k in self._unsettled.values()]
            if puts := [*chain.sought("grain"), *filter(None, doubtful)]:
                for kept in source.grains(puts):
                    self._as_it_was_put(kept, number)
        for source in sources[:OWN_SOURCES]:
            for kept in source.grains(()):
                self._loosely(kept)
        chain.reserve_ids("grain", "grains")
        self.lost = chain.give_up("grain")
        for kept in self._unsettled.values():
            self._settle(kept)
        for link in salvaged(files, "links") if self._locked else ():
            if link["grain"] in self._locked:
                sql = "INSERT OR IGNORE INTO links VALUES (?, ?, ?)"
                folder.database.run(sql, list(link.values()))

    def _as_it_was_put(self, kept: KeptGrain, source: int) -> None:
        digest = fingerprint(kept.stored_ms, kept.key_id, kept.blob)
        if row_id := self._chain.id_for("grain", digest, kept.id):
            if self._file(kept._replace(id=row_id), is_vouched=True):
                self.kept += source < OWN_SOURCES
                self.refilled += source >= OWN_SOURCES
        elif (doubtful := self._unsettled.get(kept.address)) and self._set_state(
            doubtful._replace(state=kept.state)
        ):
            del self._unsettled[kept.address]

    def _loosely(self, kept: KeptGrain) -> None:
        """One that fits its address, though not its entry. A whole chain knows every true one."""
        fate = self._chain.fate("grain", kept.id)
        if (fate == "sought" or (fate is None and self._chain.lost)) and self._file(kept, False):
            audit, subject = self._folder.audit, f"grain {kept.id}"
            audit.append("put", subject, fingerprint(kept.stored_ms, kept.key_id, kept.blob))
            if kept.address not in self._unsettled and kept.state != StoredState():
                audit.append("state", subject, fingerprint(*kept.state))
            self.kept += 1
            self.unproven += 1

    def _file(self, kept: KeptGrain, is_vouched: bool) -> bool:
        folder, grain = self._folder, self._opened(kept)
        if kept.key_id and folder.vault.is_destroyed(kept.key_id):
            if is_vouched:
                self._chain.keep("grain", kept.id)
                folder.audit.append("erase", f"grain {kept.id}")
            return False
        if grain and is_vouched:
            kept = kept._replace(address=bytes.fromhex(grain.address))
        if folder.database.one("SELECT 1 FROM grains WHERE address = ?", (kept.address,)):
            return False
        if grain and grain.address == kept.address.hex():
            folder.grains.file([(kept.id, kept.key_id, kept.stored_ms, kept.blob, grain)])
        elif kept.key_id and not self._forget_keys and (is_vouched or self._lacks_key(kept)):
            folder.database.run(_LOCKED, kept[:-1])  # until its key is back
            self._locked.add(kept.id)
        else:
            return False
        self._chain.keep("grain", kept.id)
        if not self._set_state(kept):
            self._unsettled[kept.address] = kept._replace(blob=b"")
        return True

    def _opened(self, kept: KeptGrain) -> Grain | None:
        with suppress(*UNREADABLE):
            return read_trusted(self._folder.vault.open(kept.key_id, kept.blob) or b"")
        return None

    def _lacks_key(self, kept: KeptGrain) -> bool:
        with suppress(*UNREADABLE):
            return self._folder.vault.key(kept.key_id or "") is None
        return True

    def _set_state(self, kept: KeptGrain) -> bool:
        """Only if it is the one that the chain has recorded."""
        recorded = self._folder.audit.latest(f"grain {kept.id}", *CHANGES) or UNCHANGED
        forms = [kept.state]
        if state := self._state_in(kept):  # the columns beside it follow from it
            sealed = stored_state(self._folder.vault, None, state)
            forms.append(sealed._replace(state=kept.state.state))
        if not self._chain.lost:
            forms.append(StoredState())
        for form in forms:
            if fingerprint(*form) == recorded:
                if form != StoredState():
                    self._folder.database.run(SET_STATE, (*form, kept.id))
                return True
        return False

    def _state_in(self, kept: KeptGrain) -> State | None:
        with suppress(*UNREADABLE):
            state = State(**json.loads(self._folder.vault.open(kept.key_id, kept.state.state)))  # type: ignore[arg-type]
            stored_state(self._folder.vault, None, state)
            return state
        return None

    def _settle(self, kept: KeptGrain) -> None:
        """Where entries were lost, the row is believed. Else only what the chain bears out."""
        folder, subject = self._folder, f"grain {kept.id}"
        _, successor, ended_ms, is_source = stored = kept.state
        if not (self._chain.lost and (self._state_in(kept) or kept.id in self._locked)):
            self.guessed += 1
            was_ended = folder.audit.latest(subject, "supersede", "contradict") is not None
            state = State(is_source=bool(is_source) and not was_ended)
            if was_ended:
                address = successor.hex() if successor and len(successor) == 32 else None
                state = State(address, ended_ms, verification_status="contested")
            is_open = kept.id not in self._locked
            stored = stored_state(folder.vault, kept.key_id, state) if is_open else stored
        folder.database.run(SET_STATE, (*stored, kept.id))
        folder.audit.append("state", subject, fingerprint(*stored))
