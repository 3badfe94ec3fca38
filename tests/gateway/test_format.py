import json
from datetime import datetime, timezone

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grainwire import GrainError, address, decode, encode
from grainwire.ingest.verification import check_grain
from grainwire.oms.shape import split
from grainwire.oms.upgrade import VERSION, digests, parse_stamp, upgrade
from support import reference
from support.needs import shared_data
from support.vectors import by_name, vectors

FACT = vectors("grains")["published"][0]["fields"]
HASH = "ab" * 32


def code_of(call, *arguments, **keywords):
    with pytest.raises(GrainError) as raised:
        call(*arguments, **keywords)
    return raised.value.code


@pytest.mark.parametrize("case", vectors("grains")["published"], ids=by_name)
def test_published_addresses(case):
    blob = encode(case["fields"])
    assert (blob.hex(), address(blob)) == (case["hex"], case["address"])
    assert decode(blob) == case["fields"]


@pytest.mark.parametrize("case", vectors("grains")["observations"], ids=by_name)
def test_golden_observations_pass_and_split_into_a_shape(case):
    grain = bytes.fromhex(case["hex"])
    check_grain(grain)
    assert encode(decode(grain), profile="lightweight") == grain
    shape, created, values = split(grain)
    assert shape.grains([created], [[value] for value in values]) == [grain]


@pytest.mark.parametrize("case", vectors("invalid"), ids=by_name)
def test_invalid_grains_get_their_codes(case):
    assert code_of(check_grain, bytes.fromhex(case["hex"])) == case["code"]


@pytest.mark.parametrize("case", vectors("upgrades")[str(VERSION)], ids=by_name)
def test_golden_upgrades(case):
    grain = bytes.fromhex(case["board"])
    shape, _, values = split(grain)
    stamp = parse_stamp(json.dumps(case["stamp"] | {"version": VERSION}))
    columns = [[value] for value in values]
    (upgraded,) = upgrade(
        shape, stamp, digests([grain]), [case["sequence"]], [case["time"]], columns
    )
    assert upgraded.hex() == case["hex"]
    assert decode(upgraded, profile="standard")["derived_from"] == [address(grain)]


@pytest.mark.parametrize(
    ("type_byte", "fields"),
    [
        (
            1,
            {
                "type": "belief",
                "subject": "s",
                "relation": "r",
                "object": {"a": 1},
                "confidence": 1.0,
            },
        ),
        (2, {"type": "event", "content": "said"}),
        (3, {"type": "state", "context": {"a": "b"}, "plan": ["x"]}),
        (
            4,
            {
                "type": "workflow",
                "nodes": ["a"],
                "edges": [{"src": "a", "dst": "a", "max_cycles": 2}],
            },
        ),
        (4, {"type": "workflow", "trigger": "seen", "steps": ["a", "b"]}),
        (5, {"type": "tool", "tool_name": "t", "input": {}, "content": [1], "is_error": False}),
        (7, {"type": "goal", "description": "d", "goal_state": "active", "parent_goals": [HASH]}),
        (8, {"type": "reasoning", "unknown": {"kept": [b"bytes", None]}}),
        (
            10,
            {
                "type": "consent",
                "subject_did": "a",
                "grantee_did": "b",
                "scope": [],
                "is_withdrawal": False,
            },
        ),
        (11, {"type": "skill", "name": "n", "description": "d"}),
        (
            13,
            {
                "type": "trigger",
                "kind": "manual",
                "workflow": HASH,
                "scope": "s",
                "dedup_key": ["/a"],
            },
        ),
    ],
)
def test_other_types_come_back(type_byte, fields):
    fields = fields | {"created_at": 1}
    blob = encode(fields)
    assert (blob[2], decode(blob)) == (type_byte, fields)


def test_encoding_is_canonical():
    moment = datetime(2026, 1, 15, 10, tzinfo=timezone.utc)
    loose = FACT | {"confidence": 1, "created_at": moment, "subject": "cafe\u0301", "user_id": None}
    assert encode(loose) == encode(FACT | {"confidence": 1.0, "subject": "café"})


def test_references_and_tags_set_flags_and_are_compacted():
    references = [{"uri": "cas://x", "modality": "image"}]
    blob = encode(FACT | {"content_refs": references, "structural_tags": ["phi:name"]})
    assert blob[1] == 0xC8
    assert msgpack.unpackb(blob[9:])["cr"] == [{"m": "image", "u": "cas://x"}]
    assert decode(blob)["content_refs"] == references


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"type": None}, "ERR_NO_TYPE"),
        ({"type": "rumour"}, "ERR_UNKNOWN_TYPE"),
        ({"relation": None}, "ERR_SCHEMA"),
        ({"subject": ""}, "ERR_EMPTY"),
        ({"confidence": 2}, "ERR_RANGE"),
        ({"confidence": float("inf")}, "ERR_FLOAT_INVALID"),
        ({"success_count": -1}, "ERR_RANGE"),
        ({"created_at": -1}, "ERR_RANGE"),
        ({"created_at": "today"}, "ERR_SCHEMA"),
        ({"superseded_by": HASH}, "ERR_SCHEMA"),
        ({"ip": {}}, "ERR_SCHEMA"),
        ({"x": {1, 2}}, "ERR_SCHEMA"),
        ({"x": 2**64}, "ERR_RANGE"),
        ({"x": {"é": 1, "e\u0301": 2}}, "ERR_CORRUPT"),
        ({"x": "\ud800"}, "ERR_CORRUPT"),
        ({"namespace": "\ud800"}, "ERR_CORRUPT"),
        ({"x": "y" * 2**20}, "ERR_CORRUPT"),
    ],
)
def test_bad_fields_are_refused(change, code):
    assert code_of(encode, FACT | change) == code


@pytest.mark.parametrize(
    ("profile", "depth"), [("lightweight", 8), ("standard", 16), ("extended", 32)]
)
def test_depth_limits(profile, depth):
    def nested(levels):
        return FACT | {"x": json.loads("[" * (levels - 1) + "]" * (levels - 1))}

    assert decode(encode(nested(depth), profile=profile), profile=profile) == nested(depth)
    assert code_of(encode, nested(depth + 1), profile=profile) == "ERR_CORRUPT"


def test_endless_nesting_and_huge_counts_are_refused():
    header = encode(FACT)[:9]
    for payload in (
        b"\x81\xa1x" + b"\x91" * 100_000,
        b"\xdf\xff\xff\xff\xff",
        b"\x81\xa1x\xdd\xff\xff\xff\xff",
    ):
        assert code_of(decode, header + payload) == "ERR_CORRUPT"


def test_a_domain_type_is_read_as_it_is():
    assert (
        decode(reference.grain({"t": "acme:x", "ca": 5, "c": "high"}, 0xF0))["confidence"] == "high"
    )


@given(st.data())
def test_a_changed_grain_is_refused_or_still_canonical(data):
    blob = bytearray(encode(FACT))
    at = data.draw(st.integers(9, len(blob) - 1))
    blob[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=3))
    try:
        fields = decode(blob)
    except GrainError as error:
        assert error.code.startswith("ERR_")
    else:
        assert encode(fields) == blob


def test_areevs_conforming_grains_come_back_byte_for_byte():
    kept = 0
    for case in json.loads((shared_data("areev") / "vectors.json").read_text()):
        try:
            blob = bytes.fromhex(case["blob_hex"])
            fields = decode(blob)
        except (KeyError, GrainError):
            continue
        assert encode(fields)[2:] == blob[2:], case["name"]
        kept += 1
    assert kept >= 10
