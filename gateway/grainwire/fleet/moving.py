"""Moving a board to another gateway. It keeps its id, and its numbering goes on where it was.

Its keys travel sealed for the receiver, by the key that its DID already names: X25519 with a fresh
key, then HKDF and AES-GCM. The sender signs the whole.

If a dead gateway returns with readings that the new one has too, the hub counts them once. A plain
device has no numbers, so a grain that it gave to both gateways counts twice.
"""

import hashlib
import json
from dataclasses import replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ..oms.did import SigningKey, public_keys, verifies
from ..oms.errors import GrainwireError, brief
from ..store.database import StoreError
from ..store.devices import COLUMNS, Device
from ..store.keys import DeviceKey
from ..store.postgres.administration import Member
from ..store.postgres.devices import Handover
from ..store.postgres.hub import Hub
from ..store.sqlite.folder import DataFolder
from ..times import now_ms

_VERSION = b"\x01"
_LABEL = b"grainwire handover "
_PRIME = 2**255 - 19
_NONCE = bytes(12)  # each key is used once


def give(folder: DataFolder, hub: Hub, me: Member, name: str, to: str) -> Member:
    """The receiver takes the board once a pass has told the hub that it is revoked here."""
    device, receiver = folder.devices.named(name), hub.members.named(to)
    if receiver is None or not receiver.id or receiver.did is None:
        known = ", ".join(m.name for m in hub.members.all()[1:] if m.did and m.id != me.id)
        raise GrainwireError(
            f"no gateway named {brief(to)} has synced with this hub; there is {known or 'no other'}"
        )
    if receiver.id == me.id:
        raise GrainwireError(f"{name} is on {me.name} already")
    for other, gateway in hub.devices.placed():
        is_there = (other.name, gateway, other.revoked_ms) == (name, receiver.name, None)
        if is_there and other.id != device.id:
            raise GrainwireError(f"{receiver.name} has another device named {name}")
    moved = replace(device, enrolled_ms=max(now_ms(), device.enrolled_ms + 1))
    keys = {key.number: key.secret.hex() for key in folder.keys.of_device(device.id)}
    facts = dict(zip(COLUMNS, moved.row(), strict=True))
    facts |= {"id": device.id.hex(), "tags": device.tags}
    if not moved.history:  # and then an older gateway can take it too
        del facts["history"]
    secret = json.dumps({"device": facts, "keys": keys})
    sealed = seal(secret.encode(), folder.keys.gateway, receiver.did)
    hub.handovers.offer(Handover(me.id, device.id, receiver.id, moved.enrolled_ms, sealed))
    folder.devices.revoke(device, now_ms())
    return receiver


def receive(folder: DataFolder, hub: Hub, handover: Handover) -> Device | None:
    """None if it has been taken already."""
    sender = next(member for member in hub.members.all() if member.id == handover.gateway)
    try:
        known = json.loads(unseal(handover.sealed, sender.did or "", folder.keys.gateway))
        facts = known["device"]
        facts |= {"id": bytes.fromhex(facts["id"]), "tags": json.dumps(facts["tags"])}
        device = Device.of([facts.get(name) for name in COLUMNS])
        keys = [DeviceKey(int(number), bytes.fromhex(key)) for number, key in known["keys"].items()]
        if (device.id, device.enrolled_ms) != (handover.device, handover.time_ms):
            raise ValueError
        own = folder.devices.with_id(device.id)
        if own and (own.revoked_ms is None or own.enrolled_ms >= device.enrolled_ms):
            return None
        _adopt(folder, hub, device, keys, None)
    except (ValueError, KeyError, TypeError, GrainwireError) as error:
        if isinstance(error, StoreError):
            raise
        raise GrainwireError(f"a board from {sender.name} was not taken: {error}") from None
    return device


