"""Real boards' processes, brokers and ptys, end to end."""

import csv
import json
import os
import signal
import socket
import subprocess
import time
from decimal import ROUND_HALF_EVEN, Decimal

import paho.mqtt.client as paho
import pytest

from support import reference
from support.needs import program, shared_data
from support.site import counting, number_after, wait_for

LINKS = ["embedded", "tls", "mosquitto", "serial"]


@pytest.mark.parametrize("runtime", ["micropython", "micropython-1.28", "cpython"])
@pytest.mark.parametrize("kind", LINKS)
def test_every_reading_arrives_once(site, kind, runtime):
    link, options = site.link(kind)
    gateway = site.gateway(*options)
    config = site.enrol("boiler", link, "--place", "cellar", "--tag", "lab")
    started = time.time() * 1000
    site.board(config, counting(3000), runtime).finish()
    grains = site.grains()
    assert [int(grain["object"]) for grain in grains] == list(range(3000))
    assert started - 100 < grains[0]["created_at"] <= grains[-1]["created_at"] < time.time() * 1000
    assert (grains[0]["context"]["gw:place"], grains[0]["structural_tags"]) == ("cellar", ["lab"])
    (device,) = site.status()["devices"]
    assert device["online"] and device["health"]["sha256"] == "hashlib"
    assert gateway.stop().endswith("stopped\n")
    assert "3000 readings" in site.cli("verify")


OCCUPANCY = {
    "Temperature": 4,
    "Humidity": 4,
    "Light": 2,
    "CO2": 2,
    "HumidityRatio": 11,
    "Occupancy": 0,
}


@pytest.mark.parametrize("kind", ["mosquitto", "serial"])
def test_the_occupancy_data_comes_back(site, kind):
    paths = sorted(shared_data("occupancy").glob("data*.txt"))
    link, options = site.link(kind)
    site.gateway(*options)
    source = f"""
        columns = {list(OCCUPANCY.items())!r}
        sensors = [node.sensor(name, "office", decimals=decimals) for name, decimals in columns]
        for path in {list(map(str, paths))!r}:
            lines = open(path)
            lines.readline()
            for line in lines:
                for sensor, cell in zip(sensors, line.split(",")[2:]):
                    while not sensor.record(float(cell)):
                        node.poll()
                        time.sleep(0.001)
                node.poll()
        assert node.flush(60000)
    """
    site.board(site.enrol("office", link), source).finish()
    rows = [
        row[2:] for path in paths for row in list(csv.reader(path.read_text().splitlines()))[1:]
    ]
    assert len(rows) == 20_560
    stored = {name: [] for name in OCCUPANCY}
    for grain in site.grains():
        stored[grain["observer_id"]].append(Decimal(grain["object"]))
    for cells, (name, decimals) in zip(zip(*rows, strict=True), OCCUPANCY.items(), strict=True):
        step = Decimal(1).scaleb(-decimals)
        for cell, value in zip(map(Decimal, cells), stored[name], strict=True):
            assert value.as_tuple().exponent == -decimals
            # Exactly halfway, either neighbour is right.
            assert value == cell.quantize(step, ROUND_HALF_EVEN) or abs(value - cell) == step / 2
    assert "123360 readings" in site.cli("verify")


def test_all_that_a_sensor_can_record(site):
    site.gateway()
    source = """
        capture = grainlet.SyncGroup("grasp")
        imu = node.sensor("imu", "imu", channels=("z", "x"), decimals=3, sync_group=capture)
        grip = node.sensor("grip", "force", decimals=1, unit="N", sync_group=capture)
        capture.next()
        assert imu.record((9.81, -0.005)) and grip.record(12.5) and grip.record("slipped")
        assert grip.record_scaled(-10**25) and counter.record(0.25) and counter.record(True)
        assert node.flush(30000)
    """
    site.board(site.enrol("arm"), source).finish()
    imu, *others = site.grains()
    assert (imu["context"]["z"], imu["context"]["x"], "object" in imu) == ("9.810", "-0.005", False)
    assert [g["object"] for g in others] == ["12.5", "slipped", "-1" + "0" * 24 + ".0", "0.25", "1"]
    assert imu["sync_group"] == others[0]["sync_group"] == "grasp-2"


