"""Each fast path of encoding, reading and importing, beside the plain one."""

import gc
import io
import json
import struct
from contextlib import ExitStack, closing, suppress
from unittest.mock import patch

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grainwire import GrainwireError, encode
from grainwire.exchange import exported, importing, json_grains, json_readings, streams
from grainwire.exchange.choices import Choices, Notes
from grainwire.exchange.records import Blob
from grainwire.ingest.verification import check_grain
from grainwire.oms import canonical, grain, schema
from grainwire.oms.compaction import compact
from grainwire.oms.fields import fields_of
from grainwire.oms.shape import shape_of
from grainwire.oms.upgrade import Stamp
from grainwire.store import grains
from grainwire.store.readings.segment import Segment
from grainwire.store.sqlite import bulk
from grainwire.store.sqlite import grains as rows_of_grains
from grainwire.store.sqlite.connection import LocalDatabase
from grainwire.store.sqlite.folder import DataFolder
from grainwire.store.writing import Writing
from support import reference
from support.desk import COUNTER

ADDRESS, NOW = "0a" * 32, 1_768_471_200_000
TEXTS = st.sampled_from(["", "a", "7", "true", "é", "e\u0301", "\ufeffa", "\ud800", ADDRESS])
NUMBERS = st.sampled_from([0, 1, -1, 0.5, 1.0, 2.0, 2**64, float("inf"), NOW, NOW // 1000, 10**12])
VALUES = st.recursive(
    TEXTS | NUMBERS | st.booleans() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(TEXTS | st.sampled_from(["weight", "uri", "u"]), inner, max_size=2)
    ),
    max_leaves=4,
)
SOUND = {
    "type": st.sampled_from(["observation", "fact", "belief", "event"]),
    "created_at": st.just(NOW) | st.integers(0, 2**43),
    "observer_id": st.just("n"),
    "observer_type": st.just("heat"),
    "subject": st.just("s"),
    "relation": st.just("r"),
    "object": st.sampled_from(["21.5", "warm", f"sha256:{ADDRESS}"]),
    "confidence": st.just(0.5),
}
OPTIONAL = {
    "context": st.sampled_from([{"b": "1", "a": "2"}, {"a": "é"}, {"gw:device": "d"}]),
    "structural_tags": st.just(["pii:name"]),
    "derived_from": st.just([ADDRESS]),
    "content_refs": st.just([{"uri": "a", "modality": "image"}]),
    "provenance_chain": st.sampled_from([[{"weight": 1.0}], [{"weight": 1, "method": "m"}]]),
    "user_id": st.just("ann"),
}
GOOD = st.fixed_dictionaries(SOUND, optional=OPTIONAL)
NAMES = st.sampled_from([*SOUND, *OPTIONAL, "namespace", "category", "goal_state", "ns", "subjet"])
FIELDS = st.builds(dict.__or__, GOOD, st.dictionaries(NAMES, VALUES, max_size=1))


def plainly():
    stack = ExitStack()
    for holder, name, value in (
        (canonical, "is_normal", lambda *_: False),
        (grain, "_as_it_stands", lambda *_: None),
        (schema, "_SUFFICIENT", {}),
        (json_readings.KnownLines, "grain_at", lambda *_: None),
        (rows_of_grains, "_WORTH_COLUMNS", 10**9),
        (json_grains, "_strict", lambda *_: None),
        (json_grains, "_is_tidy", lambda _: False),
        (grains, "_PLAIN", b""),
        (Writing, "is_ordinary", lambda *_: False),
    ):
        stack.enter_context(patch.object(holder, name, value))
    return stack


def outcome(call, *arguments, **keywords):
    try:
        return repr(call(*arguments, **keywords))
    except GrainwireError as error:
        return str(error)


def assert_alike(call, *arguments, **keywords):
    fast = outcome(call, *arguments, **keywords)
    with plainly():
        assert fast == outcome(call, *arguments, **keywords)


@settings(max_examples=300)
@given(FIELDS, st.sampled_from(list(grain.PROFILES)))
def test_fields_are_encoded_alike(fields, profile):
    assert_alike(encode, fields, profile=profile)
    assert_alike(lambda: grains.links(grain.encoded(fields)))
    assert outcome(lambda: grain.encoded(fields) == grain.read(encode(fields))) != "False"


@given(GOOD, st.dictionaries(st.sampled_from(["ctx", "c", "o", "zz"]), VALUES), st.data())
def test_bytes_are_read_alike(fields, more, data):
    blob = encode(fields | {"created_at": NOW})
    payload = msgpack.unpackb(blob[9:]) | {k: v for k, v in more.items() if v != 2**64}
    body = msgpack.packb(dict(sorted(payload.items())), default=str, unicode_errors="surrogatepass")
    at = data.draw(st.integers(0, len(body) - 1))
    for one in (body, body[:at] + data.draw(st.binary(max_size=1)) + body[at + 1 :]):
        assert_alike(grain.read, blob[:9] + one)


def read_json(text):
    notes = Notes(skip_bad=True)
    blobs = importing.records(io.BytesIO(text.encode()), Choices(encoding="utf-8"), notes)
    return [blob[:2] for blob in blobs], notes.all()


@settings(max_examples=100)
@given(st.lists(FIELDS, min_size=1, max_size=3), st.sampled_from(["}", ",}", ', "type": 1}', ""]))
def test_json_is_read_alike(listed, ending):
    with patch.object(importing, "kind_of", lambda _file: importing.Kind.JSON):
        assert_alike(read_json, "\n".join(map(json.dumps, listed))[:-1] + ending)


def imported(path, blobs):
    streams.write_stream(file := io.BytesIO(), map(Blob, blobs))
    with DataFolder(path) as folder:
        (importer := importing.Importer(folder, lambda _count: None, print)).run(file)
        assert folder.first_fault() is None
        rows = [(row.grain, row.state, bool(row.key_id)) for row in folder.grains.select("1")]
        return rows, importer.outcome


@settings(max_examples=8)
@given(st.lists(GOOD, min_size=6, max_size=12))
def test_grains_are_stored_alike_together_and_one_by_one(tmp_path_factory, listed):
    blobs = [encode(listed[0] | {"created_at": NOW})]
    for fields in listed:
        parent = {"derived_from": [grain.address(blobs[-1])]} if "derived_from" in fields else {}
        blobs.append(encode(fields | parent | {"created_at": NOW}))
    assert_alike(lambda: imported(tmp_path_factory.mktemp("store"), blobs + blobs[:2]))


PERCEIVED = st.sampled_from([{}, {"relation": "mg:perceives"}, {"context": {"gw:place": "hall"}}])


@settings(max_examples=40)
@given(st.lists(st.tuples(FIELDS, PERCEIVED), min_size=1, max_size=4), st.sampled_from([None, "k"]))
def test_grains_are_indexed_alike_by_columns(listed, last_key):
    typed = [fields | more | {"type": str(fields["type"])} for fields, more in listed]
    many = [grain.Grain(b"", ADDRESS, fields) for fields in typed] * 8
    keys = [None] * (len(many) - 1) + [last_key]
    values, tags, words = rows_of_grains._all_indexed(many, keys)
    found = zip(map(list, zip(*values, strict=True)), map(set, tags), words, strict=True)
    assert list(found) == list(map(grains.indexed, many, map(bool, keys)))


def test_an_import_leaves_the_collector_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(GrainwireError):
        importing.check(io.BytesIO(b"\0\0\0\1a"), {}, print)
    assert gc.get_threshold() == before


CELLS = st.sampled_from([None, "a", b"", b"a", 3])


@given(st.lists(st.tuples(st.integers(0, 9), CELLS, st.none()), max_size=5))
def test_rows_are_inserted_alike_in_bulk(few):
    with closing(LocalDatabase(":memory:", 0)) as database:
        database.run("CREATE TABLE t (a, b, c)")
        bulk.insert_rows(database, "t", "abc", few * 30)
        assert database.all("SELECT * FROM t") == few * 30


SHAPES = [
    shape_of(definition[1:])
    for definition in (COUNTER, reference.definition("100%", "imu", channels=("x", "y"), unit="%"))
]


@st.composite
def readings(draw):
    """Each one's two grains."""
    shape, size = draw(st.sampled_from(SHAPES)), draw(st.integers(1, 4))
    stamp = Stamp("did:key:z6Mk", "boiler", draw(st.sampled_from(["b0b1", "b0-2"])), "synced")
    stamp = stamp._replace(**draw(st.sampled_from([{}, {"tags": ("pii:a",)}, {"bounds": (1, 2)}])))
    times = draw(st.lists(st.integers(0, 2**41), min_size=size, max_size=size))
    created = [draw(st.sampled_from([time, 5])) for time in times]
    columns = [[draw(st.sampled_from(["1.5", "", "é"])) for _ in times] for _ in range(shape.width)]
    segment = Segment(list(range(size)), created, times, columns)
    return list(zip(segment.originals(shape), segment.upgraded(shape, stamp), strict=True))


@given(readings(), st.data())
def test_only_sound_readings_are_taken_apart_and_no_byte_changes(both, data):
    blobs = [blob for pair in both for blob in pair]
    assert exported.runs_among(list(map(Blob, blobs)))[1] == []
    place = data.draw(st.integers(0, len(blobs) - 1))
    at, blob = data.draw(st.integers(0, len(blobs[place]) - 1)), blobs[place]
    blobs[place] = blob[:at] + data.draw(st.binary(max_size=1)) + blob[at + 1 :]
    runs, others = exported.runs_among(list(map(Blob, blobs)))
    taken = [blob for run in runs for blob in run.grains()]
    assert sorted(taken + [other.data for other in others]) == sorted(blobs)
    for run in runs:
        shape = shape_of(run.sample)
        assert run.segment.prefixes == run.segment.address_prefixes(shape, run.stamp)
        for original in run.segment.originals(shape):
            check_grain(original)
    assert all(grain.read(blob, loose=True).deviation is None for blob in taken)


def exported_lines(values, **more):
    """As `export` would write them, had the grains these fields too."""
    times = [NOW + 999 * n for n in range(len(values))]
    segment = Segment(list(range(len(values))), times, times, [values] * SHAPES[0].width)
    stamp = Stamp("did:key:z6Mk", "boiler", "b0b1", "synced", **more)
    json_grains.write(file := io.BytesIO(), segment.upgraded(SHAPES[0], stamp), lambda _grain: {})
    return file.getvalue().decode()


def test_a_sensors_lines_are_parsed_only_once():
    with patch.object(json_grains, "_strict", wraps=json_grains._strict) as parsing:
        blobs, notes = read_json(exported_lines(["1.5", "", "on"], place="100%", tags=("pii:a",)))
    assert (len(blobs), notes, parsing.call_count) == (3, [], 1)


EDITS = st.sampled_from(
    [
        *(("1.0", new) for new in ("1", "2.0", "true")),
        *(('"boiler"', new) for new in ('"e\\u0301"', '"é"', '"}"', '"%b"', "null", "[]", '"\n"')),
        *((', "object"', f', {new}, "object"') for new in ('"object": ""', '"o": 1', '"x": 1')),
        *(('"observation"', new) for new in ('"fact"', '"event"', '"other"', "7")),
        (', "gw:seq"', '}, "owner": {"a": 1, "gw:seq"'),
        ('"observer_id"', '"frame_id"'),
        ("1768", "4768"),
        ("", ""),
    ]
)


@given(st.lists(TEXTS.filter(lambda t: t != "\ud800"), min_size=3, max_size=4), EDITS, st.data())
def test_exported_lines_are_read_alike(values, edit, data):
    """An edited line claims its old address, or the one that it would have if nothing checked."""
    lines = exported_lines(values).replace(*edit).splitlines()
    if data.draw(st.booleans()):
        lines = list(map(readdressed, lines))
    text = "\n".join(lines)
    at = data.draw(st.integers(0, len(text) - 1))
    with patch.object(importing, "kind_of", lambda _file: importing.Kind.JSON):
        for one in (text, text[:at] + data.draw(st.sampled_from('0"\\ ')) + text[at + 1 :]):
            assert_alike(read_json, one)


def readdressed(line):
    with suppress(ValueError, GrainwireError, struct.error):
        fields = json.loads(line)["grain"]
        payload = canonical.normalise(compact(fields, fields_of("fact")), 8, loose=True)
        header = grain.HEADER.pack(1, 0, 6, SHAPES[0].sample[3:5], payload["ca"] // 1000)
        return line[:21] + grain.address(header + canonical.pack(payload)) + line[85:]
    return line
