"""Tables as loggers, databases and robots really write them."""

import os
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from grainwire import GrainwireError, encode
from grainwire.exchange.choices import Notes
from grainwire.exchange.history import History
from grainwire.exchange.text import decoded
from grainwire.exchange.units import name_and_unit
from grainwire.store.sqlite.folder import DataFolder
from support.commands import refuse, rows, succeed

T = 1_741_075_200_000  # 2025-03-04 08:00 UTC
AUTUMN = (1_729_987_200_000 - T) // 1000  # 2024-10-27 00:00 UTC, the first 02:00 in Berlin
BERLIN = "--timezone Europe/Berlin"


def table(*lines):
    """@0 stands for 08:00, and @1 for a minute later."""
    return "".join(f"{line}\n" for line in lines).replace("@", "2025-03-04 08:0")


def bring(site, content, options="", how=succeed):
    path = site.path / "log.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return how(site.data, "import", path, *options.split())


def series(site):
    """Each sensor's seconds from 08:00, and values."""
    found = defaultdict(list)
    for row in rows(site.data):
        name = row.observer_id + (f" | {row.unit}" if row.unit else "")
        found[name].append(f"{(row.time - T) / 1000:.12g}={row.value}")
    return {name: " ".join(readings) for name, readings in found.items()}


def autumn(*pairs):
    return " ".join(f"{AUTUMN + minutes * 60}={value}" for minutes, value in pairs)


def influx(tag, *points):
    return table(
        "#group,false,false,true,true,false,false,true,true,true",
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double"
        + ",string" * 3,
        "#default,_result,,,,,,,,",
        f",result,table,_start,_stop,_time,_value,_field,_measurement,{tag}",
        *(f",,{n},2025-03-01T00:00:00Z,2025-03-05T00:00:00Z,{p}" for n, p in enumerate(points)),
        "",
    )


def night(*lines):
    return table("time,t", *(f"2024-10-27 {line}" for line in lines))


HA = "entity_id,state,last_changed"
PROBES = influx("probe", "@0Z,20,t,air,A", "@0Z,4,t,air,B", "@0Z,40,rh,air,A", "@1Z,41,rh,air,A")
TOA5 = ('"TOA5","site1","CR6","1001"', '"TIMESTAMP","RECORD","Logger","temp_a","level_a"')
TOA5 += ('"TS","RN","","Deg C","meters"', '"","","Smp","Smp","Smp"')
ROS1 = table(
    "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.temperature",
    "1741075200250000000,0,1741075200000000000,probe,21.5",
    "1741075200350000000,1,1741075200100000000,probe,22.5",
)
ROS2 = table("sec,nanosec,frame,v", "1741075200,1000,a,1", "1741075200,250001000,a,2")
RESTART = table("time, t, p", "00:03:07, 1, -", "00:03:08, 2, -", "time, t, p", "00:00:00, 3, -")
SORTED = night("01:30,0", "02:00,1", "02:00,3", "02:30,2", "02:30,4", "03:00,5")
HOURS = autumn((-30, 0), (0, 1), (30, 2), (60, 3), (90, 4), (120, 5))
TWO_ENTITIES = table(HA, *[f"sensor.t,20,{T + n}" for n in range(450)], f"sensor.w,1500,{T}")