def test_an_asyncio_program(site):
    site.gateway()
    source = """
        import asyncio
        async def main():
            task = asyncio.create_task(node.run())
            for value in range(5):
                counter.record_scaled(value)
                await asyncio.sleep(0.05)
            while node.pending:
                await asyncio.sleep(0.05)
            task.cancel()
        asyncio.run(main())
    """
    site.board(site.enrol("boiler"), source).finish()
    assert site.values() == list(range(5))


def test_threads_record_while_another_polls(site):
    site.gateway()
    source = """
        import threading
        sys.setswitchinterval(1e-5)
        pair = node.sensor("pair", "t", channels=("a", "b"))
        def record(first):
            for value in range(first, first + 3000):
                while not pair.record_scaled((value, -value)):
                    time.sleep(0.001)
        threads = [threading.Thread(target=record, args=(n * 3000,)) for n in range(3)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            node.poll()
        assert node.flush(30000)
    """
    site.board(site.enrol("pi"), source, "cpython").finish()
    pairs = sorted((int(g["context"]["a"]), int(g["context"]["b"])) for g in site.grains())
    assert pairs == [(value, -value) for value in range(9000)]


def mqtt_client(site, login=None, **options):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, **options)
    client.events = []
    client.on_connect = lambda _c, _u, _f, code, _p: client.events.append(str(code))
    client.on_subscribe = lambda _c, _u, _i, codes, _p: client.events.append(str(codes[0]))
    client.on_disconnect = lambda *_: client.events.append("disconnected")
    if login:
        client.username_pw_set(login["user"], login["password"])
    client.connect("127.0.0.1", site.port)
    client.loop_start()
    site._cleanup.callback(client.loop_stop)
    site._cleanup.callback(client.disconnect)
    wait_for(lambda: client.events)
    return client


def bare(value):
    return reference.grain(reference.observation("n", "counter", value, 1_768_471_200_000 + value))


@pytest.mark.parametrize("kind", ["embedded", "mosquitto"])
def test_a_plain_device(site, kind):
    site.gateway(*site.link(kind)[1])
    login = json.loads(site.enrol("meter", "plain").read_text())
    client = mqtt_client(site, login)
    for payload in (bare(1), bare(1), bare(2)[:-1], b"", bytes(50_000), bare(2)):
        client.publish("grainwire/meter/grain", payload, qos=1).wait_for_publish(10)
    wait_for(lambda: site.status()["stored"] == 2)
    assert (site.values(), site.status()["quarantined"]) == ([1, 2], 3)


