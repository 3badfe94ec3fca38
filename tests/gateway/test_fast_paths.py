"""Each fast path of the ingest, beside the plain one: the same bytes and the same refusals."""

import hmac
import struct
from hashlib import sha256
from unittest.mock import patch

import msgpack
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from grainwire.ingest import frames, verification
from grainwire.oms.shape import shape_of
from grainwire.oms.upgrade import Stamp
from grainwire.store.database import DamagedError
from grainwire.store.readings.segment import PREFIX, Segment
from support import reference
from support.desk import COUNTER

INTEGERS = st.integers(-200, 70_000) | st.integers(-(2**63), 2**64 - 1)
TIMES = st.integers(0, 2**32 * 1000 - 1)
SHAPES = [
    shape_of(definition[1:])
    for definition in (
        COUNTER,
        reference.definition("100%", "imu", channels=("time", "%b", "source"), unit="%"),
    )
]
STAMPS = st.builds(
    Stamp,
    gateway_did=st.just("did:key:z6Mk"),
    device=st.text(min_size=1, max_size=8),
    boot=st.just("b0b1"),
    clock=st.sampled_from(["synced", "unknown"]),
    place=st.none() | st.just("50% of %s"),
    tags=st.lists(st.text(max_size=4), max_size=2).map(tuple),
    bounds=st.none() | st.tuples(TIMES, TIMES),
    version=st.just(1),
)


@st.composite
def segments(draw):
    shape = draw(st.sampled_from(SHAPES))
    size = draw(st.integers(1, 12))

    def column(values):
        return draw(st.lists(values, min_size=size, max_size=size))

    created = column(TIMES)
    times = [draw(st.just(time) | TIMES) for time in created]
    texts = [column(st.text(max_size=40)) for _ in range(shape.width)]
    return shape, Segment(column(st.integers(0, 2**48)), created, times, texts)


@given(segments(), STAMPS)
def test_the_addresses_are_those_of_the_rebuilt_grains(drawn, stamp):
    shape, segment = drawn
    pairs = zip(segment.originals(shape), segment.upgraded(shape, stamp), strict=True)
    plain = b"".join(sha256(grain).digest()[:PREFIX] for pair in pairs for grain in pair)
    assert segment.address_prefixes(shape, stamp) == plain


@given(segments())
def test_a_segment_comes_back_from_its_bytes(drawn):
    _, segment = drawn
    assert Segment.from_bytes(segment.to_bytes(), b"") == segment


@pytest.mark.parametrize(
    "data",
    [
        b"\x01" + zstandard.compress(bytes(65 << 20)),
        b"\x01not zstd",
        b"\x00" + msgpack.packb([[1], [1, 2], [0]]),
    ],
    ids=["huge", "garbage", "ragged"],
)
def test_a_damaged_segment_is_refused(data):
    with pytest.raises(DamagedError):
        Segment.from_bytes(data, b"")


@given(st.lists(INTEGERS | st.integers(0, 120), min_size=1), st.integers(0, 18))
def test_a_column_has_the_texts_of_its_values(values, decimals):
    for column in (values, list(map(abs, values))):
        plain = [verification.decimal_text(value, decimals) for value in column]
        assert verification._texts(column, decimals) == plain


@st.composite
def runs(draw):
    """Mostly whole; else with an item added, dropped or changed, or the count wrong."""
    widths = draw(st.lists(st.sampled_from([1, 1, 1, 0, 2]), max_size=3))
    items = []
    numbers = draw(st.lists(st.sampled_from([*range(len(widths)), 127]), max_size=8))
    for number in numbers:
        items += [number, draw(st.integers(-5, 300))]
        items += [
            draw(INTEGERS | st.binary(max_size=2))
            for _ in range([*widths, 1][min(number, len(widths))])
        ]
    at = draw(st.integers(0, 3 * len(items)))
    if at <= len(items):
        others = st.integers(-1, 4) | INTEGERS | st.binary(max_size=1)
        items[at : at + draw(st.integers(0, 1))] = draw(st.lists(others, max_size=1))
    count = max(0, len(numbers) + draw(st.sampled_from([0, 0, 0, 0, 1, -1])))
    head = struct.pack(">Q8sQHQ17sB", 0, b"boot", 0, count, 20, b"", len(widths))
    table = b"".join(struct.pack(">QB", *entry) for entry in enumerate(widths))
    return head + b"".join(map(msgpack.packb, items)) + table


def parsed(body):
    try:
        run = frames.parse_run(body)
    except frames.FrameError as error:
        return str(error)
    entries = [(*entry[:2], list(map(list, entry.columns))) for entry in run.entries]
    return run[:-2], list(run.shape_ids.values()), entries


@given(st.lists(runs(), min_size=5, max_size=5))
def test_a_run_is_parsed_alike_as_numbers_in_strides_and_one_by_one(bodies):
    fast = list(map(parsed, bodies))
    with patch.object(frames, "_as_numbers", lambda *_: None):
        assert fast == list(map(parsed, bodies))
        with (
            patch.object(frames, "_in_strides", lambda *_: None),
            patch.object(frames.msgpack, "unpackb", side_effect=ValueError),
        ):
            assert fast == list(map(parsed, bodies))


@given(st.binary(max_size=200), st.binary(max_size=64))
def test_a_tag_is_the_standard_hmac(data, key):
    assert frames.tag_of(data, key) == hmac.digest(key, data, "sha256")