def take_over(folder: DataFolder, hub: Hub, name: str, source: str | None) -> Device:
    """From a gateway that cannot hand it over. The board has no key here until it is rotated."""
    found = [
        (device, gateway)
        for device, gateway in hub.devices.placed()
        if device.name == name and device.revoked_ms is None and source in (None, gateway)
    ]
    if not found:
        where = f" on {source}" if source else ""
        raise GrainwireError(f"the hub knows no enrolled device named {brief(name)}{where}")
    if len(found) > 1:
        gateways = ", ".join(sorted(gateway for _, gateway in found))
        raise GrainwireError(f"{gateways} each have a device named {name}: choose with --from")
    device = replace(found[0][0], enrolled_ms=max(now_ms(), found[0][0].enrolled_ms + 1))
    # Its old gateway may have stored more than it sent, so the board is asked for the rest.
    _adopt(folder, hub, device, [], hub.handovers.numbers_held(device.id))
    return device


def _adopt(
    folder: DataFolder,
    hub: Hub,
    device: Device,
    keys: list[DeviceKey],
    held: dict[str, int] | None,
) -> None:
    """What the board sends again is then acked and not stored, and what it does not is no gap."""
    theirs = [] if device.plain else hub.handovers.boots(device.id)
    with folder.database.transaction():
        folder.devices.adopt(device, keys)
        for known in theirs:
            lives = {boot.life: boot for boot in folder.boots.lives(device.id, known.id)}
            boot = lives.get(known.life) or folder.boots.begin(device.id, known.id, known.life)
            end = known.next_seq if held is None else held.get(known.label, 0)
            if end > boot.next_seq:
                boot.removed += end - boot.next_seq
                boot.next_seq, boot.last_ms, boot.clock = end, known.last_ms, known.clock
                boot.rank = boot.rank or folder.boots.next_rank()
            boot.first_sync = boot.first_sync or known.first_sync
            boot.last_sync = known.last_sync or boot.last_sync
            folder.boots.save(boot)


def seal(secret: bytes, sender: SigningKey, receiver: str) -> bytes:
    fresh = X25519PrivateKey.generate()
    head = _VERSION + fresh.public_key().public_bytes_raw()
    cipher = _cipher(fresh.exchange(_exchange_key(receiver)), head, sender.did, receiver)
    body = head + cipher.encrypt(_NONCE, secret, None)
    return body + sender.signature(_LABEL + body)


def unseal(sealed: bytes, sender: str, receiver: SigningKey) -> bytes:
    if sealed[:1] > _VERSION:
        raise GrainwireError("it comes from a newer grainwire: upgrade this one")
    body, head = sealed[:-64], sealed[:33]
    private = load_pem_private_key(receiver.to_pem(), None)
    assert isinstance(private, Ed25519PrivateKey)
    own = X25519PrivateKey.from_private_bytes(
        hashlib.sha512(private.private_bytes_raw()).digest()[:32]
    )
    try:
        if not verifies(public_keys(sender, {})[0], sealed[-64:], _LABEL + body):
            raise ValueError
        shared = own.exchange(X25519PublicKey.from_public_bytes(head[1:]))
        return _cipher(shared, head, sender, receiver.did).decrypt(_NONCE, body[33:], None)
    except (ValueError, InvalidTag):
        raise GrainwireError("its keys are damaged, or were not sealed for this gateway") from None


def _exchange_key(did: str) -> X25519PublicKey:
    """The same point on the Montgomery form of the curve: u = (1 + y) / (1 - y)."""
    key = public_keys(did, {})[0]
    if not isinstance(key, Ed25519PublicKey):
        raise GrainwireError(f"{did} is not a gateway's key")
    y = int.from_bytes(key.public_bytes_raw(), "little") & (1 << 255) - 1
    u = (1 + y) * pow(1 - y, _PRIME - 2, _PRIME) % _PRIME
    return X25519PublicKey.from_public_bytes(u.to_bytes(32, "little"))


def _cipher(shared: bytes, head: bytes, sender: str, receiver: str) -> AESGCM:
    about = _LABEL + f"{sender} {receiver}".encode()
    return AESGCM(HKDF(SHA256(), 32, head, about).derive(shared))
