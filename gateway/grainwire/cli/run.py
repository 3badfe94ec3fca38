"""`run` and `demo`."""

import logging
import signal
from argparse import Namespace

from ..links.address import Endpoint, parse_broker, parse_endpoint
from ..oms.errors import GrainwireError
from ..service import Gateway, Settings
from . import fleet, http, outlet
from .options import broker_password, data_path


def _listener(given: str | None, default: Endpoint | None) -> Endpoint | None:
    if given is None:
        return default
    return None if given == "off" else parse_endpoint(given)


def gateway_settings(options: Namespace, *, with_password: bool = True) -> Settings:
    broker = None if options.broker is None else parse_broker(options.broker)
    if options.broker_ca and not (broker and broker.secure):
        raise GrainwireError("--broker-ca is for an mqtts:// broker")
    named = bool(broker or options.serial)
    # Naming one of the embedded broker's two listeners leaves the other one off.
    chosen = named or any(
        given not in (None, "off") for given in (options.listen, options.listen_tls)
    )
    return Settings(
        data_path(options),
        broker,
        broker_password(options, broker and broker.user) if with_password else None,
        options.broker_ca,
        _listener(options.listen, None if chosen else Endpoint("0.0.0.0", 1883)),
        _listener(options.listen_tls, None if chosen else Endpoint("0.0.0.0", 8883)),
        options.serial if named else [],
        options.baud,
        options.trust_clock,
    )


def run(options: Namespace) -> None:
    settings = gateway_settings(options)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("grainwire").setLevel(logging.INFO)
    companions = [
        *http.companions(options),
        *outlet.companions(options, settings),
        *fleet.companions(options),
    ]
    gateway = Gateway(settings, companions)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: gateway.stop())
    gateway.run(
        lambda links: print(f"ready: {'; '.join(links)}; data in {settings.data}", flush=True)
    )
    print("stopped")


def demo(options: Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell's background job starts deaf to SIGINT
        signal.signal(number, signal.default_int_handler)
    options.data = options.data and data_path(options)
    if options.which == "mission":
        from . import mission

        mission.demo(options)
    else:
        from ..demo.show import show

        show(options.seconds, options.data, http.page(options))
