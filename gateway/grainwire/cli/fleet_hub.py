"""`hub`: the gateways of a fleet, their roles, its data servers and its conflicts."""

import secrets
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..oms.did import public_keys
from ..oms.errors import GrainwireError, brief
from ..store.files import write_private
from ..store.folder import DataFolder
from ..store.opening import as_hub, open_hub
from ..store.replica import state as replica
from ..store.times import format_time
from .options import data_place, local_folder, required_folder, secret
from .output import print_table, printable, to_json

if TYPE_CHECKING:
    from ..store.hub.folder import HubFolder


def _hub(options: Namespace) -> "HubFolder":
    place = data_place(options)
    if not isinstance(place, str):
        raise GrainwireError("name the hub, as its owner: --data postgresql://USER@HOST/DATABASE")
    return open_hub(place)


def add(options: Namespace) -> None:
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


def add_reader(options: Namespace) -> None:
    with _hub(options) as hub:
        path = _password_file(options)
        if hub.members.add_reader(options.name):
            url = _new_password(hub, options.name, path)
            print(f"{path} holds the password of {url}")
        else:
            print(f"the role {options.name} may now read the hub; its login is as it was")


def add_server(options: Namespace) -> None:
    with _hub(options) as hub:
        from ..store.hub import servers
        from ..store.hub.url import HubUrl

        url = HubUrl(options.url)
        if "password" not in url.parameters:
            url.parameters["password"] = secret(
                f"the password of {url}", "GRAINWIRE_SERVER_PASSWORD"
            )
        servers.add_server(hub, options.name, url)
    print(f"{options.name} is a data server, and takes its part of the gateways that join")


def revoke(options: Namespace) -> None:
    with _hub(options) as hub:
        member = hub.members.named(options.name)
        if member is None or member.role is None:
            raise GrainwireError(f"no gateway with a role is named {brief(options.name)}")
        hub.members.set_password(member.role, None)
    print(f"{member.name} can no longer log in; what it sent stays")


def status(options: Namespace) -> None:
    with required_folder(options) as folder:
        hub = as_hub(folder)
        found = _fleet(hub) if hub else _own(folder)
        disputed = replica.conflicts(folder)
    if options.json:
        print(to_json(found | {"conflicts": [c.as_fields() for c in disputed]}, indent=2))
        return
    if gateways := found.get("gateways"):
        print_table(list(gateways[0]), [list(gateway.values()) for gateway in gateways])
    elif hub:
        print("no gateways yet: run `grainwire hub add NAME`")
    elif found["replicates"]:
        print(f"the hub has yet to get {found['unsent_entries']} entries of this gateway's chain")
    else:
        print("this gateway has no hub: `grainwire sync URL` gives it one")
    for one in found.get("refused", ()):
        print(printable(f"refused {one['address']} from {one['sender']}: {one['reason']}"))
    for conflict in disputed:
        print(printable(conflict))


def conflicts(options: Namespace) -> None:
    with required_folder(options) as folder:
        found = replica.conflicts(folder)
    for conflict in found:
        print(to_json(conflict.as_fields()) if options.json else printable(conflict))
    if not (found or options.json):
        print("there are no conflicts")


def leave(options: Namespace) -> None:
    with local_folder(options) as folder:
        replica.Replica(folder).forget()
    print("retention no longer waits for a hub")


def _fleet(hub: "HubFolder") -> dict[str, Any]:
    gateways = [
        {
            "name": member.name,
            "synced": synced_ms and format_time(synced_ms),
            "entries": entries,
            "forks": forks,
            "server": member.server,
            "role": member.role,
            "did": member.did,
        }
        for member, entries, forks, synced_ms in hub.news.standings()
    ]
    return {"gateways": gateways}


def _own(folder: DataFolder) -> dict[str, Any]:
    own = replica.Replica(folder)
    standing = own.standing()
    return {
        "replicates": standing is not None,
        "unsent_entries": own.backlog(),
        "fetches_for": standing.names if standing else [],
        "refused": [refusal._asdict() for refusal in own.refusals()],
    }


def _password_file(options: Namespace) -> Path:
    from ..store.hub.members import check_name

    check_name(options.name, "role")
    path: Path = options.out or Path(f"{options.name}.pgpass")
    if path.exists() or not path.parent.is_dir():
        raise GrainwireError(
            f"cannot write {path}: name a new file with --out, in a folder that exists"
        )
    return path


def _new_password(hub: "HubFolder", role: str, path: Path) -> str:
    """It goes into a file that libpq reads. Returns the URL that uses it."""
    password = secrets.token_urlsafe(24)
    write_private(path, f"*:*:*:{role}:{password}\n".encode(), replace=False)
    try:
        hub.members.set_password(role, password)
    except GrainwireError:
        path.unlink()
        raise
    return hub.database.url_for(role, path.name)
