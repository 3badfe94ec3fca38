"""The API's answers, each checked against its own OpenAPI document."""

import hashlib
import re
import sqlite3
from contextlib import closing

import jsonschema
import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from grainwire import address, encode
from support.served import GAP, MARKUP, SECONDS, SPIKE_AT, START_MS, client, furnished
from support.site import Site

FACT = {"type": "fact", "subject": "door", "relation": "is", "object": "ajar", "confidence": 1.0}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("http"))) as made:
        yield made


@pytest.fixture(scope="module")
def api(site):
    with client(furnished(site) + "/api/v1") as made:
        document = made.get(made.base_url.join("/openapi.json")).json()

        def conforms(response):
            request = response.request
            for path, methods in document["paths"].items():
                if re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path):
                    described = methods[request.method.lower()]["responses"]
                    answer = described[str(response.status_code)]
                    name = answer.get("$ref", "").rpartition("/")[2]
                    content = document["components"]["responses"].get(name, answer)["content"]
                    schema = content[response.headers["content-type"].split(";")[0]].get("schema")
                    if schema:
                        response.read()
                        jsonschema.validate(response.json(), document | schema)

        made.event_hooks = {"response": [conforms]}
        made.document = document
        made.token = {"authorization": f"Bearer {site.cli('token').strip()}"}
        yield made


def get(api, path, **given):
    response = api.get(path, params=given)
    assert response.status_code == 200, response.text
    return response.json()


def test_the_document_is_valid_openapi(api):
    validate(api.document)
    assert {"/healthz", "/metrics", "/api/v1/stream"} < api.document["paths"].keys()


def test_devices_say_what_to_do(api):
    boiler = get(api, "devices/boiler")
    assert (boiler["stored"], boiler["health"]["faults"]) == (4, 1)
    assert {one["topic"] for one in boiler["advice"]} >= {"quarantine", "faults"}
    assert [one["name"] for one in get(api, "devices")["devices"]] == ["boiler", "cellar"]
    assert get(api, "status")["gateway"]["running"]
    assert api.get("devices/nobody").status_code == 404


def test_readings_are_numbers_and_keep_their_digits(api):
    first, second = get(api, "readings", device="boiler", observer="bme280-1")["readings"]
    assert (first["value"], second["value"], second["text"]) == (-0.05, 21.5, {"": "21.50"})
    (imu,) = get(api, "readings", observer="imu-1")["readings"]
    assert imu["channels"] == {"ax": 0.1, "ay": 9.8}
    (sensor,) = get(api, "sensors", observer="bme280-1")["sensors"]
    assert (sensor["unit"], sensor["latest"]) == ("°C", second)


def test_pages_of_readings_join_up(api):
    times, more = [], {}
    asked = {"device": "cellar", "since": "2026-01-15T11:00:00+01:00", "until": START_MS + 25_000}
    while more is not None:
        page = get(api, "readings", **asked, limit=10, **more)
        times += [reading["time_ms"] for reading in page["readings"]]
        more = page["next_cursor"] and {"cursor": page["next_cursor"]}
    assert times == list(range(START_MS, START_MS + 25_000, 1000))


@pytest.mark.parametrize("points", [20, 1000, 5000])
def test_a_series_keeps_its_spike_and_its_gap(api, points):
    (series,) = get(api, "series", observer="probe", points=points)["channels"]
    assert len(series["min"]) <= points and sum(series["count"]) == SECONDS - len(GAP)
    at = series["max"].index(99.0)
    assert series["first_ms"][at] <= START_MS + SPIKE_AT * 1000 <= series["last_ms"][at]
    assert series["gaps"] == [[START_MS + (GAP.start - 1) * 1000, START_MS + GAP.stop * 1000]]


def test_a_reading_is_inspected_from_either_address(api):
    (reading,) = get(api, "readings", device="cellar", order="newest", limit=1)["readings"]
    found = get(api, f"grains/{reading['content_address']}/inspection")
    board = found["board"]
    raw = api.get(f"grains/{board['content_address']}/raw").content
    assert (
        raw.hex() == board["bytes"] and hashlib.sha256(raw).hexdigest() == board["content_address"]
    )
    assert sum(part["size"] for part in board["parts"]) == len(raw)
    assert found["provenance"][0]["sources"] == [board["content_address"]]
    assert found["seal"]["intact"] and found["seal"]["signer"] == found["grain"]["author_did"]
    assert get(api, f"grains/{board['content_address']}/inspection") == found
    (fresh,) = get(api, "readings", observer="imu-1")["readings"]
    assert get(api, f"grains/{fresh['content_address']}/inspection")["seal"] is None


@pytest.mark.parametrize(
    ("second", "change"),
    [
        (12_000, "UPDATE segments SET salt = x'00' WHERE 'segment ' || id = ?"),
        (3000, "UPDATE audit SET detail = '' WHERE subject = ?"),
    ],
)
def test_a_seal_shows_tampering(api, site, second, change):
    asked = {"device": "cellar", "since": START_MS + second * 1000, "limit": 1}
    (reading,) = get(api, "readings", **asked)["readings"]
    inspection = f"grains/{reading['content_address']}/inspection"
    seal = get(api, inspection)["seal"]
    with closing(sqlite3.connect(site.data / "grainwire.db")) as database, database:
        database.execute(change, (seal["subject"],))
    assert (seal["intact"], get(api, inspection)["seal"]["intact"]) == (True, False)