def test_the_embedded_broker_admits_each_device_to_its_own_topics(site):
    site.gateway()
    meter, other = (
        json.loads(site.enrol(name, "plain").read_text()) for name in ("meter", "other")
    )
    client = mqtt_client(site, meter, client_id="shared")
    for login in (None, {"user": "meter", "password": other["password"]}):
        assert mqtt_client(site, login, client_id="shared").events[0] == "Not authorized"
    assert mqtt_client(site, other, client_id="shared").events == ["Success"]
    with socket.create_connection(("127.0.0.1", site.port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n" * 9)
    for topic in ("#", "grainwire/other/down", "grainwire/meter/down"):
        client.subscribe(topic)
    client.publish("grainwire/other/grain", bare(1), qos=1).wait_for_publish(10)
    client.publish("grainwire/meter/grain", bare(2), qos=1).wait_for_publish(10)
    assert wait_for(site.values) == [2]
    assert client.events == ["Success", "Unspecified error", "Unspecified error", "Granted QoS 0"]
    assert {"broker login refused", "connection that is not MQTT"} <= site.status()[
        "rejected"
    ].keys()
    site.cli("device", "revoke", "meter")
    wait_for(lambda: "disconnected" in client.events)


def test_noise_and_forged_acks_on_a_shared_broker_stop_nothing(site):
    site.gateway(*site.link("mosquitto")[1])
    board = site.board(site.enrol("boiler"), counting(300, pause_s=0.01))
    client = mqtt_client(site)
    while board.popen.poll() is None:
        for topic in ("boiler/up", "boiler/down", "nobody/up", "boiler/grain", "/up"):
            client.publish(f"grainwire/{topic}", b"\x01\x81" + os.urandom(90))
            client.publish(f"grainwire/{topic}", os.urandom(9000))
        time.sleep(0.02)
    assert number_after("bad_acks", board.finish()) > 0
    assert site.values() == list(range(300)) and site.status()["rejected"]


REPORT = """
    counter.record_scaled(1)
    print(node.flush(3000), node.status()["error"])
"""


@pytest.mark.parametrize("runtime", ["micropython", "cpython"])
@pytest.mark.parametrize("kind", ["mosquitto", "serial"])
@pytest.mark.parametrize(
    ("field", "reason"), [("key", "wrong key"), ("device", "unknown or revoked device")]
)
def test_a_wrong_key_or_an_unknown_device_is_counted(site, runtime, kind, field, reason):
    link, options = site.link(kind)
    site.gateway(*options)
    config = site.enrol("boiler", link)
    right = json.loads(config.read_text())
    config.write_text(json.dumps(right | {field: right[field][::-1]}))
    assert site.board(config, REPORT, runtime).finish().startswith("False")
    assert site.status()["rejected"][reason] and not site.values()
    config.write_text(json.dumps(right))
    site.board(config, counting(1, first=2), runtime).finish()
    assert site.values() == [1, 2]


def certificate(site, name):
    paths = site.path / f"{name}.pem", site.path / f"{name}.key"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    command += " -addext subjectAltName=DNS:localhost"
    outputs = ["-out", paths[0], "-keyout", paths[1]]
    subprocess.run(
        [program("openssl"), *command.split(), *outputs], check=True, capture_output=True
    )
    return paths


@pytest.mark.parametrize("runtime", ["micropython", "cpython"])
@pytest.mark.parametrize("trust", ["--pin", "--ca"])
def test_a_board_refuses_a_broker_with_another_certificate(site, runtime, trust):
    link, options = site.link("tls")
    site.gateway(*options)
    config = site.enrol("boiler", link, trust, certificate(site, "other")[0])
    assert site.board(config, REPORT, runtime).finish().startswith("False link:")
    assert site.status()["devices"][0]["seen_ms"] is None


@pytest.mark.parametrize("trust", ["--pin", "--ca"])
def test_a_users_broker_with_tls_and_a_login(site, trust):
    pem, key = certificate(site, "broker")
    passwords = site.path / "passwords"
    passwords.write_text("gateway:s3cret-one\nboard:s3cret-two\n")
    hasher = os.path.join(os.path.dirname(program("mosquitto")), "../bin/mosquitto_passwd")
    subprocess.run([hasher, "-U", passwords], check=True, capture_output=True)
    site.mosquitto(f"certfile {pem}", f"keyfile {key}", f"password_file {passwords}")
    (site.path / "secret").write_text("s3cret-one\r\n")
    url = f"mqtts://gateway@localhost:{site.port}"
    wrong = {"env": os.environ | {"GRAINWIRE_BROKER_PASSWORD": "s3cret-two"}}
    assert "not trusted" in site.refusal("run", "--broker", url, **wrong)
    assert "refused the login" in site.refusal("run", "--broker", url, "--broker-ca", pem, **wrong)
    gateway = site.gateway(
        "--broker", url, "--broker-ca", pem, "--broker-password-file", site.path / "secret"
    )
    config = site.enrol("boiler", url.replace("gateway", "board"), trust, pem, **wrong)
    site.board(config, counting(10)).finish()
    assert site.values() == list(range(10))
    assert "s3cret" not in json.dumps(site.status()) + gateway.stop()


def test_a_second_gateway_and_a_busy_port_are_refused(site):
    site.gateway()
    assert "already running" in site.refusal("run", "--listen", "127.0.0.1:0")
    site.data = site.path / "elsewhere"
    assert "already in use" in site.refusal("run", "--listen", f"127.0.0.1:{site.port}")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_gateway_cleanly_in_mid_stream(site, number):
    gateway = site.gateway()
    board = site.board(site.enrol("boiler"), counting(2000, pause_s=0.002))
    wait_for(site.values)
    gateway.popen.send_signal(number)
    assert gateway.finish(20).splitlines()[1:] == ["stopped"]
    site.gateway()
    board.finish()
    assert site.values() == list(range(2000))
