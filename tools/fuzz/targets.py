"""Each target gives a function of untrusted bytes, which may only refuse them, and examples.

Where a tag guards a parser, the target adds a right one, so that the bytes get past it.
"""

import hashlib
import hmac
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import asdict
from io import BytesIO, StringIO
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import grainlet
import programs
from grainlet import _dtls, _handshake, _mqtt, _node, _orders, _packets, _reader, _relink, _update  # noqa: F401  # to be instrumented
from grainwire import GrainError, GrainwireError, SigningKey, Store, encode
from grainwire.cli.commands import files  # noqa: F401  # to be instrumented
from grainwire.cli.parser import parse
from grainwire.downlink.declarations import read_description
from grainwire.downlink.jobs import RefusedError, parsed
from grainwire.downlink.logs import read_lines
from grainwire.downlink.messages import Envelope, Kind, open_reply, seal
from grainwire.downlink.updates import Parcel
from grainwire.exchange.container import check as check_container
from grainwire.exchange.exporting import export
from grainwire.ingest.clock import Clock, Moment
from grainwire.ingest.committer import Committer
from grainwire.ingest.frames import FrameError, parse_frame
from grainwire.ingest.reception import Reception
from grainwire.ingest.roster import Roster
from grainwire.ingest.verification import Accepted, verify_whole
from grainwire.links import packets
from grainwire.links.dtls import DtlsServer
from grainwire.oms import cbor as cbor_items
from grainwire.oms import cose as _cose  # noqa: F401
from grainwire.oms.grain import HEADER, decode, read
from grainwire.provision.enrol import config_bytes, configuration
from grainwire.provision.update import _read_survey
from grainwire.store.devices import Device
from grainwire.store.filter import Filter
from grainwire.store.keys import DeviceKey, signing_key
from grainwire.store.sqlite.folder import DataFolder
from pico.board import RUNTIME

Target = tuple[Callable[[bytes], None], list[bytes]]

_NEXT = b"\xc1\xc1"  # parts one input into several messages
_SCRATCH = tempfile.TemporaryDirectory()


def _vectors(name: str) -> Any:
    return json.loads((programs.ROOT / "shared_vectors" / f"{name}.json").read_bytes())


_GOLDEN = _vectors("frames")
_KEY = DeviceKey(1, bytes.fromhex(_GOLDEN["key"]))
_DEVICE = Device(bytes.fromhex(_GOLDEN["device"]), "b", "mqtt://127.0.0.1:1")


def _untagged(side: str) -> list[bytes]:
    return [bytes.fromhex(step[side])[:-32] for step in _GOLDEN["exchange"] if step[side]]


def _store() -> DataFolder:
    path = Path(_SCRATCH.name)
    (path / "keys").mkdir()
    folder = DataFolder(path, file=":memory:")
    folder.devices.add(_DEVICE)
    folder.keys.save(_DEVICE.id, [_KEY])
    return folder


class _Bytes:
    """A port or a socket with these bytes waiting, which takes whatever is written."""

    window = 4500
    wifi = None

    def __init__(self, data: bytes) -> None:
        self.data = data

    def open(self) -> None:
        pass

    close = open

    def connected(self) -> bool:
        return True

    def readinto(self, buffer: bytearray, at: int = 0) -> int:
        taken, self.data = self.data[: len(buffer) - at], self.data[len(buffer) - at :]
        buffer[at : at + len(taken)] = taken
        return len(taken)

    def write(self, _buffer: bytearray, start: int, end: int) -> int:
        return end - start


def grain() -> Target:
    def target(data: bytes) -> None:
        with suppress(GrainError):
            decode(data)
        with suppress(ValueError):
            dict(grainlet.Reader(data))
        verdict = verify_whole(0, data)
        if isinstance(verdict, Accepted):
            assert verdict.shape.grains(verdict.created, verdict.columns) == [data]
            assert dict(grainlet.Reader(data))["ca"] == verdict.created[0]

    golden = _vectors("grains")
    cases = [*golden["published"], *golden["observations"], *_vectors("invalid")]
    return target, [bytes.fromhex(case["hex"]) for case in cases]


_FACT = {"type": "fact", "subject": "door", "relation": "is", "object": "open", "confidence": 1}
_FACT |= {"created_at": 1768471200000, "context": {"list": [1, 2.5, None, {"a": "b"}]}}