def test_grains_are_stored_with_the_token_alone(api):
    assert api.post("grains", json=FACT).status_code == 401
    assert get(api, "grains", search="ajar")["total"] == 0
    (stored,) = api.post("grains", json=FACT, headers=api.token).json()["content_addresses"]
    assert get(api, "grains", search="ajar")["results"][0]["content_address"] == stored
    assert get(api, f"grains/{stored}")["grain"]["object"] == "ajar"
    assert get(api, f"grains/{stored}/inspection")["seal"]["intact"]
    blob = encode(FACT | {"object": "shut", "created_at": START_MS}, cbor=True)
    headers = api.token | {"content-type": "application/octet-stream"}
    assert api.post("grains", content=blob, headers=headers).status_code == 200
    assert get(api, f"grains/{address(blob)}/inspection")["bytes"] == blob.hex()


@pytest.mark.parametrize(
    ("body", "kind", "status", "words"),
    [
        (b"{", "application/json", 400, "not JSON"),
        (b"[" * 100_000, "application/json", 400, "not JSON"),
        (b"[1]", "application/json", 400, "an object"),
        (b'{"type": "fact"}', "application/json", 400, "ERR_SCHEMA"),
        (b"[" + b"{}," * 200 + b"{}]", "application/json", 413, "at most 200"),
        (b"junk", "application/octet-stream", 400, "ERR_TOO_SHORT"),
        (b"a=1", "application/x-www-form-urlencoded", 415, "Content-Type"),
        (bytes(2**21 + 1), "application/octet-stream", 413, "at most"),
        (iter([bytes(2**20)] * 3), "application/octet-stream", 413, "at most"),
    ],
    ids=range(9),
)
def test_a_bad_body_is_refused_with_its_cause(api, body, kind, status, words):
    response = api.post("grains", content=body, headers=api.token | {"content-type": kind})
    assert (response.status_code, words in response.text) == (status, True), response.text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("readings?devcie=boiler", 400, "did you mean device"),
        ("readings?limit=5001", 400, "from 1 to 5000"),
        ("readings?limit=1&limit=2", 400, "twice"),
        ("readings?since=soon", 400, "ISO 8601"),
        ("readings?since=1h&until=2h", 400, "after until"),
        ("readings?cursor=x", 400, "not a cursor"),
        ("readings?device=" + "x" * 5000, 400, "at most"),
        ("series", 400, "observer is required"),
        ("series?observer=none", 404, "no such sensor"),
        ("series?observer=imu-1&channel=az", 404, "'ax', 'ay'"),
        ("grains/abc", 400, "64 hex digits"),
        ("grains/" + "0" * 64, 404, "no grain"),
        ("nothing", 404, "openapi.json"),
    ],
    ids=range(13),
)
def test_a_bad_query_is_refused_with_its_cause(api, path, status, words):
    response = api.get(path)
    assert (response.status_code, words in response.json()["error"]) == (status, True)


def test_the_quarantine_gives_reasons_and_replays_with_the_token(api):
    found = get(api, "quarantine")
    assert "reserved" in found["entries"][0]["reason"]
    assert found["reasons"][0]["action"] == "Give the sensor another namespace."
    assert get(api, "quarantine", device="cellar")["total"] == 0
    assert api.post("quarantine/replay").status_code == 401
    assert api.post("quarantine/replay", headers=api.token).json() == {"stored": 0, "refused": 1}


def test_the_map_takes_a_time_range_and_words(api):
    def texts(**given):
        return {t["text"][:6] for t in get(api, "map", **given)["things"] if t["kind"] != "device"}

    assert texts() >= {"oil on", "a sign"}
    assert texts(search="oil") == texts(until=START_MS + 1000) == {"oil on"}
    assert any((t["kind"], t["x"], t["y"]) == ("device", 1, 2) for t in get(api, "map")["things"])


def test_a_failed_goal_is_traced_to_a_boards_bytes(api):
    found = get(api, "goals")
    (failed,) = (goal for goal in found["goals"] if goal["state"] == "failed")
    assert [rule["text"] for rule in found["rules"]] == ["never hurry"]
    causes = get(api, f"traces/{failed['address']}")["children"]
    (board,) = next(cause for cause in causes if cause["type"] == "observation")["children"]
    assert address(bytes.fromhex(board["bytes"])) == board["address"]


def test_tools_read_freely_and_write_with_the_token(api):
    assert {tool["writes"] for tool in get(api, "tools")["tools"]} == {False}
    assert "remember" in {t["name"] for t in api.get("tools", headers=api.token).json()["tools"]}
    assert "oil on the floor" in api.post("tools/semantic_search", json={"query": "oil"}).text
    assert "give query" in api.post("tools/semantic_search").json()["error"]
    sight = {"text": "a red ladder", "x": 7, "y": 7}
    assert api.post("tools/remember", json=sight).status_code == 401
    assert get(api, "grains", search="ladder")["total"] == 0
    assert api.post("tools/remember", json=sight, headers=api.token).status_code == 200
    assert get(api, "map", search="ladder")["things"][0]["x"] == 7
    assert api.post("tools/nothing", headers=api.token).status_code == 404


def test_a_boards_markup_is_never_markup(api):
    response = api.get("readings", params={"observer": MARKUP})
    assert "<" not in response.text and response.json()["readings"][0]["value"] == MARKUP
    assert response.headers["x-content-type-options"] == "nosniff"


def test_metrics(api):
    families = text_string_to_metric_families(api.get(api.base_url.join("/metrics")).text)
    samples = {(s.name, s.labels.get("device")): s.value for f in families for s in f.samples}
    assert samples["grainwire_readings", None] == SECONDS - len(GAP) + 4
    assert samples["grainwire_device_online", "cellar"] == 0
    assert samples["grainwire_device_sensor_faults_total", "boiler"] == 1
