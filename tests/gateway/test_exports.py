"""Each format is read back by its own ecosystem's reader."""

import csv
import io
import json
import sys

import httpx
import jsonschema
import pandas
import pyarrow.parquet
import pytest
from mcap.reader import make_reader

from damage.commands import attempt
from grainwire import SigningKey, SpatioTemporalMemory, Store, encode
from grainwire.exchange import as_csv, as_line_protocol, as_mcap, as_parquet, exporting, json_grains
from grainwire.exchange.as_arrow import to_arrow, to_pandas
from grainwire.store.sqlite.folder import DataFolder
from processes import free_port, listens
from support import needs
from support.commands import refuse, rows, succeed
from support.desk import OFFSET
from support.memories import fact
from support.site import wait_for

ODD = 'a b,c="d"\\'
NOTE = '=cmd("x")\n\\'


def shape(observer, kind, **more):
    fields = {"type": "observation", "observer_id": observer, "observer_type": kind}
    return b"\x02" + encode(fields | {"created_at": 1_577_836_800_000} | more)


@pytest.fixture
def export(site, desk):
    air = shape("air", "temperature", object="", context={"unit": "°C"})
    imu = shape("imu", "imu", context={"ax": "", "time": ""}, frame_id="base")
    note = shape(ODD, "# note", object="")
    readings = [(air, 1, [-5]), (air, 1, [-5]), (imu, 2, [-15, 981]), (note, 3, [NOTE.encode()])]
    desk.send(0, readings)
    with Store(site.data) as store:
        store.put(fact(SigningKey.generate("Ed25519"), object="-open", created_at=OFFSET + 4))

    def run(name, *options):
        succeed(site.data, "export", site.path / name, *options)
        return site.path / name

    return run


@pytest.fixture
def placed(site):
    """A placed device's readings with a text channel, a memory, and two grains of poses."""
    about = {"gw:device": "pump", "gw:seq": "0", "gw:place": "cellar", "gw:pose": "-1.5,0,2"}
    pump = {"type": "observation", "observer_id": "p1", "observer_type": "pump"}
    with Store(site.data) as store:
        for at, flow in enumerate(("2.5", "stuck"), OFFSET):
            context = about | {"gw:pose_frame": "site", "flow": flow, "mode": "auto"}
            more = {"created_at": at, "context": context, "structural_tags": ["a b", "c"]}
            store.put(encode(pump | more))
    with SpatioTemporalMemory(site.data) as memory:
        memory.add("a red cup", 3.25, -4.5, timestamp=OFFSET / 1000 + 1, metadata={"size": 7})
        memory.add_poses([(OFFSET / 1000 + 2 + n / 10, n, 0, 0, 0, 0, 1, 0) for n in range(300)])

    def run(name):
        succeed(site.data, "export", site.path / name)
        return site.path / name

    return run


@pytest.mark.parametrize("read", ["csv", "parquet"])
def test_tables_say_where_things_are(site, placed, read):
    frame = getattr(pandas, f"read_{read}")(placed(f"a.{read}"))
    assert list(frame.columns[-12:-7]) == ["place", "tags", "pose", "pose_frame", "details"]
    pump, cup, poses = frame.iloc[0], frame.iloc[2], frame[3:]
    assert list(pump[["place", "pose_frame", "x", "y", "z"]]) == ["cellar", "site", -1.5, 0, 2]
    assert list(json.loads(pump.tags) if read == "csv" else pump.tags) == ["a b", "c"]
    assert list(cup[["pose_frame", "x", "y", "z"]]) == ["map", 3.25, -4.5, 0]
    assert json.loads(json.loads(cup.details)["gw:detail"]) == {"size": 7}
    assert list(poses.x) == list(range(300)) and set(poses.qz) == {1} and poses.time.is_unique


