"""The HTTP process beside a real gateway: who gets in, its life, and the live stream."""

import asyncio
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from itertools import islice

import psutil
import pytest
from starlette.requests import Request

from grainwire import SpatioTemporalMemory
from grainwire.serve.http.operation import Refusal, Workers
from support.served import address_in, client, serving
from support.site import Site, counting, wait_for

STATUS = "/api/v1/status"


def readings_in(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: "))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(scope="module")
def near(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("near"))) as site, client(serving(site)[1]) as made:
        yield made


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:9"}, 200),
        ({"host": "[::1]:9", "origin": "http://[::1]:9", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "other.test"}, 403),
        ({"host": "127.0.0.1.other.test"}, 403),
        ({"host": "localhost:9@other.test"}, 403),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "http://127.0.0.1:9"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"host": "other.test", "x-forwarded-for": "192.0.2.1"}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"authorization": "Bearer é".encode()}, 401),
    ],
)
def test_who_gets_in_on_loopback(near, headers, status):
    response = near.get(STATUS, headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_only_the_pages_own_files_are_served(near):
    script = near.get("/page/main.js")
    assert script.headers["content-type"].startswith("text/javascript")
    again = near.get("/page/main.js", headers={"if-none-match": script.headers["etag"]})
    assert again.status_code == 304
    assert near.get("/page/..%2fhttp%2fapp.py").status_code == 404


def test_beyond_loopback_everything_but_the_page_needs_the_token(site):
    gateway, url = serving(site, "--http", "0.0.0.0:0")
    token = site.cli("token").strip()
    with client(url) as stranger, client(url, token) as owner:
        paths = owner.get("/openapi.json").json()["paths"]
        for path, methods in [*paths.items(), ("/openapi.json", ["get"])]:
            assert {stranger.request(method, path).status_code for method in methods} == {401}
        assert stranger.get("/").status_code == 200
        assert owner.get(STATUS, headers={"host": "pi.local"}).status_code == 200
        assert owner.get(STATUS, headers={"origin": "http://other.test"}).status_code == 403
        assert site.cli("token", "--renew").strip() != token
        assert owner.get(STATUS).status_code == 401
    assert token not in gateway.stop()


def test_a_taken_port_stops_the_gateway_only_if_it_was_named(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port, links = taken.getsockname()[1], ("--listen", f"127.0.0.1:{site.port}")
        assert "in use" in site.refusal("run", *links, "--http", f"127.0.0.1:{port}")
        # Other tests' gateways take and free the real default, so this one gets its own.
        code = "import sys, grainwire.cli, grainwire.serve.http.listening as listening"
        code += f"\nlistening.DEFAULT = listening.DEFAULT._replace(port={port})"
        code += "\nsys.exit(grainwire.cli.main())"
        gateway = site.start(sys.executable, "-c", code, "run", *links, "--data", site.data)
        line = gateway.expect("ready")
    assert "http://127.0.0.1:" in line and f":{port}/" not in line


def test_a_map_with_no_poses_and_no_search_loads_no_numpy(site):
    with SpatioTemporalMemory(site.data) as memory:
        memory.set_transform("dock", "map", 5, 0, yaw=math.pi / 2)
        memory.add("a crate", 1, 0, frame="dock")
    gateway, url = serving(site)
    with client(url) as api:
        (thing,) = api.get("/api/v1/map").json()["things"]
    assert (thing["x"], thing["y"]) == pytest.approx((5, 1))
    (http,) = psutil.Process(gateway.popen.pid).children()
    assert not any("numpy" in region.path for region in http.memory_maps())


def test_the_page_loads_nothing_large_that_it_does_not_use(site):
    site.enrol("boiler", None, "--pose", "1,2")
    gateway, url = serving(site, env=os.environ | {"PYTHONVERBOSE": "1"})
    with client(url) as api, api.stream("GET", "/api/v1/stream?readings=latest"):
        for path in ("status", "sensors", "map", "goals", "grains"):
            assert api.get(f"/api/v1/{path}").status_code == 200
    of_http = gateway.stop().partition("ready: ")[2]
    loaded = set(re.findall(r"^import '(\S+)'", of_http, re.MULTILINE))
    assert "grainwire.memory.map" in loaded
    assert not loaded & {
        "anyio._backends._asyncio",
        "cryptography",
        "grainwire.ingest.reception",
    }


def test_a_query_is_not_run_for_a_client_that_has_gone(site):
    async def ask(*messages):
        received = asyncio.Queue()
        for kind in messages:
            received.put_nowait({"type": kind})
        request = Request({"type": "http"}, received.get)
        return await Workers(str(site.data), 1).run(lambda _storage: "ran", request)

    site.enrol("boiler")
    assert asyncio.run(ask()) == asyncio.run(ask("http.request")) == "ran"
    with pytest.raises(Refusal, match="has gone"):
        asyncio.run(ask("http.disconnect"))


def test_a_reader_that_leaves_the_stream_frees_its_place(near):
    for _ in range(40):
        with near.stream("GET", "/api/v1/stream") as stream:
            assert stream.status_code == 200


def test_the_process_starts_on_demand_and_neither_death_takes_the_other(site):
    gateway, url = serving(site)
    parent = psutil.Process(gateway.popen.pid)
    assert parent.children() == []
    with client(url) as api:
        assert api.get("/healthz").json() == {"status": "ok", "gateway": True}
    (first,) = parent.children()
    assert first.nice() > parent.nice()
    assert not any("numpy" in region.path for region in first.memory_maps())
    first.kill()
    gateway.expect("the HTTP process ended")
    with client(url) as api:
        assert api.get("/healthz").status_code == 200
    (second,) = parent.children()
    gateway.kill()
    wait_for(lambda: has_ended(second))


def test_an_idle_process_ends_and_leaves_the_socket_open(site):
    program = (
        "import socket, sys; from grainwire.serve.http.server import serve\n"
        "listener = socket.socket(fileno=int(sys.argv[2]))\n"
        "serve(sys.argv[1], listener, beside_gateway=True, idle_s=0.3)"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        handle = listener.fileno()
        with socket.create_connection(listener.getsockname()) as early:
            early.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            server = site.start(sys.executable, "-c", program, site.data, handle, pass_fds=[handle])
            answer = early.makefile("rb").read()
        assert b" 503 " in answer and b"the gateway does not answer" in answer
        assert server.finish() == ""
        socket.create_connection(listener.getsockname()).close()


def test_serve_alone_with_a_token_from_the_environment(site):
    assert "no store" in site.refusal("serve")
    site.enrol("boiler")
    short = os.environ | {"GRAINWIRE_HTTP_TOKEN": "short"}
    assert "16 to 512" in site.refusal("serve", env=short)
    environment = os.environ | {"GRAINWIRE_HTTP_TOKEN": "t" * 16}
    server = site.start(*site.command("serve", "--http", "127.0.0.1:0"), env=environment)
    with client(address_in(server.expect("ready")), "t" * 16) as api:
        assert api.get("/healthz").json() == {"status": "ok", "gateway": False}
        assert api.get(STATUS).json()["advice"][0]["topic"] == "gateway"
        with api.stream("GET", "/api/v1/stream"):
            assert server.stop().splitlines()[1:] == ["stopped"]


def test_on_a_terminal_the_demo_serves_every_view_until_it_is_interrupted(site):
    controller, terminal = os.openpty()
    command = site.command("demo", "--http", "127.0.0.1:0")
    demo = site.start(*command, stdin=terminal, stdout=terminal, stderr=subprocess.PIPE)
    os.close(terminal)
    with open(controller, encoding="utf-8") as lines:
        with client(address_in(next(line for line in lines if "Ctrl-C" in line))) as api:
            found = {path: api.get(f"/api/v1/{path}").json() for path in ("goals", "map", "status")}
            (year,) = api.get("/api/v1/series?observer=bme280-1").json()["channels"]
        demo.popen.send_signal(signal.SIGINT)
        assert "each once" in next(line for line in lines if "recorded" in line)
        demo.finish()
    assert len(year["gaps"]) == 1 and max(year["max"]) > 30
    assert len(found["goals"]["goals"]) == 4 and found["status"]["quarantined"] == 1
    assert len({thing["kind"] for thing in found["map"]["things"]}) == 4


def test_the_stream_gives_each_reading_once_and_a_stalled_reader_holds_up_nothing(site):
    count = 30_000
    _, url = serving(site)
    with client(url) as api, socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect((api.base_url.host, api.base_url.port))
        stalled.sendall(b"GET /api/v1/stream HTTP/1.0\r\nHost: localhost\r\n\r\n")
        assert stalled.recv(12) == b"HTTP/1.1 200"
        with api.stream("GET", "/api/v1/stream?device=few") as stream:
            site.board(site.enrol("many"), counting(count)).finish()
            site.board(site.enrol("few"), counting(300)).finish()
            readings = list(islice(readings_in(stream.iter_lines()), 300))
        assert [reading["value"] for reading in readings] == list(range(300))
        assert api.get(STATUS).json()["stored"] == count + 300
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        skipped = given = 0
        for event in readings_in(stalled.makefile()):
            skipped += event.get("count", 0)
            given += "value" in event
            if skipped + given >= count + 300:
                break
        assert skipped and skipped + given == count + 300
