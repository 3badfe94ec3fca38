"""`run` and `demo`."""

import logging
import os
import signal
from argparse import Namespace
from pathlib import Path

from ...links.address import Endpoint, parse_broker, parse_endpoint
from ...oms.errors import GrainwireError
from ...service.backups import Schedule
from ...service.gateway import Gateway, Link, Settings
from ...service.tuning import collect_seldom, hold_little
from ...store.sqlite.folder import DataFolder
from ...times import parse_zone
from ..options import BROKER_PASSWORD, age_option, broker_password, data_path, secret
from ..parser import command, count, option, pairs, seconds, switch
from .fleet import MEMBER, replicator
from .serving import page, page_server

_INFLUX_TOKEN = "GRAINWIRE_INFLUX_TOKEN"
_HTTP = option(
    "--http HOST:PORT|off", "where to serve the page (default: 127.0.0.1:8421, or a free port)"
)
GATEWAY_OPTIONS = (
    option("--broker URL", "use your own MQTT broker: mqtt[s]://[USER@]HOST:PORT"),
    BROKER_PASSWORD,
    option("--broker-ca FILE", "the CA that signed your broker's certificate", type=Path),
    option(
        "--serial PORT",
        "a board's serial port, or a pattern with *; may be repeated",
        action="append",
    ),
    option("--baud", "the serial ports' speed (default: 115200)", type=count, default=115200),
    option("--listen HOST:PORT|off", "the embedded broker's address (default: 0.0.0.0:1883)"),
    option("--listen-tls HOST:PORT|off", "its address for TLS (default: 0.0.0.0:8883)"),
    switch("--trust-clock", "never doubt this host's clock"),
    _HTTP,
    option("--backup-dir DIR", "make checked backups there, best on another disk", type=Path),
    option("--backup-every AGE", "how often, such as 6h (default: 1d)", default="1d"),
    option("--backup-keep N", "how many backups to keep (default: 7)", type=count, default=7),
    option(
        "--home-assistant PREFIX",
        "announce the sensors to Home Assistant (default: homeassistant)",
        nargs="?",
        const="homeassistant",
    ),
    option(
        "--json-topics PREFIX",
        "publish each reading as JSON on PREFIX/DEVICE/SENSOR (default: readings)",
        nargs="?",
        const="readings",
    ),
    option(
        "--alert 'KEY=VALUE ...'",
        "an alert, such as 'silent=10m topic=alerts'; may be repeated",
        type=pairs,
        action="append",
    ),
    option("--rule 'KEY=VALUE ...'", "the older name of --alert", type=pairs, action="append"),
    option("--timezone ZONE", "set the store's time zone"),
    option("--influx URL", "write each reading to http://HOST:8086?db=NAME, or ?org=O&bucket=B"),
    option(
        "--influx-token-file FILE",
        f"holds InfluxDB's token or password (default: {_INFLUX_TOKEN})",
        type=Path,
    ),
    option(
        "--config FILE",
        "the settings file (default: grainwire.toml in the data folder)",
        type=Path,
        dest="settings_file",
    ),
    option(
        "--hub URL",
        "keep in sync with postgresql://USER@HOST:PORT/DATABASE (default: GRAINWIRE_HUB)",
    ),
    option(
        "--hub-interval SECONDS", "the pause between syncs (default: 2)", type=seconds, default=2
    ),
    *MEMBER,
)


def outlets(options: Namespace, settings: Settings) -> list[Link]:
    return [*_alerts_and_topics(options, settings), *_influx(options, settings)]


def _alerts_and_topics(options: Namespace, settings: Settings) -> list[Link]:
    prefixes = {"--home-assistant": options.home_assistant, "--json-topics": options.json_topics}
    if not (options.alert or options.rule) and set(prefixes.values()) == {None}:
        return []
    from ...serve.outlet.alert_settings import alert_of
    from ...serve.outlet.messages import checked_topic
    from ...serve.outlet.outlets import Outlets

    discovery, topics = (None if p is None else checked_topic(p, o) for o, p in prefixes.items())
    alerts = [
        alert_of(given, f"{word} {number}")
        for word in ("alert", "rule")
        for number, given in enumerate(getattr(options, word) or (), 1)
    ]
    return [Outlets(settings, discovery, topics, alerts)]


def _influx(options: Namespace, settings: Settings) -> list[Link]:
    file = options.influx_token_file
    if options.influx is None:
        if file:
            raise GrainwireError("--influx-token-file needs --influx")
        return []
    from ...serve.outlet.influx import InfluxOutlet, write_target

    has_token = file or os.environ.get(_INFLUX_TOKEN)
    token = secret("InfluxDB's token", _INFLUX_TOKEN, file) if has_token else None
    return [InfluxOutlet(settings.data, write_target(options.influx, token))]


def _listener(given: str | None, default: Endpoint | None) -> Endpoint | None:
    if given is None:
        return default
    return None if given == "off" else parse_endpoint(given)


def _schedule(options: Namespace) -> Schedule | None:
    every_ms = age_option(options.backup_every)
    if options.backup_keep < 1:
        raise GrainwireError("--backup-keep is 1 or more")
    if options.backup_dir is None:
        return None
    return Schedule(options.backup_dir, every_ms, options.backup_keep, options.settings_file)


def gateway_settings(options: Namespace, *, with_password: bool = True) -> Settings:
    broker = None if options.broker is None else parse_broker(options.broker)
    if options.broker_ca and not (broker and broker.secure):
        raise GrainwireError("--broker-ca is for an mqtts:// broker")
    if options.timezone is not None:
        parse_zone(options.timezone)
    named = bool(broker or options.serial)
    # Naming one of the embedded broker's two listeners leaves the other one off.
    chosen = named or any(
        given not in (None, "off") for given in (options.listen, options.listen_tls)
    )
    return Settings(
        data_path(options),
        broker,
        broker_password(broker and broker.user, options.broker_password_file)
        if with_password
        else None,
        options.broker_ca,
        _listener(options.listen, None if chosen else Endpoint("0.0.0.0", 1883)),
        _listener(options.listen_tls, None if chosen else Endpoint("0.0.0.0", 8883)),
        options.serial if named else [],
        options.baud,
        options.trust_clock,
        _schedule(options),
    )


@command("run", "--broker mqtt://localhost:1883 --serial /dev/ttyACM0", *GATEWAY_OPTIONS)
def run(options: Namespace) -> None:
    settings = gateway_settings(options)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("grainwire").setLevel(logging.INFO)
    if options.timezone is not None:
        with DataFolder(settings.data) as folder:
            if str(folder.settings.zone()) != str(parse_zone(options.timezone)):
                with folder.writing.transaction():
                    folder.settings.set_zone(options.timezone)
    companions = [
        *page_server(options),
        *outlets(options, settings),
        *replicator(options),
    ]
    gateway = Gateway(settings, companions)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: gateway.stop())
    hold_little()
    collect_seldom()
    gateway.run(
        lambda links: print(f"ready: {'; '.join(links)}; data in {settings.data}", flush=True)
    )
    print("stopped")


@command(
    "demo",
    "--seconds 20",
    option("which", "show a robot's pick-and-place task", nargs="?", choices=["mission"]),
    option("--seconds N", "how long (default: until Ctrl-C on a terminal, else 5)", type=seconds),
    _HTTP,
)
def demo(options: Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell's background job starts deaf to SIGINT
        signal.signal(number, signal.default_int_handler)
    options.data = options.data and data_path(options)
    if options.which == "mission":
        from ...demo import mission

        mission.show(options.data, page(options))
    else:
        from ...demo.show import show

        show(options.seconds, options.data, page(options))
