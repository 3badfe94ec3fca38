import shlex
import subprocess
import sys

import pytest

from grainwire.cli import settings
from grainwire.cli.parser import parse
from grainwire.oms.errors import GrainwireError
from support.commands import attempt, refuse, succeed

TEXT = """
version = 1
broker = "mqtts://gw@localhost:8883"  # the cellar's
broker-password-file = "secret.txt"
serial = "/dev/ttyACM*"
baud = 9600
listen = false
trust_clock = true
home_assistant = true

[[rule]]
silent = "10m"
topic = "alerts"
"""


def options_of(*arguments):
    arguments = list(map(str, arguments))
    options = parse(arguments)
    settings.apply(options, arguments)
    return options


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_fills_in_what_was_not_typed(site, encoding):
    site.data.mkdir()
    (site.data / "grainwire.toml").write_text(TEXT, encoding, newline="\r\n")
    options = options_of("run", "--data", site.data, "--baud", 115200)
    assert (options.broker, options.serial) == ("mqtts://gw@localhost:8883", ["/dev/ttyACM*"])
    assert (options.baud, options.listen, options.trust_clock) == (115200, "off", True)
    assert options.broker_password_file == site.data / "secret.txt"
    assert options.home_assistant == "homeassistant"
    assert options.rule == [{"silent": "10m", "topic": "alerts"}]


def test_another_process_finds_the_encoding_and_says_what_is_wrong_with_it(site):
    (path := site.path / "a.toml").write_text('data = "Küche"  # at 20 °C', "cp1252")
    program = (
        "import sys; from grainwire.cli import parser, settings;"
        " settings.apply(options := parser.parse(sys.argv[1:]), sys.argv[1:]);"
        " assert options.data.endswith('K\\xfcche') and 'chardet' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, "run", "--config", path], check=True)
    path.write_bytes("# 20 °C, süß\n".encode() + b"data = '\xff'")
    with pytest.raises(GrainwireError, match=r"a\.toml: line 2: it is not utf-8 text near"):
        options_of("run", "--config", path)


def test_the_file_can_name_the_data_folder(site):
    (path := site.path / "a.toml").write_text('data = "store"')
    assert options_of("run", "--config", path).data == str(site.path / "store")
    assert options_of("--data", "other", "run", "--config", path).data == "other"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\nbrokr = "x"', "line 2: 'brokr' is not a setting; did you mean broker?"),
        ("[gateway]\nbaud = 1", "under no [heading]"),
        ("baud = 'fast'", "baud: 'fast' is not a whole number"),
        ("trust_clock = 'no'", "trust_clock is true or false"),
        ("broker = ['a']", "broker takes URL"),
        ("broker = mqtt://h", 'needs "quotes"'),
        ("broker = “mqtt://h”", "curly quotes"),
        ("version = 2", "its version is 2"),
        (
            "[[rule]]\nsilnet = '1m'",
            "rule 1: 'silnet' is not a key of an alert; did you mean silent?",
        ),
        ("[[rule]]\nsilent = 5", "silent is a time"),
        ("[[rule]]\nsilent = '1m'", "a webhook or a topic"),
        ("[[rule]]\nsilent = '1m'\nwebhook = 'file:///x'", "not an http"),
        ("[[rule]]\nsensor = 't'\nbelow = 9\nabove = 1", "no value is in range"),
        ("json_topics = 'a/#'", "not a topic"),
        ("json_topics = 'grainwire/out'", "the boards' own"),
        ("json_topics = true\nserial = '/dev/null'", "needs a broker"),
    ],
)
def test_a_mistake_is_named(site, text, message):
    (path := site.path / "a.toml").write_text(text, "utf-8")
    assert message in refuse(site.data, "install-service", "--root", site.path, "--config", path)


def test_the_service_and_the_doctor_honour_the_file(site):
    (path := site.path / "a.toml").write_text(f'listen = "127.0.0.1:{site.port}"')
    assert (
        f"can listen on 127.0.0.1:{site.port}" in attempt(site.data, "doctor", "--config", path).out
    )
    typed = ("--config", path, "--json-topics", "--rule", "name='a b' silent=1m topic=t")
    succeed(site.data, "install-service", "--root", site.path, *typed)
    unit = (site.path / "etc/systemd/system/grainwire.service").read_text()
    words = shlex.split(unit.partition("ExecStart=")[2].partition("\n")[0])
    options = options_of(*words[words.index("run") :])
    assert (options.listen, options.json_topics) == (f"127.0.0.1:{site.port}", "readings")
    assert options.rule == [{"name": "a b", "silent": "1m", "topic": "t"}]


def test_no_password_goes_into_a_unit_file(site):
    typed = ("--rule", "silent=1m webhook=http://me:secret@127.0.0.1/")
    assert "secret" not in refuse(site.data, "install-service", "--root", site.path, *typed)
    assert not (site.path / "etc").exists()


def test_the_file_can_set_the_time_zone(site):
    site.data.mkdir(exist_ok=True)
    (site.data / "grainwire.toml").write_text('timezone = "europe/berlin"')
    site.gateway()
    assert succeed(site.data, "timezone") == "Europe/Berlin\n"
