"""`sync` and `hub`, and the replication that runs beside a gateway."""

import os
import secrets
import sys
import unicodedata
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...oms.did import public_keys
from ...oms.errors import GrainwireError, brief, printable
from ...store.devices import check_name
from ...store.files import write_private
from ...store.opening import is_hub_url, open_hub
from ...store.sqlite.folder import DataFolder
from ..options import (
    AS_JSON,
    AS_JSON_LINES,
    NAME,
    data_path,
    data_place,
    existing_folder,
    required_storage,
    secret,
)
from ..output import Progress, print_table, to_json
from ..parser import command, option
from ..settings import hub_of

if TYPE_CHECKING:
    from ...fleet.passes import Outcome, Replication
    from ...service.gateway import Link
    from ...store.postgres.hub import Hub

MEMBER = (
    option(
        "--name NAME",
        "this gateway's name, if it first syncs with the hub's owner's login",
        dest="gateway_name",
    ),
    option(
        "--robot NAME",
        "from now on, also fetch this robot's goals and rules; may be repeated",
        dest="robots",
        action="append",
    ),
)
_EXAMPLE = "postgresql://owner@hub.example/fleet"
_AS_OWNER = f"--data {_EXAMPLE}"
_PASSWORD_FILE = option(
    "--out FILE", "where to write its password (default: NAME.pgpass)", type=Path
)


def replicator(options: Namespace) -> "list[Link]":
    if not (options.hub or os.environ.get("GRAINWIRE_HUB")):
        return []
    url = hub_url(options.hub)
    from ...fleet.replicator import Replicator

    member = (options.gateway_name, _robots(options))
    return [Replicator(data_path(options), url, *member, options.hub_interval)]


@command(
    "sync",
    _EXAMPLE,
    option(
        "url URL",
        "postgresql://USER@HOST:PORT/DATABASE (default: GRAINWIRE_HUB, else the settings')",
        nargs="?",
    ),
    *MEMBER,
)
def sync(options: Namespace) -> None:
    url = chosen_hub(options.url, options)
    from ...fleet.passes import Replication, enlist

    with DataFolder(data_path(options)) as folder, open_hub(url) as hub:
        replication = Replication(folder, hub, options.gateway_name)
        enlist(folder, _robots(options))
        outcome = run_pass(replication)
        name, as_owner = replication.member.name, hub.database.is_owner
    sent = f"{outcome.readings} readings, {outcome.grains} other grains"
    sent += f", {outcome.changes} changes and {outcome.erasures} erasures"
    removed = f", and removed {outcome.removed}" if outcome.removed else ""
    print(f"{name} sent {sent}; it received {outcome.received} grains{removed}")
    if as_owner:
        note = f"note: this is the hub's owner; `grainwire hub add {name}` gives a safer login"
        print(note, file=sys.stderr)


def run_pass(replication: "Replication") -> "Outcome":
    with Progress("sent", "grains") as progress:
        outcome = replication.run(progress.add)
    for name in outcome.boards:
        print(f"the board {name} has moved here")
    for line in outcome.troubles():
        print(printable(line), file=sys.stderr)
    return outcome


def chosen_hub(given: str | None, options: Namespace) -> str:
    return hub_url(given or os.environ.get("GRAINWIRE_HUB") or hub_of(options))


def hub_url(given: str | None) -> str:
    url = given or os.environ.get("GRAINWIRE_HUB", "")
    if not is_hub_url(url):
        raise GrainwireError(
            "name the hub as postgresql://USER@HOST:PORT/DATABASE, here or in GRAINWIRE_HUB"
        )
    return url


def _robots(options: Namespace) -> list[str] | None:
    if options.robots is None:
        return None
    return [unicodedata.normalize("NFC", name) for name in options.robots if name]


def _hub(options: Namespace) -> "Hub":
    place = data_place(options)
    if not isinstance(place, str):
        raise GrainwireError("name the hub, as its owner: --data postgresql://USER@HOST/DATABASE")
    return open_hub(place)


@command(
    "hub add",
    f"north {_AS_OWNER}",
    NAME,
    option("--did", "the only key that may use the role (default: the first to sync)"),
    option("--role", "use this existing PostgreSQL role"),
    option("--server NAME", "the server for its data (default: the emptiest)"),
    _PASSWORD_FILE,
)
def hub_add(options: Namespace) -> None:
    """Give a gateway a login to the hub, or a new password."""
    if options.did:
        public_keys(options.did, {})
    with _hub(options) as hub:
        hub.members.require_owner()
        path = None if options.role else _password_file(options)
        member = hub.members.named(options.name)
        if member is None or (options.did and member.did != options.did):
            member = hub.members.add(options.name, options.did, options.role, options.server)
        if not member.id or member.name != options.name:
            raise GrainwireError(f"that name or key belongs to {member.name}")
        if options.server not in (None, member.server):
            raise GrainwireError(f"{member.name} has its share already, and a share does not move")
        if options.role:
            hub.members.give_role(member, options.role)
            print(f"{member.name} syncs as {options.role}")
        elif member.role is None:
            raise GrainwireError(
                "this user may not make roles: have one made, and name it with --role"
            )
        elif path:
            url = _new_password(hub, member.role, path)
            print(f"copy {path} to {member.name}, keep it private, and there run:")
            print(f"grainwire sync '{url}'")


