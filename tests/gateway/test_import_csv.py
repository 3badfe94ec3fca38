import csv
import random
from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import pytest

from grainwire import GrainwireError
from grainwire.exchange import history
from grainwire.store.sqlite.folder import DataFolder
from support.commands import refuse, rows, succeed
from support.needs import shared_data

T = 1_707_833_940_000  # 2024-02-13 14:19 UTC
HOUR = 3_600_000
CLEAN = "time,Küche,rh\n2024-02-13 14:19:00,-3.5,1200\n2024-02-13 14:20:00,1023.75,41\n"
READINGS = [(T, "Küche", "-3.5"), (T, "rh", "1200")]
READINGS += [(T + 60_000, "Küche", "1023.75"), (T + 60_000, "rh", "41")]


@pytest.fixture
def bring(site):
    def run(content, *options, how=succeed, name="log.csv"):
        (site.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return how(site.data, "import", site.path / name, *options)

    return run


def stored(site):
    return sorted((row.time, row.observer_id, row.value) for row in rows(site.data))


def dated(first, second):
    return CLEAN.replace("2024-02-13 14:19:00", first).replace("2024-02-13 14:20:00", second)


def each_row(form, header):
    return header + "\n" + "".join(form.format(n, r) for n, r in enumerate(CLEAN.split("\n")[1:3]))


SEMICOLONS = CLEAN.replace(",", ";")
SAME = {
    "clean": CLEAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").replace("ü", "u\u0308"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("-3.5", '"-3,5"').replace("1023.75", '"1023,75"'),
    "thousands": SEMICOLONS.replace(".", ",").replace("1023", "1.023").replace("1200", "1.200"),
    "exponents": CLEAN.replace("-3.5", "−3.50E+00").replace("1200", "1.2e3"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": "# time Küche rh\n1707833940 -3.5  1200\n1707834000.0\t1023.75 41\n",
    "sep line": "sep=;\n" + SEMICOLONS,
    "titles": "Cellar, 2024\nSerial,4711,\nExported,2024-03-01 10:00,\n\n" + CLEAN + ",,\n\n",
    "long titles": "Start,2024-01-01\nStop,2024-03-01\nSaved,2024-03-02\n" + CLEAN,
    "compact in two": dated("20240213,141900", "20240213,142000").replace("time", "date,time"),
    "group names": ",Indoor,Indoor\n" + CLEAN,
    "r's row names": each_row('"{}",{}\n', '"time","Küche","rh"'),
    "an index": each_row("{},{}\n", ",time,Küche,rh"),
    "last separators": each_row("{1},\n", "time,Küche,rh"),
    "a restart": CLEAN.replace("1200\n", "1200\n\0\0\0time,Küche,rh\n# rebooted\n"),
    "gaps": CLEAN + "2024-02-13 14:21:00,,NA\n2024-02-13 14:22:00,nan,#N/A\n",
    "date and time": CLEAN.replace("time", "Date,Time").replace(" ", ","),
    "day first": dated("13/02/2024 14:19", "13/02/2024 14:20"),
    "month first": dated("2/13/2024 2:19:00 PM", "2/13/24 2:20 p.m."),
    "points": dated("13.02.24 14:19", "13.2.2024 14:20:00"),
    "month names": dated('"Feb 13th, 2024 14:19"', "Tue 13-Feb-24 14:20:00 GMT"),
    "zones": dated("2024-02-13T15:19:00.000+01:00", "2024/02/13 09:20 -0500"),
    "compact": dated("20240213141900", "20240213T142000Z"),
    "unix": dated("1707833940000", "1707834000000000000"),
    "zone in the heading": dated("2024-02-13 16:19", "2024-02-13 16:20").replace(
        "time", '"Date Time, GMT+02:00"'
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_the_readings_of_the_clean_file(site, bring, name):
    assert "imported 4 readings" in bring(SAME[name])
    assert stored(site) == READINGS
    assert "imported 0 readings; 4 were here" in bring(CLEAN, name="a copy.txt")


FIRST = "time,t\n{},1\n"
SETTLED = [
    (FIRST.format("01/02/2024"), "--date-order", "mdy", 1_704_153_600_000, "1"),
    (FIRST.format("45335.59652778"), "--time-format", "excel", T, "1"),
    (FIRST.format("2024d044"), "--time-format", "%Yd%j", T - 51_540_000, "1"),
    (FIRST.format("14:19"), "--start", "2024-02-13", T, "1"),
    (FIRST.format("2024-02-13 08:19 CST"), "--timezone", "America/Chicago", T, "1"),
    ("time;t\n2024-02-13 14:19;1.234\n", "--decimal", "comma", T, "1234"),
    ('time,t\n2024-02-13 14:19,"1,234"\n', "--decimal", "comma", T, "1.234"),
    ("2024-02-13 14:19,1\n", "--headings", "time,t", T, "1"),
    ("t,at\n1,1707833940\n", "--time-column", "at", T, "1"),
]


@pytest.mark.parametrize(("text", "option", "choice", "time", "value"), SETTLED)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    site, bring, text, option, choice, time, value
):
    assert option in bring(text, how=refuse)
    assert stored(site) == []
    bring(text, option, choice)
    assert stored(site) == [(time, "t", value)]


def test_a_late_row_settles_the_order_of_dates_and_the_decimal_mark(site, bring):
    bring("time;t\n" + "01/02/2024;1,234\n" * 900 + "13/02/2024 14:19;0,5\n")
    assert stored(site)[-2:] == [(1_706_745_600_000, "t", "1.234"), (T, "t", "0.5")]


@pytest.mark.parametrize(
    ("row", "cause", "kept"),
    [
        ("2024-02-13 14:21,ERR,5", "'ERR' under 'Küche' is not a number", 1),
        ("2024-02-30 14:21,1,5", "is not a time", 0),
        (",1,5", "it has no time", 0),
        ("1969-01-01,1,5", "between 1970 and 2106", 0),
        ("2024-02-13 14:21,1", "it has 2 cells", 0),
        ("2024-02-13 14:21,1,5,7", "decimal comma", 0),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(site, bring, row, cause, kept):
    message = bring(f"Title\n{CLEAN}{row}\n", how=refuse)
    assert "line 5" in message and cause in message and stored(site) == []
    assert "left out at line 5" in bring(f"Title\n{CLEAN}{row}\n", "--skip-bad")
    assert len(stored(site)) == 4 + kept


def test_a_bad_first_row_is_not_taken_for_a_title_or_for_units(bring):
    assert "line 2" in bring(CLEAN.replace("2024-02-13 14:19:00", "soon"), how=refuse)
    assert "line 2" in bring("time,t\nsoon,warm\n2024-02-13,1\n", how=refuse)


def test_unquoted_decimal_commas_are_not_taken_for_row_names(bring):
    text = "id,time,t\n1,2024-02-13 14:19,21,5\n2,2024-02-13 14:20,21,6\n"
    assert "decimal comma" in bring(text, how=refuse)


def test_an_open_quote_cannot_swallow_rows(bring):
    text = 'time,t,note\n2024-02-13,1,a\n2024-02-14,2,"5 inch\n2024-02-15,3,c\n'
    assert "line 3 opens a quote" in bring(text, "--skip-bad", how=refuse)


def test_times_with_no_zone_are_utc_and_it_says_so(site, bring):
    assert "taken as UTC; --timezone" in bring(CLEAN, "--dry-run")
    assert stored(site) == []
    assert "taken as" not in bring(SAME["zones"])
    bring(CLEAN, "--timezone", "Europe/Berlin", "--device", "cellar")
    assert rows(site.data, device="cellar")[0].time == T - HOUR


@pytest.mark.parametrize("minutes", [20, 60])
@pytest.mark.parametrize("way", [1, -1])
def test_the_hour_that_clocks_repeat_is_read_by_the_order_of_rows(site, bring, minutes, way):
    times = range(1_729_980_000, 1_729_980_000 + 6 * 3600, minutes * 60)
    local = [datetime.fromtimestamp(t, ZoneInfo("Europe/Berlin")) for t in times][::way]
    text = "".join(f"{moment:%Y-%m-%d %H:%M},{moment.timestamp():.0f}\n" for moment in local)
    bring("time,t\n" + text, "--timezone", "Europe/Berlin")
    assert stored(site) == [(t * 1000, "t", str(t)) for t in times]


def test_a_time_that_clocks_skipped_is_refused(bring):
    text = FIRST.format("2024-03-31 02:30")
    assert "never happened" in bring(text, "--timezone", "Europe/Berlin", how=refuse)


def test_a_count_from_a_start_and_a_time_in_parts(site, bring):
    bring("millis,a\n0,1\n1500,2\n", "--time-format", "ms", "--start", "2024-02-13T14:19")
    parts = [f"--time-column={name}" for name in "YMD"]
    bring("Y,M,D,b\n2024,2,14,3\n", *parts, "--time-format", "%Y %m %d")
    bring("time,c\n23:59,4\n00:01,5\n", "--start", "2024-02-14")
    midnight = 1_707_868_800_000
    later = [midnight + 24 * HOUR + step for step in (-60_000, 60_000)]
    assert [time for time, *_ in stored(site)] == [T, T + 1500, midnight, *later]


def test_units_come_from_headings_a_row_or_cells(site, bring):
    bring("time,Temperature (°C),rh\n2024-02-13,21.50,40 %\n")
    bring('"TOA5","CR1000"\nTIMESTAMP,p,v\nTS,hPa,\n,Avg,Smp\n2024-02-13,1013,2\n')
    assert {(r.observer_id, r.observer_type, r.unit, r.value) for r in rows(site.data)} == {
        ("Temperature (°C)", "temperature", "°C", "21.50"),
        ("rh", "rh", "%", "40"),
        ("p", "p", "hPa", "1013"),
        ("v", "v", "", "2"),
    }


def test_text_columns_are_named_and_can_be_sensors_or_tell_them_apart(site, bring):
    assert "left out 'door'" in bring("time,t,door\n2024-02-13,1,open\n", "--dry-run")
    bring("time,t,door\n2024-02-13 14:19,1,open\n", "--text", "door", "--skip", "t")
    long = "time,room,t\n" + "".join(f"2024-02-1{d},{r},{d}\n" for d in "45" for r in "ab")
    assert "--by 'room'" in bring(long, how=refuse)
    bring(long, "--by", "room")
    assert [row[1:] for row in stored(site)[:3]] == [("door", "open"), ("a t", "4"), ("b t", "4")]
    states = "".join(f"{name},1,2024-03-0{day}\n" for day, name in enumerate("xyxy", 1))
    assert "--by 'what'" in bring("what,state,last_changed\n" + states, how=refuse)
    assert "2 columns have the heading 't'" in bring("time,t,t\n2024-02-13,1,2\n", how=refuse)


def test_equal_rows_count_and_overlapping_files_add_what_is_new(site, bring, monkeypatch):
    monkeypatch.setattr(history, "READINGS_A_COMMIT", 16)
    monkeypatch.setattr("grainwire.exchange.stored._READ_AT_ONCE", 4)
    chance = random.Random(1)
    log = sorted((T + 1000 * chance.randrange(60), chance.randrange(3)) for _ in range(200))
    for part in (log[:90], log[150:], log[40:170], log):
        lines = [f"{time},{value}\n" for time, value in chance.sample(part, len(part))]
        report = bring("time,t\n" + "".join(lines))
    assert "imported 0 readings; 200 were" in report and "equal another in the file" in report
    assert stored(site) == [(time, "t", str(value)) for time, value in log]
    assert "its own --device" in bring(f"time,t\n{log[0][0]},9\n")
    assert "whole" in succeed(site.data, "verify")


def test_an_import_that_was_cut_off_is_completed_by_the_next(site, bring, monkeypatch):
    def cut(_self):
        raise GrainwireError("the disk is full")

    text = "time,t\n" + "".join(f"{T + n // 3},1\n" for n in range(100))
    with monkeypatch.context() as patched:
        patched.setattr(history, "READINGS_A_COMMIT", 16)
        patched.setattr(history, "JOURNAL_READINGS", 32)
        patched.setattr(history.History, "_compact", cut)
        bring(text, how=refuse)
    assert "imported 64 readings; 36 were" in bring(text)
    assert "100 readings checked" in succeed(site.data, "verify")


def test_what_retention_has_summarised_does_not_come_back(site, bring):
    bring(CLEAN)
    succeed(site.data, "prune", "--before", "2025-01-01")
    assert "imported 0 readings" in bring(CLEAN)


def test_history_joins_a_boards_sensor_and_leaves_its_name_free(site, desk, bring):
    desk.count(0, 2)
    first = rows(site.data)[0]
    assert "imported 1 readings; 1 were" in bring(
        f"time,n\n{T},7\n{first.time},0.0\n", "--device", "boiler"
    )
    (sensor,) = desk.folder.series.sensors()
    assert [value for _, value in desk.folder.series.samples(sensor, "", None, None)] == [7, 0, 1]
    bring(CLEAN, "--device", "cellar")
    succeed(site.data, "device", "add", "cellar", "--plain")


def test_other_kinds_of_file_are_named(bring):
    assert "save the sheet as CSV" in bring(b"PK\x03\x04...", how=refuse)
    assert "empty" in bring("\n", how=refuse)
    assert "over the limit" in bring("time,t\n" + "1" * 2**21, how=refuse)
    assert "signed by nobody" in bring(CLEAN, "--did", "did:key:z6", how=refuse)


def test_the_occupancy_data_as_r_saved_it(site):
    files = sorted(shared_data("occupancy").iterdir())
    succeed(site.data, "import", *files)
    table = [row for path in files for row in csv.reader(path.read_text().splitlines()[1:])]
    expected = sorted(
        (
            datetime.fromisoformat(row[1]).replace(tzinfo=timezone.utc).timestamp() * 1000,
            float(row[5]),
        )
        for row in table
    )
    with DataFolder(site.data) as folder:
        assert len(folder.series.sensors()) == 6
        (sensor,) = folder.series.sensors("imported", "CO2")
        assert list(folder.series.samples(sensor, "", None, None)) == expected
    assert len(expected) == 20_560