def cbor() -> Target:
    """As a payload by itself, and behind a header that says CBOR."""
    examples = [encode(_FACT, cbor=True), encode(_FACT, cbor=True, compress=True)]

    def target(data: bytes) -> None:
        with suppress(GrainError):
            cbor_items.unpack(data, 8)
        for header in (example[: HEADER.size] for example in examples):
            with suppress(GrainError):
                decode(header + data)

    return target, [example[HEADER.size :] for example in examples]


def cose() -> Target:
    """Only what was signed may pass, but all else must be refused in the same way."""
    keys = [signing_key(bytes(32)), SigningKey.generate("ES256")]

    def target(data: bytes) -> None:
        with suppress(GrainError):
            decode(data, verify_signature=False)
        with suppress(GrainError):
            grain = read(data)
            assert not grain.signer or grain.fields["object"] == "open"

    return target, [encode(_FACT, key=key) for key in keys]


def _importing(examples: list[bytes]) -> Target:
    """The command itself, which stores nothing here. It may only succeed or refuse."""
    path = Path(_SCRATCH.name, "given")
    options = parse(["import", str(path), "--dry-run", "--data", f"{_SCRATCH.name}/store"])
    DataFolder(Path(options.data)).close()

    def target(data: bytes) -> None:
        path.write_bytes(data)
        with suppress(GrainwireError), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            options.handler(options)

    return target, examples


def _exported(*endings: str) -> list[bytes]:
    found = []
    with DataFolder(Path(_SCRATCH.name, "source")) as folder:
        store = Store.over(folder)
        old = store.put(encode(_FACT))
        store.supersede(old, encode(_FACT | {"object": "shut"}))
        for ending, compress in product(endings, (True, False)):
            export(
                folder,
                path := Path(_SCRATCH.name, f"a{ending}"),
                Filter(),
                None,
                compress,
                lambda _count: None,
            )
            found.append(path.read_bytes())
    return found


def container() -> Target:
    """A `.mg` file, as if its checksum and its signature were right."""
    examples = _exported(".mg")
    patch("grainwire.exchange.container.check", return_value=None).start()
    target, _ = _importing(examples)

    def checked_too(data: bytes) -> None:
        with suppress(GrainwireError):
            check_container(BytesIO(data), {})
        target(data)

    return checked_too, examples


def stream() -> Target:
    return _importing(_exported(".mgs", ".mgb"))


def json_grains() -> Target:
    return _importing([*_exported(".jsonl"), json.dumps([_FACT]).encode(), b"{type: 'fact',}"])


def table() -> Target:
    return _importing(
        [
            "time,temperature (°C),rh\n2026-01-15T10:00Z,21.5,40\n2026-01-15 10:01,,41\n".encode(),
            "Datum;Zeit;T [°C]\r\n15.01.2026;10:00;21,5\r\n16.01.2026;10:00;1.021,5\r\n".encode(
                "cp1252"
            ),
            "# logger 7\nts\tsensor\tvalue\n1768471200\ta\t1\n1768471260\tb\t2\n".encode("utf-16"),
            b'"Date Time, GMT+01:00","Temp, F"\n01/15/26 10:00 AM,70.7\n01/16/26 1:00 PM,71\n',
            b"entity_id,state,last_changed\na,1,2026-01-15T10:00Z\nb,on,2026-01-15T10:00Z\n",
            b"#group,true\n,_time,_value,_field,a\n,1768471200,1,t,x\n\n,_time,_value,_field\n",
            b"year,month,day,hour,min,sec,ms,v,unit\n2026,1,15,10,0,1,5,2,V\n",
            *_exported(".csv"),
        ]
    )


def line_protocol() -> Target:
    theirs = b'air,room=a\\ b t=1.5,n=2i,on=t,s="a" 1768471200\n'
    ours = b't,device=a,sensor=b,subject=c,tags=kind:total x=1.0,y_text="a" 1768471200000\n'
    return _importing([theirs, ours, *_exported(".lp")])


def parquet() -> Target:
    return _importing(_exported(".parquet"))


