"""What Grafana reads: Prometheus, flat rows, and InfluxDB. The two servers are the real ones."""

import csv
import json
import subprocess
from contextlib import closing

import httpx
import pytest

from damage.commands import attempt
from grainwire.serve.outlet.influx import InfluxOutlet, Points, write_target
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import now_ms, parse_time
from processes import free_port, listens
from support.commands import refuse, succeed
from support.needs import program
from support.receiver import Receiver
from support.sensors import Board
from support.served import SECONDS, START_MS, add_past, client, serving
from support.site import Site, counting, wait_for

ODD = 'a "b"\\\n, c=d'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("served"))) as site:
        add_past(site.data)
        with DataFolder(site.data) as folder:
            shed = Board(folder, "shed", place="north field")
            shed.says("air", 20, 21.5, at=START_MS, unit="°C", of="temperature")
            shed.says("water", *range(SECONDS), at=START_MS, unit="L", kind="counter")
            shed.says("door", "closed", "open", at=START_MS)
            shed.says(ODD, ODD, at=START_MS)
        with client(serving(site)[1]) as http:
            yield site, http


def test_prometheus_has_each_sensors_latest_value(served):
    site, http = served
    port = free_port()
    job = {"job_name": "g", "static_configs": [{"targets": [http.base_url.netloc.decode()]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (site.path / "prometheus.yml").write_text(json.dumps(config))
    own = ("--config.file=prometheus.yml", "--storage.tsdb.path=tsdb")  # Debian's are the system's
    site.start(program("prometheus"), *own, f"--web.listen-address=127.0.0.1:{port}", cwd=site.path)
    prometheus = site.closing(client(f"http://127.0.0.1:{port}"))
    wait_for(lambda: listens(port))

    def query(text):
        answer = prometheus.get("/api/v1/query", params={"query": text})
        found = answer.json()["data"]["result"] if answer.is_success else ()
        return {one["metric"]["sensor"]: (float(one["value"][1]), one["metric"]) for one in found}

    values = wait_for(lambda: query("grainwire_sensor_value{device='shed'}"))
    assert {name: value for name, (value, _) in values.items()} == {"air": 21.5, "door": 1}
    labels = {"unit": "°C", "type": "temperature", "place": "north field"}
    assert labels.items() < values["air"][1].items()
    assert query("grainwire_sensor_count_total")["water"][0] == SECONDS - 1
    states = query("grainwire_sensor_state")
    assert {name: on["state"] for name, (_, on) in states.items()} == {"door": "open", ODD: ODD}
    assert query("grainwire_sensor_timestamp_seconds")["air"][0] == (START_MS + 1) / 1000
    check = [program("promtool"), "check", "metrics"]
    said = subprocess.run(check, input=http.get("/metrics").content, capture_output=True)
    assert said.returncode == 0, said


def test_rows_are_flat_and_take_grafanas_range(served):
    _, http = served
    span = {"from": START_MS + 1, "to": START_MS + 2}
    rows = http.get("/api/v1/rows", params=span | {"place": "north field"}).json()
    assert [(row["observer_id"], row["value"], row["text"]) for row in rows] == [
        ("air", 21.5, "21.5"),
        ("water", 1, "1"),
        ("door", None, "open"),
    ]
    assert (rows[0]["time"], rows[0]["time_ms"]) == ("2026-01-15T10:00:00.001Z", START_MS + 1)
    assert not any(isinstance(cell, dict | list) for row in rows for cell in row.values())
    table = http.get("/api/v1/rows?type=temperature&format=csv&device=shed&order=newest")
    assert [row["value"] for row in csv.DictReader(table.text.splitlines())] == ["21.5", "20"]
    assert table.headers["content-type"].startswith("text/csv")
    assert len(http.get("/api/v1/rows?limit=7").json()) == 7


def test_rows_are_corrected_and_today_is_the_gateways(served):
    site, http = served
    with DataFolder(site.data) as folder:
        folder.settings.set_zone("UTC+05:30")
        midnight = parse_time("today", zone=folder.settings.zone())
        Board(folder, "barn").says("t", 1, 2, at=midnight - 1)
    succeed(site.data, "sensor", "calibrate", "barn/t", "--scale", 10, "--since", "2026-01-01")
    for values, expected in (("corrected", 20), ("raw", 2)):
        rows = http.get(f"/api/v1/rows?device=barn&from=today&values={values}").json()
        assert [row["value"] for row in rows] == [expected]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("", "over 20,000 rows"),
        ("from=1h&since=2h", "give one"),
        ("from=1h&to=2h", "after to"),
        ("from=${__from}", "a Unix time"),
    ],
)
def test_rows_are_refused_rather_than_cut_short(served, query, words):
    answer = served[1].get(f"/api/v1/rows?{query}")
    assert (answer.status_code, words in answer.json()["error"]) == (400, True)


class Influx:
    def __init__(self, site):
        self._site, self.port, home = site, free_port(), site.path / "influx"
        (site.path / "influx.conf").write_text(
            f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{home}/meta"\n[data]\ndir = "{home}/data"\nwal-dir = "{home}/wal"\n'
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nauth-enabled = true\n'
        )
        self.start()
        self.points("CREATE USER gw WITH PASSWORD 'hush hush' WITH ALL PRIVILEGES")

    def start(self):
        self.process = self._site.start(
            program("influxd"), "-config", "influx.conf", cwd=self._site.path
        )
        wait_for(lambda: listens(self.port))

    def post(self, path, **keywords):
        url = f"http://127.0.0.1:{self.port}{path}"
        return httpx.post(url, auth=("gw", "hush hush"), timeout=30, trust_env=False, **keywords)

    def points(self, query, database="live"):
        answer = self.post(f"/query?db={database}&epoch=ns", data={"q": query}).json()
        series = answer["results"][0].get("series", ())
        return [dict(zip(s["columns"], v, strict=True)) for s in series for v in s["values"]]


def test_influxdb_misses_nothing_through_its_outage_and_the_gateways_kill(site):
    influx, config = Influx(site), site.enrol("boiler", None, "--place", "cellar")
    (site.path / "password").write_text("hush hush\r\n")
    options = ("--listen", f"127.0.0.1:{site.port}", "--http", "off")
    options += ("--influx", f"http://gw@127.0.0.1:{influx.port}?db=live")
    options += ("--influx-token-file", site.path / "password")

    def has(count):
        found = influx.points("SELECT value FROM counter")
        return sorted(point["value"] for point in found) == list(range(count))

    first = site.gateway(*options)
    site.board(config, counting(1000)).finish()
    first.expect("database not found")
    influx.points("CREATE DATABASE live; CREATE DATABASE export")
    wait_for(lambda: has(1000))
    influx.process.kill()
    site.board(config, counting(1000, 1000)).finish()
    first.expect("refused")
    assert "readings wait" in succeed(site.data, "status")
    with DataFolder(site.data) as folder:
        folder.segments.compact()
    site.board(config, counting(1000, 2000)).finish()
    first.kill()
    influx.start()
    second = site.gateway(*options)
    wait_for(lambda: has(3000))
    succeed(site.data, "export", site.path / "all.lp")
    influx.post("/write?db=export", content=(site.path / "all.lp").read_bytes())
    assert influx.points("SELECT * FROM counter") == influx.points(
        "SELECT * FROM counter", "export"
    )
    assert "hush" not in first.output + second.stop()
    with DataFolder(site.data) as folder:
        assert Points(folder).batch() == []


def test_late_readings_and_those_of_one_millisecond_each_keep_a_point(site):
    with DataFolder(site.data) as folder:
        shed, points, sent = Board(folder, "shed"), Points(folder), []

        def deliver():
            sent.extend(lines := points.batch())
            points.delivered()
            return len(lines)

        def number_from(first):
            folder.database.run("UPDATE boots SET next_seq = ?1, lost = ?1 - stored", (first,))

        shed.says("t", 0, at=START_MS - 99)
        number_from(10)
        shed.says("t", 1, 2, at=START_MS)
        assert deliver() == 3
        shed.says("t", 3, at=START_MS + 1)
        number_from(1)
        shed.says("t", 4, at=START_MS - 9)  # it waited for its time
        folder.segments.compact()
        assert deliver() == 3  # the one that it ties with goes again
        shed.says("t", 5, at=START_MS + 2)
        assert deliver() == 1
        points.save()
        shed.says("t", 6, at=START_MS - 9)
        folder.segments.compact()
        assert points.batch()  # and a kill comes before InfluxDB answers
        points = Points(folder)
        assert (deliver(), deliver()) == (3, 0)
        succeed(site.data, "export", site.path / "all.lp")
        assert set(sent) == set((site.path / "all.lp").read_bytes().splitlines(keepends=True))
        shed.command("sensor", "calibrate", "shed/t", "--offset", "0.5", "--since", "now")
        shed.command("device", "rename", "shed", "barn")
        shed.says("t", 7)
        assert b"device=barn" in points.batch()[0] and b" value=7.5 " in points.batch()[0]


def test_influxdb_2_gets_its_token_and_only_a_point_that_it_cannot_parse_is_given_up(site):
    """Its answers are as its manual gives them."""
    troubles = [(400, b'{"message":"Please provide either orgID or org"}')]

    def answer(request):
        if troubles:
            return troubles.pop()
        if len(request.body) > 300:
            return 413, b""
        return (400, b'{"message":"unable to parse"}') if b"=3.0" in request.body else (204, b"")

    server = site.closing(Receiver(answer))
    outlet = InfluxOutlet(site.data, write_target(f"http://{server.host}/?org=o&bucket=b", "T0k=="))
    outlet.start()
    with DataFolder(site.data) as folder:
        Board(folder, "shed").says("t", *range(20), at=now_ms())
    wait_for(lambda: sum(request.body.count(b"\n") for request in server.taken) == 19)
    outlet.stop()
    assert {(one.path, one.headers["Authorization"]) for one in server.taken} == {
        ("/api/v2/write?org=o&bucket=b", "Token T0k==")
    }


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (("--influx", "127.0.0.1:1?db=hush"), "?db=NAME"),
        (("--influx", "http://127.0.0.1:1?db=a&u=me&p=hush"), "--influx-token-file"),
        (("--influx", "http://me:hush@127.0.0.1:1?db=a"), "every user can read"),
        (("--alert", "silent=1m notify=ntfy://127.0.0.1:1/hush"), "every user can read"),
        (("--alert", "silent=1m webhook=http://127.0.0.1:1 'headers=A: hush'"), "every user"),
    ],
)
def test_no_token_reaches_a_unit_file_or_a_message(site, given, words):
    said = refuse(site.data, "install-service", "--root", site.path, *given)
    assert words in said and "hush" not in said and not (site.path / "etc").exists()


def test_a_webhook_that_may_hold_a_token_is_installed_with_a_warning(site):
    given = ("--rule", "silent=1m webhook=http://127.0.0.1:1/a?key=hush")
    result = attempt(site.data, "install-service", "--root", site.path, *given)
    assert result.code == 0 and "every user can read" in result.error
