"""A systemd unit and a udev rule, so that the gateway starts with its host."""

import grp
import os
import pwd
import sys
from pathlib import Path

from ..links.usb import BOARD_VENDORS
from ..oms.errors import GrainwireError, brief

UNIT = Path("etc/systemd/system/grainwire.service")
RULE = Path("etc/udev/rules.d/70-grainwire.rules")

_UNIT = """\
[Unit]
Description=Grainwire gateway
After=network.target
RequiresMountsFor={data}
StartLimitIntervalSec=0

[Service]
User={user}
SupplementaryGroups={group}
ExecStart={command}
Restart=always
RestartSec=2
UMask=0077

ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths={writable}
PrivateTmp=yes
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectKernelLogs=yes
ProtectControlGroups=yes
ProtectHostname=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
# The gateway asks adjtimex whether the clock is synchronised, which ProtectClock would forbid.
# With no capabilities it cannot set the clock. MemoryDenyWriteExecute would break DTLS's callback.
SystemCallFilter=@system-service adjtimex clock_adjtime

[Install]
WantedBy=multi-user.target
"""


def account(user: str | None) -> pwd.struct_passwd:
    name = user or os.environ.get("SUDO_USER")
    try:
        return pwd.getpwnam(name) if name else pwd.getpwuid(os.getuid())
    except KeyError:
        raise GrainwireError(f"this host has no user {brief(name)}") from None


def write_service(
    root: Path, owner: pwd.struct_passwd, data: Path, options: list[str], backups: Path | None
) -> list[Path]:
    """`options` are those of `grainwire run`."""
    groups = {group.gr_name for group in grp.getgrall()}
    group = "uucp" if "dialout" not in groups and "uucp" in groups else "dialout"
    words = [sys.executable, "-m", "grainwire", "run", "--data", str(data), *options]
    command = " ".join(_quoted(word).replace("$", "$$") for word in words)
    # The dash lets the gateway start while the disk for its backups is away.
    writable = [str(data), *([f"-{backups.absolute()}"] if backups else [])]
    unit = _UNIT.format(
        data=_quoted(str(data)),
        writable=" ".join(map(_quoted, writable)),
        user=owner.pw_name,
        group=group,
        command=command,
    )
    # ModemManager would otherwise type into each board that is plugged in.
    rule = "".join(
        f'SUBSYSTEMS=="usb", ATTRS{{idVendor}}=="{vendor:04x}", ENV{{ID_MM_DEVICE_IGNORE}}="1"\n'
        f'SUBSYSTEM=="tty", ATTRS{{idVendor}}=="{vendor:04x}", GROUP="{group}", MODE="0660"\n'
        for vendor in BOARD_VENDORS
    )
    try:
        for path, text in ((root / UNIT, unit), (root / RULE, rule)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    except PermissionError as error:
        raise GrainwireError(f"cannot write {error.filename}: run this with sudo") from None
    if root == Path("/"):
        for folder in filter(None, (data, backups)):
            _make_folder(folder.absolute(), owner)
    return [root / UNIT, root / RULE]


def _quoted(word: str) -> str:
    if not word.isprintable():
        raise GrainwireError(f"{brief(word)} cannot go into a unit file")
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _make_folder(path: Path, owner: pwd.struct_passwd) -> None:
    """The service may write only there, so it cannot make it."""
    for folder in (*reversed(path.parents), path):
        if not folder.exists():
            folder.mkdir(0o700)
            os.chown(folder, owner.pw_uid, owner.pw_gid)
