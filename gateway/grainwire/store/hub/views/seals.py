"""Where a grain stands in the chain of the gateway that sent it, checked afresh."""

from typing import TYPE_CHECKING

from ....oms.did import public_keys, verifies
from ...audit import SIGNED, Entry, link_hash
from ...grains import fingerprint
from ...readings import seal_digest
from ...seals import Seal, Seals
from ..keys import statement
from ..segment_intake import signed_form

if TYPE_CHECKING:
    from ..folder import HubFolder

_ENTRY = f"SELECT {', '.join(Entry._fields)}, previous, hash, signature FROM audit"


class HubSeals(Seals):
    def __init__(self, hub: "HubFolder") -> None:
        super().__init__(hub)
        self._hub = hub
        self._database = hub.database

    def of(self, address: str) -> Seal | None:
        """Of a grain that several gateways hold, the first to have stored it."""
        database, digest = self._database, bytes.fromhex(address)
        sql = "SELECT gateway, origin, stored_ms, key_id, blob FROM grains WHERE address = $1"
        for gateway, origin, *held in database.all(f"{sql} ORDER BY stored_ms, id", (digest,)):
            return self._proved(gateway, origin, 1, fingerprint(*held))
        for stored, _ in self._hub.lookup.places(digest):
            place = (stored.boot >> 32, stored.id)
            for piece in self._hub.readings.pieces("s.gateway = $1 AND s.id = $2", *place):
                if piece.seal is None:
                    return None
                # One that has lost readings to an erasure is signed anew, outside the chain.
                sql = "SELECT signature FROM segments WHERE gateway = $1 AND id = $2"
                word = database.one(sql, place), statement("segment", *signed_form(piece))
                size = len(piece.segment)
                return self._proved(
                    piece.gateway, piece.seal, size, seal_digest(piece.sealed), word
                )
        return None

    def _proved(
        self,
        gateway: int,
        entry_hash: bytes,
        covers: int,
        digest: str,
        word: tuple[bytes | None, bytes] = (None, b""),
    ) -> Seal:
        sql = "SELECT name, did FROM gateways WHERE id = $1"
        ((name, signer),) = self._database.all(sql, (gateway,))
        rows = self._database.all(
            f"{_ENTRY} WHERE gateway = $1 AND hash = $2", (gateway, entry_hash)
        )
        if not rows:
            return Seal(name, covers, digest, 0, 0, signer, None, False)
        entry, key = Entry(*rows[0][:5]), public_keys(signer, {})[0]
        head, signature = self._signed_head(gateway, entry.seq, rows[0][5], entry_hash)
        agrees = entry.detail == digest or (word[0] is not None and verifies(key, word[0], word[1]))
        intact = agrees and signature is not None and verifies(key, signature, SIGNED + head)
        subject = f"{entry.subject} of {name}"
        return Seal(subject, covers, digest, entry.seq, entry.time_ms, signer, signature, intact)

    def _signed_head(
        self, gateway: int, seq: int, previous: bytes, start: bytes
    ) -> tuple[bytes, bytes | None]:
        """The first signed entry that the links lead to. Other branches are passed over."""
        head = previous
        for *fields, before, digest, signature in self._database.each(
            f"{_ENTRY} WHERE gateway = $1 AND seq >= $2 ORDER BY seq", (gateway, seq)
        ):
            if before != head or (head == previous and digest != start):
                continue
            if (head := link_hash(before, Entry(*fields))) != digest:
                break
            if signature is not None:
                return head, signature
        return head, None