RIGHT = {
    "a second entity, far down": (
        TWO_ENTITIES,
        "",
        {"sensor.t": " ".join(f"{n / 1000:g}=20" for n in range(450)), "sensor.w": "0=1500"},
    ),
    "one entity": (table(HA, "sensor.t,20,@0"), "", {"sensor.t": "0=20"}),
    "a door": (
        table(HA, "sensor.t,20,@0", "sensor.t,unavailable,@1", "door,on,@0", "door,off,@2"),
        "--by entity_id",
        {"sensor.t": "0=20", "door": "0=on 120=off"},
    ),
    "a thermostat's attributes": (
        table(f"{HA},current_temperature", "climate.a,heat,@0,19.5", "sensor.t,20,@0"),
        "",
        {"climate.a": "0=heat", "climate.a current_temperature": "0=19.5", "sensor.t": "0=20"},
    ),
    "annotated": (PROBES, "", {"air A t": "0=20", "air B t": "0=4", "air A rh": "0=40 60=41"}),
    "annotated, with half a --by": (
        PROBES,
        "--by probe",
        {"A t": "0=20", "B t": "0=4", "A rh": "0=40 60=41"},
    ),
    "blocks with other tags": (
        influx("probe", "@0Z,20,t,air,A") + influx("room", "@0Z,7,pH,air,pond", "@0Z,8,t,air,A"),
        "",
        {"air A t": "0=20", "air pond pH": "0=7", "_measurement=air room=A _field=t": "0=8"},
    ),
    "pivoted, with a numbered tag": (
        table(
            "#group,false,false,false,true,true,false,false",
            ",result,table,_time,_measurement,bus,t,rh",
            *(",,0,@0Z,air,1,20,40", ",,1,@0Z,air,2,21,"),
        ),
        "",
        {"air 1 t": "0=20", "air 1 rh": "0=40", "air 2 t": "0=21"},
    ),
    "a logger that gains a column": (
        table("time,a", "@0,1", "time,b,a", "@1,5,2", "@2,6,3", "time,a", "@3,4"),
        "",
        {"a": "0=1 60=2 120=3 180=4", "b": "60=5 120=6"},
    ),
    "two columns of names": (
        table("time,room,what,v", "@0,a,t,1", "@0,a,h,2", "@0,b,t,3"),
        "--by room --by what",
        {"a t v": "0=1", "a h v": "0=2", "b t v": "0=3"},
    ),
    "a column of units": (
        table("time,sensor_id,value,unit", "@0,7,20,°C", "@0,7,20,%", "@0,8,,", "@1,8,3,V"),
        "",
        {"7 | °C": "0=20", "7 | %": "0=20", "8 | V": "60=3"},
    ),
    "a unit after each value": (
        table("time,a,unit,b,unit", "@0,1,V,2,mA"),
        "",
        {"a | V": "0=1", "b | mA": "0=2"},
    ),
    "units in the cells of several sensors": (
        table("time,sensor,value", "@0,t,20 °C", "@0,h,40 %"),
        "",
        {"t | °C": "0=20", "h | %": "0=40"},
    ),
    "ros 1": (ROS1, "", {"field.temperature": "0=21.5 0.1=22.5"}),
    "ros 1 with no stamps": (
        ROS1.replace("1741075200000000000", "0").replace("1741075200100000000", "0"),
        "",
        {"field.temperature": "0.25=21.5 0.35=22.5"},
    ),
    "ros 2": (ROS2, "", {"v": "0=1 0.25=2"}),
    "ros 2, told": (ROS2, "--time-column sec --time-column nanosec", {"v": "0=1 0.25=2"}),
    "bagpy": (
        table(
            "Time,header.seq,header.stamp.secs,header.stamp.nsecs,range",
            "1741075201.9,7,1741075200,500000000,1.5",
        ),
        "",
        {"range": "0.5=1.5"},
    ),
    "a zone apart": (table("time,tz,t", "@0,+01:00,1"), "", {"t": "-3600=1"}),
    "a timeval": (table("tv_sec,tv_usec,t", "1741075200,500000,1"), "", {"t": "0.5=1"}),
    "milliseconds apart": (
        table("Date,Time,ms,t", "2025-03-04,08:00:00,5,1", "2025-03-04,08:00:00,505,2"),
        "",
        {"t": "0.005=1 0.505=2"},
    ),
    "a delay is no part": (table("time,ms", "@0,12", "@1,14"), "", {"ms": "0=12 60=14"}),
    "a minimum is no minute": (
        table("date,min,max", "2025-03-04,1,9"),
        "",
        {"min": "-28800=1", "max": "-28800=9"},
    ),
    "a date and an hour": (
        table("date,hour,t", "2025-03-04,9,1", "2025-03-04,10,2"),
        BERLIN,
        {"t": "0=1 3600=2"},
    ),
    "a column for each part": (
        table("Year,Month,Day,Hour,Minute,Second,t", "2025,3,4,8,1,2.5,1"),
        "",
        {"t": "62.5=1"},
    ),
    "a buoy": (
        table("#YY  MM DD hh mm WSPD GST", "#yr  mo dy hr mn m/s m/s", "2025 03 04 08 10  5.0 NaN"),
        "",
        {"WSPD | m/s": "600=5.0"},
    ),
    "the day of the year": (table("year,doy,hhmm,t", "2025,63,805,1"), "", {"t": "300=1"}),
    "a start for each run": (
        RESTART,
        "--time-format s --start 2025-03-04T08:00 --start 2025-03-04T09:00",
        {"t": "187=1 188=2 3600=3"},
    ),
    "a day for each run": (
        RESTART,
        "--start 2025-03-04 --start 2025-03-05",
        {"t": "-28613=1 -28612=2 57600=3"},
    ),
    "autumn, sorted": (SORTED, BERLIN, {"t": HOURS}),
    "autumn, sorted from its start": (
        night("02:00,1", "02:00,3", "02:30,2", "02:30,4"),
        BERLIN,
        {"t": autumn((0, 1), (30, 2), (60, 3), (90, 4))},
    ),
    "autumn, with a row twice": (
        night("01:30,0", "02:00,1", "02:00,3", "02:30,2", "02:10,9", "02:30,4"),
        BERLIN,
        {"t": autumn((-30, 0), (0, 1), (30, 2), (60, 3), (70, 9), (90, 4))},
    ),
    "a title like a point": (table("Sample rate=10", "time,t", "@0,1"), "", {"t": "0=1"}),
    "autumn, with two sensors": (
        "time,t,room\n" + "".join(f"{r},a\n{r},b\n" for r in SORTED.splitlines()[1:]),
        f"{BERLIN} --by room",
        {"a t": HOURS, "b t": HOURS},
    ),
    "toa5, twice": (
        table(*TOA5, '"@0",0,"P1","NAN",-7999', *TOA5, '"@1",1,"P1",12.18,0.756'),
        "",
        {"temp_a | Deg C": "60=12.18", "level_a | meters": "60=0.756"},
    ),
    "toa5 with no units": (
        table(*TOA5[:2], '"TS","RN","","",""', TOA5[3], '"@0",0,"P1",1,2'),
        "",
        {"temp_a": "0=1", "level_a": "0=2"},
    ),
    "hoboware": (
        table(
            '\ufeff"Plot Title: pond"',
            '"#","Date Time, GMT-04:00","Temp, °F (LGR S/N: 1)","Coupler Attached (LGR S/N: 1)"',
            *("1,03/04/25 04:00:00 AM,68.125,", "2,03/04/25 04:01:00 AM,-888.88,"),
            "3,03/04/25 04:01:00 AM,,Logged",
        ),
        "--date-order mdy",
        {"Temp, °F (LGR S/N: 1) | °F": "0=68.125"},
    ),
    "hoboconnect": (
        table('#,Date-Time (EST),"Temperature , °C"', "1,2025-03-04 03:00:00,4"),
        "",
        {"Temperature , °C | °C": "0=4"},
    ),
    "codes for no value": (
        table("time,t", "@0,-9999.0", "@1,ERR", "@2,ERR", "@3,1"),
        "--missing -9999 --missing ERR",
        {"t": "180=1"},
    ),
    "line protocol": (
        table(
            "# DDL\nCREATE DATABASE a WITH NAME autogen",
            rf'air,room=big\ hall,bus=1 t=2.15e1,n=3i,on=T,note="a \"b\", c=1" {T}000000',
            f"air,bus=1,room=big\\ hall t=1.234 {T // 1000 + 1}",
            f"°C,domain=sensor,entity_id=hall value=20 {T}",
        ),
        "",
        {
            "air 1 big hall t": "0=21.5 1=1.234",
            "air 1 big hall n": "0=3",
            "air 1 big hall on": "0=true",
            "air 1 big hall note": '0=a "b", c=1',
            "sensor hall | °C": "0=20",
        },
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_each_form_gives_its_readings_once(site, name):
    text, options, expected = RIGHT[name]
    assert "UTF-8" not in bring(site, text, options)
    assert series(site) == expected
    assert "imported 0 readings" in bring(site, text, options)


def long_run(name):
    return [f"{T + 1000 * n},{name},{n % 7}.5" for n in range(450)]


SOON = f"{datetime.now(timezone.utc) + timedelta(hours=1):%Y-%m-%d %H:%M}"
REFUSED = {
    "a late block": (table("time,who,t", *long_run("a"), *long_run("b")[:3]), "", "--by 'who'"),
    "turns": (table("time,who,t", *(f"@{n},{'ab'[n % 2]},1" for n in range(8))), "", "--by 'who'"),
    "rooms in turn": (table("time,room,t", "@0,a,1", "@1,a,1", "@2,b,1"), "", "--by 'room'"),
    "numbered": (table("time,node,t", "@0,1,5", "@0,2,6", "@1,1,5", "@1,2,6"), "", "--by 'node'"),
    "half a --by": (RIGHT["two columns of names"][0] * 2, "--by room", "--by 'room' --by 'what'"),
    "machines": (table("time,unit,t", "@0,AHU1,1", "@0,AHU2,2"), "", "--by 'unit'"),
    "unnamed values": (table("time,was,value", "@0,t,1", "@1,h,2", "@2,t,3"), "", "--by 'was'"),
    "a time for each": (table("time,a,time,b", "@0,1,@1,2"), "", "columns 1 and 3"),
    "a restart": (RESTART, "--start 2025-03-04", "line 5: the time goes back"),
    "a count again": (
        table("millis,t", "0,1", "900,2", "5,3"),
        "--time-format ms --start 2025-03-04",
        "line 4: the time goes back",
    ),
    "a start too many": (ROS2, "--time-format s --start 1970-01-01 --start 1971-01-01", "run"),
    "a reset": (table("time,t", "@0,1", "@1,2", "2000-01-01 00:00:05,3"), "", "was reset"),
    "autumn with no zone": (night("02:00,1", "02:30,2", "02:00,3", "02:30,4"), "", "--timezone"),
    "the future": (table("time,t", "@0,1", f"{SOON},2"), "", "--timezone"),
    "a point with no time": (table(f"air t=1 {T}", "air t=2"), "", "line 2: it has no time"),
    "a broken point": (table(f"air t=1 {T}", f"air t= {T}"), "", "line 2: it is not line protocol"),
    "cut parquet": (b"PAR1\x15\x04\x15", "", "damaged or cut short"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubt_is_refused_with_its_cause(site, name):
    text, options, cause = REFUSED[name]
    assert cause in bring(site, text, options, refuse)
    assert series(site) == {}


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        (table("time,t", "@0,1", "@0,2"), "", "share their time with a different one, as of 't'"),
        (table("time,t", "@1,1", "@2,2", "@0,2", "@3,1"), "", "line 4: the time turns"),
        (table("time,t", "@0,-9999"), "", "--missing -9999"),
        (night("01:50,1", "02:07,1", "02:31,1", "03:10,1"), BERLIN, "only once"),
        (SORTED, BERLIN, "sorted into its other pass"),
        (table("time,door,t", "@0,a,1", "@0,a,2", "@0,b,3", "@0,b,4", "@1,b,4"), "", "--text"),
    ],
    ids=range(6),
)
def test_what_may_be_meant_is_stored_with_a_note(site, text, options, note):
    assert note in bring(site, text, options)


def test_units_in_headings():
    for unit, headings in {
        "°C": "temp （°C）|temp【℃】|temp_c|temp_degC|temp in °C|temp/°C|tempC|temp Celsius",
        "hPa": "temp_hpa|temp <hPa>|temp{hPa}",
        "%": "temp %|temp_pct|temp%",
        "m/s": "temp, m/s|temp (m/s)",
    }.items():
        for heading in headings.split("|"):
            assert name_and_unit(heading) == ("temp", unit), heading
    for heading in ("level_a", "accel_g", "phase_c", "temp_min", "t (left)", "t (S/N: 7)", "pm"):
        assert name_and_unit(heading) == (heading, "")
    assert name_and_unit("temp_c", ["temp_a", "temp_b"]) == ("temp_c", "")


def stored_before(site, name, readings, device="imported", **more):
    fields = {"observer_id": name, "observer_type": "x", "subject": "y", "object": ""} | more
    with DataFolder(site.data) as folder, closing(History(folder, device, Notes())) as history:
        sensor = history.sensor(None, fields)
        history.add([(sensor, T + round(seconds * 1000), text) for seconds, text in readings])
        history.file(lambda _count: None)
        folder.database.run("DELETE FROM settings WHERE name = 'imported_by_0.1'")


def test_history_joins_a_sensor_and_keeps_what_it_is(site):
    what = {"observer_type": "temperature", "subject": "hall", "context": {"unit": "°C"}}
    stored_before(site, "temp", [(600, "1")], structural_tags=["valid:-55..84"], **what)
    for minute, heading in enumerate(["temp (°C)", "temp", "Temp [deg C]"]):
        bring(site, table(f"time,{heading}", f"@{minute},2"))
    assert "apart from the store's 'temp' in °C" in bring(site, table("time,temp (°F)", "@0,2"))
    assert series(site) == {"temp | °C": "0=2 60=2 120=2 600=1", "temp (°F) | °F": "0=2"}
    joined = rows(site.data, observer_id="temp", tags=["valid:-55..84"])
    assert [(row.observer_type, row.subject) for row in joined] == [("temperature", "hall")] * 4


def test_two_columns_do_not_join_one_sensor(site):
    stored_before(site, "temp", [(600, "1")])
    bring(site, table("time,temp (°C),temp (°F)", "@0,0,32"))
    assert len(series(site)) == 3
    stored_before(site, "dew_f", [(600, "1")])
    assert "joined" not in bring(site, table("time,dew (°C)", "@0,0"))


# What version 0.1 stored of each.
RELEASED = {
    "one entity": {"state": [(0, "20")]},
    "annotated": {"_value": [(0, "20"), (0, "4"), (0, "40"), (60, "41")]},
    "annotated, with half a --by": {"A": [(0, "20"), (0, "40"), (60, "41")], "B": [(0, "4")]},
    "ros 1": {"field.temperature": [(0.25, "21.5"), (0.35, "22.5")]},
    "ros 2": {"v": [(0, "1"), (0, "2")]},
    "a date and an hour": {"t": [(-32400, "1"), (-32400, "2")]},
    "hoboconnect": {"Temperature , °C": [(-18000, "4")]},
    "autumn, sorted": {
        "t": [(AUTUMN + 1800 * n, v) for n, v in zip((-1, 0, 0, 1, 1, 4), "013245", strict=True)]
    },
}


@pytest.mark.parametrize("name", RELEASED)
def test_what_the_first_release_imported_adds_nothing(site, name):
    for sensor, readings in RELEASED[name].items():
        stored_before(site, sensor, readings)
    assert "imported 1 readings" in bring(site, table("time,other", "@0,20"))
    assert "imported 0 readings" in bring(site, *RIGHT[name][:2])


def test_another_sensors_equal_values_are_not_taken_for_an_old_import(site):
    stored_before(site, "state", [(0, "20"), (60, "21")])
    assert "imported 2 readings" in bring(site, table(HA, "a,20,@0", "a,5,@1"))


@pytest.mark.parametrize("at", [1, 3])
def test_a_damaged_line_costs_only_itself(site, at):
    lines = table("time,room,t", "@0,Küche,1", "@1,Küche,2").encode().splitlines(True)
    text = b"".join([*lines[:at], b"2025-03-04 08:05,K\xff\xfe,3\n", *lines[at:]])
    assert f"line {at + 1}: it is not utf-8 text" in bring(site, text, "--by room", refuse)
    bring(site, text, "--by room --skip-bad")
    assert series(site) == {"Küche t": "0=1 60=2"}


def test_an_encoding_that_was_taken_is_named(site):
    fact = '{type:"fact",subject:"Подвал",relation:"is",object:"dry",confidence:1,created_at:1e12}'
    said = bring(site, fact.encode("cp1251"), "--dry-run")
    assert "read as Windows-1252; --encoding" in said
    assert "read as" not in bring(site, fact.encode("cp1251"), "--encoding cp1251")
    assert "line 2" in bring(site, f"{fact}\n".encode() + fact.encode("cp1251"), "", refuse)
    assert [row.subject for row in rows(site.data)] == ["Подвал"]
    assert "read as UTF-16" in bring(site, table("время,т", "@0,1").encode("utf-16"))


def test_a_small_file_is_decoded_whole_or_refused():
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"):
        for text in ("ab", "pä", "#" * 2**21 + "°"):
            assert decoded(f"{text}\r\n".encode(encoding)) == f"{text}\n"
    with pytest.raises(GrainwireError, match="line 2"):
        decoded("ä\n".encode() + b"\xff\n")


def test_other_peoples_parquet(site):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "when": arrow.array([T * 10**6, (T + 250) * 10**6], arrow.timestamp("ns", "Asia/Tokyo")),
        "room": arrow.array(["a", "b"]).dictionary_encode(),
        "temp_c": arrow.array([21.3, float("nan")], arrow.float32()),
        "pose": [{"x": 1.234}, None],
        "n": [None, 7],
        "scan": [[1], [2]],
    }
    parquet.write_table(arrow.table(columns), path := site.path / "theirs")
    assert "left out 'scan'" in succeed(site.data, "import", path, "--by", "room")
    assert series(site) == {"a temp_c | °C": "0=21.3", "a pose.x": "0=1.234", "b n": "0.25=7"}


@pytest.mark.parametrize("ending", ["csv", "lp", "parquet"])
def test_our_exports_come_back(site, store, ending):
    if ending == "parquet":
        pytest.importorskip("pyarrow")
    with DataFolder(site.data) as folder, closing(History(folder, None, Notes())) as history:
        what = {"observer_type": "a type", "subject": "s,=", "frame_id": "base"}
        for name, more in {
            "t": {"object": "21.5", "context": {"unit": "°C"}},
            "door": {"object": 'a "b"\\'},
            "pair": {"context": {"value": "1.5", "mode": "eco", "spread": "0.5"}},
            "imu": {"context": {"x": "1.5", "time": "-2.5", "unit": "g"}},
        }.items():
            for _ in range(2):
                history.add_one("arm", {"observer_id": name} | what | more, T)
        history.file(lambda _count: None)
    claim = {"subject": "s", "relation": "is", "object": "3.5", "confidence": 1.0, "created_at": T}
    store.put(encode({"type": "fact"} | claim))
    store.put(encode({"type": "observation", "observer_id": "cpu", "observer_type": "x"} | claim))
    succeed(site.data, "export", path := site.path / f"all.{ending}")
    assert "imported 0 readings; 9 were here" in succeed(site.data, "import", path)
    assert "no readings, which need .jsonl or .mg: 1" in succeed(site.path / "b", "import", path)
    here, there = (
        sorted(
            repr((*row[:8], row.frame_id))
            for row in rows(data, device="arm")
            if row.observer_id != "pair" or ending != "lp"
        )
        for data in (site.data, site.path / "b")
    )
    assert here == there and len(rows(site.path / "b")) == 9


def test_history_and_exports_follow_a_move_a_calibration_and_a_new_name(site):
    succeed(site.data, "device", "add", "pond", "--plain", "--place", "garden")
    succeed(site.data, "device", "edit", "pond", "--place", "shed")
    bring(site, table("time,t", "@0,20.5"), "--device pond")
    assert [row.place for row in rows(site.data, device="pond")] == ["garden"]
    succeed(site.data, "sensor", "calibrate", "pond/t", "--offset", "1", "--since", "2025-01-01")
    succeed(site.data, "export", path := site.path / "all.lp")
    assert "value=21.5" in path.read_text()
    succeed(site.data, "device", "rename", "pond", "lake")
    assert "imported 0 readings; 1 were" in succeed(site.data, "import", path)


def test_a_report_that_the_terminal_cannot_show_is_no_failure(site):
    (path := site.path / "log.csv").write_text(table("time,t (°C)", "@0,1"), "utf-8")
    command = [sys.executable, "-m", "grainwire", "import", path, "--data", site.data]
    only_ascii = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"imported 1" in subprocess.check_output(command, env=only_ascii)
