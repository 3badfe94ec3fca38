"""Grains and frames built from the documents alone, on `msgpack`."""

import hashlib
import hmac
import struct
from decimal import Decimal

import msgpack

EPOCH_2020_MS = 1_577_836_800_000
NO_SYNC = bytes(17)


def _sorted(value):
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value, key=str.encode)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def grain(payload, type_byte=6, flags=0):
    """From short keys."""
    space = hashlib.sha256(payload.get("ns", "shared").encode()).digest()[:2]
    header = struct.pack(">BBB2sI", 1, flags, type_byte, space, payload["ca"] // 1000)
    return header + msgpack.packb(_sorted(payload))


def text(value, decimals):
    if isinstance(value, str):
        return value
    sign, digits, _ = Decimal(value).as_tuple()
    return format(Decimal((sign, digits, -decimals)), "f")


def observation(observer_id, observer_type, value, created_at, **keywords):
    """The payload that `grainlet.Observation` must write, with short keys."""
    decimals = keywords.get("decimals") or 0
    context = dict(keywords.get("context", {}))
    if keywords.get("unit"):
        context["unit"] = keywords["unit"]
    channels = keywords.get("channels")
    if channels:
        context |= {name: text(item, decimals) for name, item in zip(channels, value, strict=True)}
    payload = {
        "t": "observation",
        "oid": observer_id,
        "otype": observer_type,
        "s": keywords.get("subject", observer_id),
        "r": keywords.get("relation", "mg:perceives"),
        "c": float(keywords.get("confidence", 1)),
        "ca": created_at,
        "ns": keywords.get("namespace", "shared"),
        "o": None if channels else text(value, decimals),
        "ctx": context or None,
        "fid": keywords.get("frame_id"),
        "sg": keywords.get("sync_group"),
    }
    return {key: item for key, item in payload.items() if item is not None}


def definition(observer_id, observer_type, **keywords):
    empty = [""] * len(keywords["channels"]) if "channels" in keywords else ""
    sample = grain(observation(observer_id, observer_type, empty, EPOCH_2020_MS, **keywords))
    return bytes([keywords.get("decimals") or 0]) + sample


def shape_id(data):
    return hashlib.sha256(data).digest()[:8]


def sync(uptime, offset, quality=1):
    return struct.pack(">BQq", quality, uptime, offset)


def run(boot, first, readings, own_sync=NO_SYNC, oldest=None):
    """A reading is (definition, uptime, values); a whole grain has None for a definition."""
    table = list(dict.fromkeys((shape_id(d), len(values)) for d, _, values in readings if d))
    previous = base = readings[0][1] if readings else 0
    items = []
    for data, uptime, values in readings:
        number = table.index((shape_id(data), len(values))) if data else 127
        items += [number, uptime - previous, *values]
        previous = uptime
    oldest = first if oldest is None else oldest
    head = struct.pack(
        ">Q8sQHQ17sB", oldest, boot, first, len(readings), base, own_sync, len(table)
    )
    entries = b"".join(map(msgpack.packb, items))
    return head + entries + b"".join(struct.pack(">8sB", *row) for row in table)


def _tagged(key, label, data):
    return data + hmac.digest(hmac.digest(key, label, "sha256"), data, "sha256")


def frame(key, device, boot, uptime, body=b"", *, kind=1, urgent=0, latest=NO_SYNC, health=b""):
    head = struct.pack(">BBB8s8sQ17sB", 1, kind, urgent, device, boot, uptime, latest, len(health))
    return _tagged(key, b"grainlet frame", head + health + body)


def ack(key, device, boot, echo, time=NO_SYNC, run_boot=bytes(8), until=0, resend=0, wanted=b""):
    head = struct.pack(
        ">BBB8s8sQ17s8sQ", 1, 0x81, resend, device, boot, echo, time, run_boot, until
    )
    return _tagged(key, b"grainlet ack", head + wanted)


def _crypted(key, nonce, data):
    cipher = hmac.digest(key, b"grainlet orders", "sha256")
    return bytes(
        byte ^ hmac.digest(cipher, nonce + bytes([at // 32]), "sha256")[at % 32]
        for at, byte in enumerate(data)
    )


def order(key, ticket, turn, number, kind, part, content):
    head = struct.pack(">BB8s8sIBB", 1, 0x82, ticket, turn, number, kind, part)
    return _tagged(key, b"grainlet ack", head + _crypted(key, b"down" + ticket, content))


def reply(key, ticket, turn, number, status, answer):
    """The body of its frame."""
    head = struct.pack(">8s8sIB", ticket, turn, number, status)
    return head + _crypted(key, b"up" + ticket, answer)
