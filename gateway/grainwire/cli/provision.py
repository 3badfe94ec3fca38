"""`flash`, `install-service` and `doctor`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from ..oms.errors import GrainwireError
from ..provision.enrol import trust_settings
from ..store.folder import DataFolder
from . import outlet
from .device import board_settings, described
from .options import data_path
from .output import print_table, printable
from .run import gateway_settings
from .settings import as_arguments


def _say(text: str) -> None:
    """A line that starts with a carriage return is a counter, shown only on a terminal."""
    if not text.startswith("\r"):
        print(printable(text), flush=True)
    elif sys.stdout.isatty():
        print(text, end="\r", flush=True)


def flash(options: Namespace) -> None:
    from ..provision.flash import Flash, Request

    def allows(loss: str) -> bool:
        if options.overwrite or not sys.stdin.isatty():
            return bool(options.overwrite)
        return input(f"{printable(loss)}. Go ahead? [y/N] ").strip().lower() in ("y", "yes")

    device = described(options, options.link)
    settings = board_settings(options, options.link)
    with DataFolder(data_path(options)) as folder:
        if options.pin or options.ca:
            settings |= trust_settings(folder, device.link, options.pin, options.ca)
        where = (options.port, options.drive, options.board)
        files = (options.program, options.module, options.image)
        Flash(folder, Request(device, settings, *where, *files, options.wait), _say, allows).run()


def install_service(options: Namespace) -> None:
    if sys.platform != "linux":
        raise GrainwireError("install-service is for Linux with systemd")
    from ..provision.service_files import account, write_service

    settings = gateway_settings(options, with_password=False)
    outlet.companions(options, settings)  # a mistake shows now, not when the service starts
    broker = settings.broker
    if broker and broker.user and not options.broker_password_file:
        raise GrainwireError("a service reads its broker's password from --broker-password-file")
    owner = account(options.user)
    data = data_path(options).absolute()
    if owner.pw_uid != os.getuid() and not (options.data or os.environ.get("GRAINWIRE_DATA")):
        data = Path(owner.pw_dir, ".local/share/grainwire")
    for path in write_service(options.root, owner, data, as_arguments(options)):
        print(f"wrote {path}")
    print(
        f"it runs as {owner.pw_name}, with its data in {data}. To start it, now and at each boot:"
    )
    print("  sudo udevadm control --reload && sudo udevadm trigger")
    print("  sudo systemctl daemon-reload && sudo systemctl enable --now grainwire")


def doctor(options: Namespace) -> None:
    from ..provision.doctor import Finding, examine

    settings = gateway_settings(options)
    outlet.companions(options, settings)
    findings = list(examine(settings))
    if options.settings_file:
        findings.insert(0, Finding("ok", "settings", str(options.settings_file)))
    print_table(("", "what", "finding"), findings)
    if problems := [finding.subject for finding in findings if finding.level == "problem"]:
        raise GrainwireError(f"something is wrong with: {', '.join(dict.fromkeys(problems))}")
