"""The options of the commands of fleets."""

from pathlib import Path
from typing import Any

from .arguments import command, group, seconds

_URL = "postgresql://USER@HOST:PORT/DATABASE"
_EXAMPLE = "postgresql://owner@hub.example/fleet"


def _member_options(add: Any) -> None:
    add(
        "--name",
        dest="gateway_name",
        metavar="NAME",
        help="this gateway's name, if the hub's owner first syncs it",
    )
    robot = "also fetch the goals and rules of this robot; it is remembered, and may be repeated"
    add("--robot", dest="robots", metavar="NAME", action="append", help=robot)


def _password_option(add: Any) -> None:
    add("--out", metavar="FILE", type=Path, help="for its password (default: NAME.pgpass)")


def add_commands(commands: Any) -> None:
    add = command(commands, "sync", "fleet:sync", "replicate once to a hub", f"sync {_EXAMPLE}")
    add("url", metavar="URL", nargs="?", help=f"{_URL} (default: GRAINWIRE_HUB)")
    _member_options(add)
    actions = group(commands, "hub", "manage a fleet's hub, named with --data URL")

    def action(name: str, handler: str, summary: str, example: str = "") -> Any:
        usage = " ".join(filter(None, ("hub", name, example, "--data", _EXAMPLE)))
        return command(actions, name, f"fleet_hub:{handler}", summary, usage)

    add = action("add", "add", "give a gateway its role, or a new password", "north")
    add("name", metavar="NAME")
    add("--did", help="the only key that may use the role (default: the first to sync)")
    add("--role", help="a role that exists, with a login of its own")
    add("--server", metavar="NAME", help="the data server for its share (default: the emptiest)")
    _password_option(add)
    add = action("add-reader", "add_reader", "make a role that only reads", "grafana")
    add("name", metavar="NAME")
    _password_option(add)
    summary = "put new gateways' shares on another PostgreSQL server"
    add = action("add-server", "add_server", summary, "east postgresql://owner@east.example/fleet")
    add("name", metavar="NAME")
    add("url", metavar="URL", help="its password is asked for, or is in GRAINWIRE_SERVER_PASSWORD")
    action("revoke", "revoke", "shut a gateway's role out", "north")("name", metavar="NAME")
    add = action("status", "status", "show the gateways; on a gateway, how far it has synced")
    add("--json", action="store_true", help="as JSON")
    add = action("conflicts", "conflicts", "list grains that gateways superseded differently")
    add("--json", action="store_true", help="as JSON, one a line")
    summary = "on a gateway: stop keeping things for a hub"
    command(actions, "leave", "fleet_hub:leave", summary, "hub leave")


def add_device_commands(actions: Any) -> Any:
    """Returns the command's `add`, for the options that describe a board."""
    summary = "move a board to another gateway, through the hub"
    add = command(actions, "move", "fleet:move", summary, "device move boiler --to south")
    add("name", metavar="NAME")
    add("--hub", metavar="URL", help=f"{_URL} (default: GRAINWIRE_HUB)")
    add("--to", metavar="GATEWAY", help="on its old gateway: hand it over, with its keys")
    add("--from", dest="source", metavar="GATEWAY", help="on its new one: where it has been")
    add("--link", help="on its new one: the board's view of this gateway, if that has changed")
    add("--config", metavar="FILE", type=Path, help="on its new one: the board's file, to write")
    return add


def add_gateway_options(add: Any) -> None:
    add("--hub", metavar="URL", help=f"replicate to {_URL} (default: GRAINWIRE_HUB)")
    add(
        "--hub-interval",
        metavar="SECONDS",
        type=seconds,
        default=2,
        help="between passes (default: 2)",
    )
    _member_options(add)
