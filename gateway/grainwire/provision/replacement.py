"""A new board for a device, which keeps its id, its history and its settings."""

from pathlib import Path

from ..downlink.records import FAILED, LINK, Outcome, end_order
from ..downlink.settings import offered, waiting, want_settings
from ..store.devices import Device
from ..store.sqlite.folder import DataFolder
from . import enrol


def replace_board(
    folder: DataFolder, device: Device, path: Path | None, settings: enrol.Config, asked_by: str
) -> enrol.Config:
    """The old board's key ends at once. The new one has `device.link`, and the old settings."""
    config = enrol.rotate(folder, device, path, settings)
    with folder.writing.transaction():
        if folder.devices.named(device.name).link != device.link:
            folder.devices.update(device)
        folder.devices.retire_keys(device.id, folder.keys.of_device(device.id)[0].number)
        for order in waiting(folder, device.id):
            if order.kind == LINK:
                end_order(folder, order.id, Outcome(FAILED, reason="its board was replaced"))
        values = {
            name: terms["value"] if terms["wanted"] is None else terms["wanted"]
            for name, terms in offered(folder, device)["settings"].items()
        }
        if values:
            want_settings(folder, device.name, values, asked_by)
    return config
