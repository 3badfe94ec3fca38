"""The firmware's bytes, held against an encoder built on `msgpack`."""

import json
import os
import struct
import subprocess
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import grainlet
from grainlet._wide import put_ratio
from grainwire import decode
from support import reference
from support.needs import ROOT, program

ENCODER = """
import binascii, json, sys, grainlet
for line in sys.stdin:
    observer, keywords, value, seconds, millis = json.loads(line)
    buffer = bytearray(512)
    shape = grainlet.Observation(observer, "t", **keywords)
    length = shape.encode_into(buffer, value, seconds, millis)
    print(binascii.hexlify(buffer[:length]).decode())
"""
NO_VIPER = "import sys; sys.modules['grainlet._encode_viper'] = False\n"

letters = st.characters(categories=("L", "N", "S", "P"))
names = st.text(letters, min_size=1, max_size=7).map(lambda t: unicodedata.normalize("NFC", t))
numbers = st.integers(-(2**30), 2**30) | st.integers(-999, 999) | st.integers(-(2**70), 2**70)


@st.composite
def readings(draw):
    optional = dict.fromkeys(("namespace", "subject", "unit", "frame_id", "sync_group"), names)
    optional["decimals"] = st.integers(0, 12)
    optional["confidence"] = st.integers(0, 1000).map(lambda n: n / 1000)
    optional["channels"] = st.lists(
        names.filter(lambda n: n != "unit" and "gw:" not in n), min_size=1, max_size=3, unique=True
    )
    keywords = draw(st.fixed_dictionaries({}, optional=optional))
    channels = keywords.get("channels")
    value = [draw(numbers) for _ in channels] if channels else draw(numbers | names)
    seconds = draw(st.integers(-631152000, 2**32 - 1 - 1577836800))
    return draw(names), keywords, value, seconds, draw(st.integers(0, 999))


def expected(observer, keywords, value, seconds, millis):
    created_at = reference.EPOCH_2020_MS + seconds * 1000 + millis
    return reference.grain(reference.observation(observer, "t", value, created_at, **keywords))


@pytest.mark.parametrize("path", ["viper", "bytecode"])
@pytest.mark.parametrize("runtime", ["micropython", "micropython-32"])
def test_micropython_writes_what_msgpack_would(runtime, path):
    cases = []
    given(readings())(lambda case: cases.append(case))()
    result = subprocess.run(
        [program(runtime), "-c", (NO_VIPER if path == "bytecode" else "") + ENCODER],
        input="".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases),
        env=os.environ | {"MICROPYPATH": str(ROOT / "firmware")},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.stdout.split() == [expected(*case).hex() for case in cases], result.stderr


@given(readings())
def test_cpython_writes_what_msgpack_would_and_the_gateway_reads_it(case):
    observer, keywords, value, seconds, millis = case
    buffer = bytearray(512)
    length = grainlet.Observation(observer, "t", **keywords).encode_into(
        buffer, value, seconds, millis
    )
    assert buffer[:length] == expected(*case)
    assert decode(buffer[:length], profile="lightweight")["observer_id"] == observer


@given(st.integers(-(2**62), 2**62), st.integers(0, 18))
def test_long_division_gives_the_nearest_float(scaled, decimals):
    item = bytearray(9)
    put_ratio(item, scaled, 10**decimals)
    assert item[1:] == struct.pack(">d", scaled / 10**decimals)


trees = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**64 - 1) | names,
    lambda inner: st.lists(inner, max_size=17) | st.dictionaries(names, inner, max_size=3),
    max_leaves=12,
)


def write(writer, value):
    if isinstance(value, dict):
        writer.map(len(value))
        for key in sorted(value):
            writer.key(key.encode())
            write(writer, value[key])
    elif isinstance(value, list):
        writer.array(len(value))
        for item in value:
            write(writer, item)
    else:
        {bool: writer.boolean, int: writer.integer, str: writer.text}[type(value)](value)


@given(trees)
def test_the_writer_and_reader_agree_with_msgpack(tree):
    payload = {"ca": reference.EPOCH_2020_MS, "x": tree}
    buffer = bytearray(512)
    writer = grainlet.Writer(buffer)
    writer.begin(6, 2, 0)
    writer.key(b"ca")
    writer.created_at()
    writer.key(b"x")
    write(writer, tree)
    assert buffer[: writer.end()] == reference.grain(payload)
    assert dict(grainlet.Reader(buffer)) == payload


def test_cpython_normalises_names():
    buffer = bytearray(512)
    grainlet.Observation("cafe\u0301", "t").encode_into(buffer, 1, 0, 0)
    assert dict(grainlet.Reader(buffer))["oid"] == "café"


def test_a_board_never_imports_typing():
    code = "import sys, grainlet\nfor name in grainlet.__all__: getattr(grainlet, name)\n"
    code += "print('typing' in sys.modules)"
    environment = os.environ | {"MICROPYPATH": str(ROOT / "firmware")}
    assert (
        subprocess.check_output([program("micropython"), "-c", code], env=environment) == b"False\n"
    )
