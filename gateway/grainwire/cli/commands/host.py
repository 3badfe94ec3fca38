"""`install-service` and `doctor`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from ...oms.errors import GrainwireError
from ..options import data_path
from ..output import print_table
from ..parser import command, option
from ..settings import as_arguments
from .gateway import GATEWAY_OPTIONS, gateway_settings, outlets


@command(
    "install-service",
    "--user pi --broker mqtt://localhost:1883",
    option("--user", "whose gateway it is (default: you, or the user who ran sudo)"),
    option("--root DIR", "write under DIR, not under /", type=Path, default=Path("/")),
    *GATEWAY_OPTIONS,
)
def install_service(options: Namespace) -> None:
    if sys.platform != "linux":
        raise GrainwireError("install-service is for Linux with systemd")
    from ...provision.service_files import account, check_reach, write_service

    settings = gateway_settings(options, with_password=False)
    outlets(options, settings)  # a mistake shows now, not when the service starts
    broker = settings.broker
    if broker and broker.user and not options.broker_password_file:
        raise GrainwireError("a service reads its broker's password from --broker-password-file")
    owner = account(options.user)
    data = data_path(options).absolute()
    if owner.pw_uid != os.getuid() and not (options.data or os.environ.get("GRAINWIRE_DATA")):
        data = Path(owner.pw_dir, ".local/share/grainwire")
    files = (options.settings_file, options.broker_password_file, options.broker_ca)
    check_reach(options.root, owner, [data, *filter(None, files)])
    arguments = as_arguments(options)
    for path in write_service(options.root, owner, data, arguments, options.backup_dir):
        print(f"wrote {path}")
    print(
        f"it runs as {owner.pw_name}, with its data in {data}. To start it, now and at each boot:"
    )
    print("  sudo udevadm control --reload && sudo udevadm trigger")
    print("  sudo systemctl daemon-reload && sudo systemctl enable --now grainwire")


@command("doctor", "--serial /dev/ttyACM0", *GATEWAY_OPTIONS)
def doctor(options: Namespace) -> None:
    from ...provision.doctor import Diagnosis, examine

    settings = gateway_settings(options)
    outlets(options, settings)
    findings = list(examine(settings))
    if options.settings_file:
        findings.insert(0, Diagnosis("ok", "settings", str(options.settings_file)))
    print_table(("", "what", "finding"), findings)
    if problems := [finding.subject for finding in findings if finding.level == "problem"]:
        raise GrainwireError(f"something is wrong with: {', '.join(dict.fromkeys(problems))}")
