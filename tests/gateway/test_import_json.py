import json

import pytest

from grainwire import Store, address, encode
from grainwire.exchange import json_grains
from support.commands import refuse, rows, succeed

FACT = {"type": "fact", "subject": "dör {", "relation": "is", "object": "21.5", "confidence": 0.9}
FACT |= {"created_at": 1_768_471_200_000, "structural_tags": ["a"]}
PLAIN = json.dumps(FACT, ensure_ascii=False)
SAME = {
    "one": PLAIN,
    "list": json.dumps([FACT, FACT], indent=2).replace("\n", "\r\n").encode("utf-16"),
    "lines": f"{PLAIN}\n\n{PLAIN}".encode("cp1252"),
    "fenced": f"```json\n// it's a door }}\n[{PLAIN[:-1]}, /* }} \" */}},]\n```",
    "script": PLAIN.replace('"type"', "type").replace('"', "'"),
    "envelope": json.dumps({"results": [{"grain": FACT, "score": 1}], "total": 1}),
    "loose values": json.dumps(
        FACT | {"type": " Fact", "object": 21.5, "confidence": "0.9", "structural_tags": "a"}
    ),
    "null": json.dumps(FACT | {"namespace": None}),
    "short keys": PLAIN.replace('"type"', '"t"').replace('"subject"', '"s"'),
    **{
        repr(time): json.dumps(FACT | {"created_at": time})
        for time in ("2026-01-15T11:00:00+01:00", "15 Jan 2026 10:00", 1768471200, "1768471200000")
    },
}


def write(site, content):
    path = site.path / "grains.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("piece", [3, 65536])
@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_one_grain(site, monkeypatch, name, piece):
    monkeypatch.setattr(json_grains, "_PIECE", piece)
    assert "imported 1 grains" in succeed(site.data, "import", write(site, SAME[name]))
    assert [row.content_address for row in rows(site.data)] == [address(encode(FACT))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN.replace("0.9", "9"), "confidence must be from 0 to 1"),
        (PLAIN.replace('"is",', '"is"'), "not JSON at line 3"),
        (PLAIN.replace('"is"', "“is”"), "straight"),
        (PLAIN.replace('"relation"', '"object"'), "'object' is there twice"),
        (PLAIN.replace("created_at", "when"), "--start"),
        (PLAIN.replace("1768471200000", '"01/02/2026"'), "--date-order"),
        (PLAIN[:-1], "never closed"),
        (PLAIN.replace('"is"', '"is'), "not JSON at line 3"),
        ('{"a": 1 ' + "/* " * 100_000, "never closed"),
        ("42", "a grain is an object"),
        ('{"a":' * 200_000 + "1" + "}" * 200_000, "too deeply"),
        (json.dumps({"content_address": "0" * 64, "grain": FACT}), "content_address"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_grain_is_named_with_its_line_and_nothing_is_imported(site, text, cause):
    message = refuse(site.data, "import", write(site, f"{PLAIN}\n\n{text}\n"))
    assert "line 3" in message and cause in message
    assert rows(site.data) == []


def test_what_was_assumed_or_left_out_is_said(site):
    undated = {name: value for name, value in FACT.items() if name != "created_at"}
    path = write(site, json.dumps([undated | {"namspace": "x"}, {"type": "goal"}], indent=0))
    options = ("--start", "2026-01-15 10:00", "--skip-bad")
    report = succeed(site.data, "import", path, *options)
    assert "as UTC" in report and "namespace is one" in report and "left out at line 13" in report
    assert "imported 0 grains; 1 were" in succeed(site.data, "import", path, *options)
    with Store(site.data) as store:
        assert store.query()["results"][0]["grain"] == FACT | {"namspace": "x"}
