"""A systemd unit and a udev rule, so that the gateway starts with its host."""

import grp
import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from ..links.usb import BOARD_VENDORS
from ..oms.errors import GrainwireError, brief

UNIT = Path("etc/systemd/system/grainwire.service")
RULE = Path("etc/udev/rules.d/70-grainwire.rules")
_PRIVATE_FOLDERS = ("/tmp", "/var/tmp")  # the unit's PrivateTmp gives it empty ones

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


def check_reach(root: Path, owner: pwd.struct_passwd, needed: list[Path]) -> None:
    """Refuses a service that could not start, for want of this program or of a path in `needed`."""
    is_for_this_host = root == Path("/")
    everyones = "`sudo /usr/bin/python3 install.py` installs Grainwire for every user"
    advice = dict.fromkeys((Path(sys.executable), Path(__file__)), everyones)
    advice |= dict.fromkeys(needed if is_for_this_host else (), "move it, or change its owner")
    for path, action in advice.items():
        if any(_is_closed(owner, one) for one in (path.absolute(), path.resolve())):
            raise GrainwireError(
                f"the service's user {owner.pw_name} cannot reach {path}: {action}"
            )
        if is_for_this_host and any(map(path.resolve().is_relative_to, _PRIVATE_FOLDERS)):
            raise GrainwireError(f"a service has a /tmp of its own, so it cannot reach {path}")


def _is_closed(owner: pwd.struct_passwd, path: Path) -> bool:
    groups = os.getgrouplist(owner.pw_name, owner.pw_gid)
    for part in filter(os.path.exists, (*path.parents, path)):
        found = part.stat()
        # The unit takes away root's power to pass over these bits.
        shift = 6 if found.st_uid == owner.pw_uid else 3 if found.st_gid in groups else 0
        if not found.st_mode >> shift & (stat.S_IXOTH if part.is_dir() else stat.S_IROTH):
            return True
    return False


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
    if root == Path("/"):
        for folder in filter(None, (data, backups)):
            _make_folder(folder.absolute(), owner)
    _write(root / UNIT, unit)
    _write(root / RULE, rule)
    return [root / UNIT, root / RULE]


def _quoted(word: str) -> str:
    if not word.isprintable():
        raise GrainwireError(f"{brief(word)} cannot go into a unit file")
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _make_folder(path: Path, owner: pwd.struct_passwd) -> None:
    """The service may write only there, so it cannot make it."""
    for folder in (*reversed(path.parents), path):
        try:
            if not folder.exists():
                folder.mkdir(0o700)
                os.chown(folder, owner.pw_uid, owner.pw_gid)
        except PermissionError:
            _install_as_root(folder, "-d", "-m700", f"-o{owner.pw_uid}", f"-g{owner.pw_gid}")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    except PermissionError:
        with tempfile.NamedTemporaryFile("w") as copy:
            copy.write(text)
            copy.flush()
            _install_as_root(path, "-D", "-m644", copy.name)


def _install_as_root(path: Path, *options: str) -> None:
    """We call sudo, since `sudo grainwire` would not find a user's own installation."""
    command = ["sudo", "install", *options, str(path.absolute())]
    if not shutil.which("sudo") or subprocess.run(command).returncode:
        again = f"{sys.executable} -m grainwire install-service --user USER"
        raise GrainwireError(f"cannot write {path}: have root run `{again}`")