def test_mcap_says_where_things_are(placed):
    with placed("a.mcap").open("rb") as file:
        found = [(s, json.loads(m.data)) for s, _, m in make_reader(file).iter_messages()]
    for schema, message in found[:4]:
        jsonschema.validate(message, json.loads(schema.data) | {"additionalProperties": False})
    pump, _, cup, *poses = (message for _, message in found)
    assert (pump["place"], pump["tags"], pump["pose_frame"]) == ("cellar", ["a b", "c"], "site")
    assert cup["pose"] == {"position": {"x": 3.25, "y": -4.5, "z": 0}}
    assert [pose["pose"]["position"]["x"] for pose in poses] == list(range(300))
    assert poses[0]["pose"]["orientation"] == {"x": 0, "y": 0, "z": 1, "w": 0}


def test_csv_is_safe_and_keeps_negative_numbers(export):
    with export("a.CSV").open(newline="", encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    assert [(row["channel"], row["value"]) for row in table] == [
        *[("", "-0.05")] * 2,
        *(("ax", "-0.15"), ("time", "9.81"), ("", "'" + NOTE), ("", "'-open")),
    ]
    frame = pandas.read_csv(export("b.csv", "--observer", "air"), parse_dates=["time"])
    assert frame.value.sum() == -0.1 and frame.unit[0] == "°C"
    assert frame.time[0] == pandas.Timestamp(OFFSET + 1, unit="ms", tz="UTC")


def test_our_csv_comes_back_as_the_same_readings(site, export):
    path, other = export("a.csv"), site.path / "other"
    assert "imported 0 readings; 4 were" in succeed(site.data, "import", path)
    assert "no readings, which need .jsonl or .mg: 1" in succeed(other, "import", path)
    assert [row[:8] for row in rows(other)] == [row[:8] for row in rows(site.data)[:4]]
    path.write_text(succeed(site.data, "query", "--format", "csv"), "utf-8", newline="")
    assert "imported 0 readings; 4 were" in succeed(other, "import", path)


def test_json_lines_come_back_byte_for_byte(site, export):
    path, other = export("a.jsonl"), site.path / "other"
    assert pandas.read_json(path, lines=True).grain[0]["object"] == "-0.05"
    assert "imported 0 grains; 5 were" in succeed(site.data, "import", path)
    succeed(other, "import", path)
    with Store(site.data) as here, Store(other) as there:
        assert list(there.blobs()) == list(here.blobs())


def test_parquet_arrow_and_pandas_hold_one_table(site, export, monkeypatch):
    monkeypatch.setattr(as_parquet, "_BATCH_ROWS", 4)
    table = pyarrow.parquet.read_table(export("a.parquet"))
    assert table["value"].to_pylist() == [-0.05, -0.05, -0.15, 9.81, None, None]
    assert table["text"].to_pylist()[3:] == [None, NOTE, "-open"]
    assert table.equals(to_arrow(site.data))
    with Store(site.data) as store:
        frame = to_pandas(store, observer="imu", limit=1)
        assert list(to_pandas(store, device="nobody").columns) == table.column_names
    assert list(frame.channel) == ["ax", "time"] and list(frame.seq) == [2, 2]
    assert frame.time[0] == pandas.Timestamp(OFFSET + 2, unit="ms", tz="UTC")


def test_mcap_messages_fit_their_schemas(export):
    with export("a.mcap").open("rb") as file:
        found = list(make_reader(file, validate_crcs=True).iter_messages())
    for schema, channel, message in found:
        assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
        strict = json.loads(schema.data) | {"additionalProperties": False}
        jsonschema.validate(json.loads(message.data), strict)
    topics = ["/boiler/air", "/boiler/air", "/boiler/imu", "/boiler/a_b_c__d__", "/grains/fact"]
    assert [channel.topic for _, channel, _ in found] == topics
    assert json.loads(found[2][2].data)["channels"] == {"ax": -0.15, "time": 9.81}
    assert found[0][2].log_time == (OFFSET + 1) * 10**6


def test_influxdb_takes_every_line_and_loses_no_point(site, export, placed):
    needs.program("influxd")
    port, home = free_port(), site.path / "influx"
    (site.path / "influx.conf").write_text(
        f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{home}/meta"\n[data]\ndir = "{home}/data"\nwal-dir = "{home}/wal"\n'
        f'[http]\nbind-address = "127.0.0.1:{port}"\n'
    )
    site.start("influxd", "-config", site.path / "influx.conf")
    wait_for(lambda: listens(port))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as influx:

        def points(query):
            answer = influx.post("/query?db=d&epoch=ms", data={"q": query}).json()["results"][0]
            series = answer.get("series", ())
            return [dict(zip(s["columns"], v, strict=True)) for s in series for v in s["values"]]

        points("CREATE DATABASE d")
        assert influx.post("/write?db=d", content=export("a.lp").read_bytes()).status_code == 204
        air = {
            "time": OFFSET + 1,
            "device": "boiler",
            "sensor": "air",
            "unit": "°C",
            "value": -0.05,
        }
        assert points("SELECT * FROM temperature") == [air, air]
        assert points("SELECT * FROM imu")[0]["channel_time"] == 9.81
        (note,) = points('SELECT * FROM " note"')
        assert (note["sensor"], note["text"]) == (ODD[:-1] + "_", NOTE.replace("\n", "\\n"))
        assert points("SELECT flow, flow_text, mode_text FROM pump WHERE place = 'cellar'") == [
            {"time": OFFSET, "flow": 2.5, "flow_text": None, "mode_text": "auto"},
            {"time": OFFSET + 1, "flow": None, "flow_text": "stuck", "mode_text": "auto"},
        ]
        pump, cup = points("SELECT * FROM pump")[0], points('SELECT * FROM "default"')[0]
        assert (pump["pose"], pump["tags"]) == ("-1.5,0,2", "a b,c")
        assert (cup["text"], cup["pose_x"], cup["pose_y"]) == ("a red cup", 3.25, -4.5)
        assert [pose["pose_x"] for pose in points("SELECT * FROM pose")] == list(range(300))


@pytest.mark.parametrize("form", [as_csv, json_grains, as_parquet, as_line_protocol, as_mcap])
def test_an_export_is_written_as_it_is_read(form, monkeypatch, tmp_path):
    monkeypatch.setattr(as_parquet, "_BATCH_ROWS", 10)
    file, sizes = io.BytesIO(), set()

    def grains():
        for _ in range(50):
            yield fact(object="x" * 100_000)
            sizes.add(file.tell())

    if form is json_grains:
        form.write(file, grains(), lambda _grain: {})
    else:
        with DataFolder(tmp_path) as folder:
            form.write(file, exporting.rows(grains(), folder.lens()))
    assert len(sizes) > 3


def test_what_a_format_has_no_room_for_is_said(site, export, desk):
    def left_out(name, *options):
        result = attempt(site.data, "export", site.path / name, "--overwrite", *options)
        assert result.code == 0
        return result.error

    assert left_out("a.csv", "--observer", "air") == left_out("a.mg") == ""
    desk.send(4, [(shape("air", "temperature", object="", confidence=1.0)[:-3], 5, [1])])
    with Store(site.data) as store:
        store.supersede(store.put(fact()), fact(object="x\0" * 9000))
        store.set_status(store.put(fact(object="89014103211118510720")), "contested")
        store.put(fact(content_refs=[{"uri": "cas://sha256:" + "a" * 64, "modality": "image"}]))
    with SpatioTemporalMemory(site.data) as memory:
        memory.add("a cup", 0, 0, embedding=[1, 0])
    always = {"content files", "refused"}
    states = {"embedding=", "verification"}
    table = {*always, *states, "no longer in force", "signatures"}
    lines = {*table, "last digits", "ends of texts", "backslashes", "clock"}
    expected = {"mg": always, "mgs": always | states, "jsonl": table - {"signatures"}, "lp": lines}
    expected |= {"csv": {*table, "NUL"}, "parquet": {*table, "last digits"}}
    for ending, due in (expected | {"mcap": expected["parquet"]}).items():
        said = left_out(f"a.{ending}")
        assert {what for what in {*lines, "NUL"} if what in said} == due, ending
        assert len(said.splitlines()) == len(due)
    assert "content files" not in left_out("a.mg", "--content")


def test_a_missing_library_or_unknown_ending_leaves_no_file(site, export, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "`tables` extra" in refuse(site.data, "export", site.path / "a.parquet")
    assert ".mcap" in refuse(site.data, "export", site.path / "a.xlsx")
    assert [path.name for path in site.path.iterdir()] == ["data"]