@command("hub add-reader", f"grafana {_AS_OWNER}", NAME, _PASSWORD_FILE)
def hub_add_reader(options: Namespace) -> None:
    """Make a login that can only read."""
    with _hub(options) as hub:
        path = _password_file(options)
        if hub.members.add_reader(options.name):
            url = _new_password(hub, options.name, path)
            print(f"{path} holds the password of {url}")
        else:
            print(f"the role {options.name} may now read the hub; its login is as it was")


@command(
    "hub add-server",
    f"east postgresql://owner@east.example/fleet {_AS_OWNER}",
    NAME,
    option("url URL", "its password is asked for, or is in GRAINWIRE_SERVER_PASSWORD"),
)
def hub_add_server(options: Namespace) -> None:
    """Add a PostgreSQL server for new gateways' data."""
    with _hub(options) as hub:
        from ...store.postgres.administration import add_server
        from ...store.postgres.connection import HubUrl

        url = HubUrl(options.url)
        if "password" not in url.parameters:
            url.parameters["password"] = secret(
                f"the password of {url}", "GRAINWIRE_SERVER_PASSWORD"
            )
        add_server(hub.database, options.name, url)
    print(f"{options.name} is a data server, and takes its part of the gateways that join")


@command("hub revoke", f"north {_AS_OWNER}", NAME)
def hub_revoke(options: Namespace) -> None:
    """End a gateway's login."""
    with _hub(options) as hub:
        member = hub.members.named(options.name)
        if member is None or member.role is None:
            raise GrainwireError(f"no gateway with a role is named {brief(options.name)}")
        hub.members.set_password(member.role, None)
    print(f"{member.name} can no longer log in; what it sent stays")


@command("hub status", _AS_OWNER, AS_JSON)
def hub_status(options: Namespace) -> None:
    """Show the gateways; on a gateway, how far it has synced."""
    with required_storage(options) as storage:
        found = storage.replication()
        disputed = storage.conflicts()
    if options.json:
        print(to_json(found | {"conflicts": [c.as_fields() for c in disputed]}, indent=2))
        return
    if gateways := found.get("gateways"):
        print_table(list(gateways[0]), [list(gateway.values()) for gateway in gateways])
    elif "gateways" in found:
        print("no gateways yet: run `grainwire hub add NAME`")
    elif found["replicates"]:
        print(f"the hub has yet to get {found['unsent_entries']} entries of this gateway's chain")
    else:
        print("this gateway has no hub: `grainwire sync URL` gives it one")
    for one in found.get("refused", ()):
        print(printable(f"refused {one['address']} from {one['sender']}: {one['reason']}"))
    for conflict in disputed:
        print(printable(conflict))


@command("hub index", _AS_OWNER)
def hub_index(options: Namespace) -> None:
    """Index the vectors that were too many for a sync, which may take minutes."""
    with _hub(options) as hub:
        hub.members.require_owner()
        indexed = hub.index_vectors()
    print(f"indexed the vectors of {', '.join(indexed)}" if indexed else "no index is due")


@command("hub conflicts", _AS_OWNER, AS_JSON_LINES)
def hub_conflicts(options: Namespace) -> None:
    """List the grains that two gateways replaced differently."""
    with required_storage(options) as storage:
        found = storage.conflicts()
    for conflict in found:
        print(to_json(conflict.as_fields()) if options.json else printable(conflict))
    if not (found or options.json):
        print("there are no conflicts")


@command("hub leave", "")
def hub_leave(options: Namespace) -> None:
    """Stop keeping this gateway's unsent data for a hub."""
    with existing_folder(options) as folder:
        folder.replica.forget()
    print("retention no longer waits for a hub")


def _password_file(options: Namespace) -> Path:
    from ...store.postgres.administration import LONGEST_NAME

    check_name(options.name, "role", LONGEST_NAME)
    path: Path = options.out or Path(f"{options.name}.pgpass")
    if path.exists() or not path.parent.is_dir():
        raise GrainwireError(
            f"cannot write {path}: name a new file with --out, in a folder that exists"
        )
    return path


def _new_password(hub: "Hub", role: str, path: Path) -> str:
    """It goes into a file that libpq reads. Returns the URL that uses it."""
    password = secrets.token_urlsafe(24)
    write_private(path, f"*:*:*:{role}:{password}\n".encode(), replace=False)
    try:
        hub.members.set_password(role, password)
    except GrainwireError:
        path.unlink()
        raise
    return hub.database.url_for(role, path.name)