def frame() -> Target:
    """Through to the store, which must stay whole."""
    folder = _store()
    roster = Roster(folder.devices, folder.keys)

    def target(data: bytes) -> None:
        folder.database.run("BEGIN")
        now = Moment(_GOLDEN["offset"], 10**6, True)
        reception = Reception(roster, Clock(now, None), lambda: now)
        committer = Committer(folder, reception, bytes(8))
        for message in data.split(_NEXT):
            tag = hmac.digest(_KEY.frame, message, "sha256")
            reception.receive(message + tag, lambda _ack: None)
        for _ in range(2):
            committer.commit()
            now = Moment(now.wall_ms + 10**5, now.mono_ms + 10**5, True)
        assert committer.trouble is None
        for upgraded in folder.readings.query(Filter()):
            source = decode(upgraded, profile="standard")["derived_from"][0]
            original = folder.readings.grain(bytes.fromhex(source)) or b""
            assert isinstance(verify_whole(0, original), Accepted)
        assert not list(folder.faults(lambda _count: None))
        folder.database.run("ROLLBACK")

    return target, [_NEXT.join(_untagged("frame")), _NEXT.join(_untagged("frame")[2:] * 2)]


def shape() -> Target:
    """A definition, under the id that its digest gives it, and a run that uses it."""
    target, _ = frame()
    *_, declaration, _, _, readings = _untagged("frame")

    def with_its_id(data: bytes) -> None:
        shape_id = hashlib.sha256(data).digest()[:8]
        target(declaration[:70] + shape_id + data + _NEXT + readings[:-9] + shape_id + b"\x01")

    return with_its_id, [declaration[78:], *(b"\x02" + example for example in grain()[1])]


