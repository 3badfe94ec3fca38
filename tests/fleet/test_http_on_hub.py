"""`grainwire serve` over a whole fleet."""

import json
import sys

from support.served import address_in, client


def test_a_hub_has_the_same_page_and_api(fleet, north, south, site):
    for station, count in ((north, 30), (south, 20)):
        station.count(0, count)
        station.seal()
        station.sync()
    command = [sys.executable, "-m", "grainwire", "serve", "--data", fleet.url, "--http"]
    assert site.start(*command, "0.0.0.0:0").expect("GRAINWIRE_HTTP_TOKEN")
    with client(address_in(site.start(*command, "127.0.0.1:0").expect("ready"))) as api:

        def get(path):
            return api.get(f"/api/v1/{path}").raise_for_status().json()

        status = get("status")
        assert (status["stored"], status["advice"]) == (50, [])
        assert {device["gateway"] for device in status["devices"]} == {"north", "south"}
        (series,) = get("series?device=south-board&observer=n")["channels"]
        assert (sum(series["count"]), max(series["max"])) == (20, 19)
        (reading,) = get("readings?device=north-board&limit=1")["readings"]
        seal = get(f"grains/{reading['content_address']}/inspection")["seal"]
        assert seal["intact"] and seal["signer"] == north.key.did
        assert (get("goals")["goals"], get("map")["things"]) == ([], [])
        assert "north-board" in api.post("/api/v1/tools/list_sensors").json()["text"]
        assert api.get("/healthz").is_success and "south-board" in api.get("/metrics").text
        with api.stream("GET", "/api/v1/stream") as stream:
            north.count(30, 31)
            north.sync()
            line = next(line for line in stream.iter_lines() if line.startswith("data: "))
        assert json.loads(line[6:])["value"] == 30