def serial() -> Target:
    def target(data: bytes) -> None:
        decoder = packets.Decoder()
        decoder.feed(data)
        decoder.pause()
        board = _packets.Packets(_Bytes(data + packets.encode(b"after")))
        assert b"after" in [board.receive() for _ in range(len(data) // 5 + 2)]

    return target, [
        packets.encode(b"\x00\x03" * 90),
        b"Traceback\r\n>>> ",
        packets.encode(b"x" * 255),
    ]


def mqtt() -> Target:
    link = _mqtt.Link(configuration(_DEVICE, _KEY, {}) | {"device": _DEVICE.id}, b"")

    def target(data: bytes) -> None:
        link._stream = _Bytes(data)
        link.open()
        with suppress(OSError):
            for _ in range(len(data) // 4 + 1):
                link.receive()

    return target, [
        b"\x20\x02\x00\x00\x90\x03\x00\x01\x00\x30\x06\x00\x01tack\x30\x81\x02" + bytes(257)
    ]


def ack() -> Target:
    """Whatever is acked, the board's counts stay in step with what it holds."""
    path = Path(_SCRATCH.name) / "grainlet.json"
    path.write_bytes(config_bytes(configuration(_DEVICE, _KEY, {"spool_kb": 0, "ring": 1})))

    def target(data: bytes) -> None:
        node = grainlet.Node(str(path))
        node._ring.boot = bytes.fromhex(_GOLDEN["boot"])
        node._session._frames._sender = _DEVICE.id + node._ring.boot
        sensor = node.sensor("n", "counter")
        link: Any = node._session._link
        link._stream = stream = _Bytes(b"\x90\x03\x00\x01\x00")
        stream.window = 0
        for message in data.split(_NEXT)[:20]:
            sensor.record_scaled(1)
            node.poll()
            message = message[:90]
            tag = hmac.digest(_KEY.ack, message, "sha256")
            stream.data += bytes((0x30, len(message) + 35)) + b"\x00\x01t" + message + tag
        node.poll()
        node.time()
        assert node._ring.used == 3 * node.pending >= 0 and not node.status()["reconnects"]

    return target, [_NEXT.join(_untagged("ack"))]


def order() -> Target:
    """A message is a kind, a part and the content. None may stop the board, or pass a bound."""
    config = config_bytes(configuration(_DEVICE, _KEY, {"spool_kb": 0, "ring": 1}))

    def target(data: bytes) -> None:
        with tempfile.TemporaryDirectory(dir=_SCRATCH.name) as flash:
            os.chdir(flash)  # an update writes to the board's folder
            Path("grainlet.json").write_bytes(config)
            Path("main.py").touch()
            node = grainlet.Node()
            pumped: list[int] = []
            interval = node.setting("interval_s", 60, low=1, high=3600)
            node.command("pump", seconds=(1, 600))(lambda seconds: pumped.append(seconds))
            node.log("a line")
            orders = node._obeying()
            orders._turn = b"one turn"
            for number, message in enumerate(data.split(_NEXT)[:20], start=1):
                _, part, *content = message.ljust(2, b"\0")[:130]
                kind = Kind((message or b"\0")[0] % len(Kind))
                sent = Envelope(
                    bytes([number]) * 8, orders._turn, number, kind, part, bytes(content)
                )
                for _ in orders._answering(seal(sent, _KEY)):
                    pass
                assert open_reply(node._session.reply, _KEY).number == number
            assert all(type(seconds) is int and 1 <= seconds <= 600 for seconds in pumped)
            assert type(interval.value) is int and 1 <= interval.value <= 3600

    golden = [step["order"] for step in _vectors("orders")["exchange"]]
    calls = [bytes((one["kind"], one["part"])) + one["content"].encode() for one in golden]
    plan = json.dumps(Parcel({"grainlet_main.py": b"pass"}, 6).plan("1")).encode()
    update = [b"\x07", b"\0\0" + plan[:128], b"\x08\x01" + plan[128:], b"\x09\0pass", b"\x0a"]
    relink = b'\x06\0["1",{"link":"mqtt://127.0.0.1:2"}]'
    return target, [_NEXT.join(calls), _NEXT.join(update), relink, b"\x02" + _NEXT + b"\x01"]


def reply() -> Target:
    """As a reply's body, and as each answer that the gateway reads and keeps."""
    folder = _store()
    hello = parse_frame(bytes.fromhex(_GOLDEN["exchange"][0]["frame"]))

    def target(data: bytes) -> None:
        with suppress(FrameError):
            open_reply(data, _KEY)
        folder.database.run("BEGIN")
        with suppress(RefusedError):
            description = read_description(parsed(data))
            folder.boards.describe(_DEVICE.id, 1, description)
            assert folder.boards.description(_DEVICE.id) == description
        with suppress(RefusedError):
            folder.boards.add_lines(_DEVICE.id, read_lines(parsed(data), hello))
        with suppress(GrainwireError):
            _read_survey(parsed(data))
        folder.database.run("ROLLBACK")

    terms = {"type": "int", "low": 1, "high": 600}
    description = {
        "settings": {"interval_s": terms | {"default": 60, "value": 5}},
        "commands": {"pump": {"seconds": terms}},
        "update": {"id": "1", "phase": "failed", "reason": "it hung"},
    }
    lines = [[_GOLDEN["boot"], 5, 1, None, "log", "a line"], ["0" * 16, 9, 2, 7, "dropped", "3"]]
    survey = asdict(RUNTIME) | {"home": "lib/grainlet", "build": "1"}
    bodies = [bytes.fromhex(step["reply"]["hex"]) for step in _vectors("orders")["exchange"]]
    answers = (description, lines, survey)
    return target, [*bodies, *(json.dumps(answer).encode() for answer in answers)]


class _Sent(list[bytes]):
    def send(self, datagram: bytes) -> None:
        self.append(bytes(datagram))


def dtls() -> Target:
    """Our client. No handshake that the fuzzer can write may ever end in a session."""

    def client_of(sent: Any, key: bytes) -> _dtls.Client:
        client = _dtls.Client(sent, b"id", key, bytes(12))
        with patch("os.urandom", bytes):
            client.open()
        return client

    def feed(client: _dtls.Client, datagram: bytes) -> bytes | None:
        data = client.receive(datagram)
        while client.worked:
            client.receive(None)
        return data

    def target(data: bytes) -> None:
        client = client_of(_Sent(), _KEY.dtls)
        with suppress(OSError):
            for datagram in data.split(_NEXT):
                assert feed(client, datagram) is None and not client.established

    up, down = _Sent(), _Sent()
    other = client_of(up, bytes(32))
    server = DtlsServer(lambda _identity: bytes(32), down.send, print)
    for _ in range(2):
        server.receive(up.pop())
        feed(other, b"".join(down))
    server.send(b"data")
    cookie = b"\x16\xfe\xff" + bytes(8) + b"\x00\x11" + _handshake._message(3, 0, b"\xfe\xff\x02ab")
    return target, [_NEXT.join(down), cookie + _NEXT + down[0]]


def dtls_sealed() -> Target:
    """The same, as if every record's tag were right."""
    target, examples = dtls()

    def trusting(data: bytes) -> None:
        with patch("grainlet._ccm._tags_differ", return_value=0):
            target(data)

    return trusting, examples


TARGETS = {
    t.__name__: t
    for t in (
        grain,
        cbor,
        cose,
        container,
        stream,
        json_grains,
        table,
        line_protocol,
        parquet,
        frame,
        shape,
        serial,
        mqtt,
        ack,
        order,
        reply,
        dtls,
        dtls_sealed,
    )
}
