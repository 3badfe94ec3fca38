"""The way up: a gateway's chain, with its data, a batch at a time."""

from collections.abc import Iterator

from ..store.folder import DataFolder
from ..store.hub.folder import HubFolder
from ..store.hub.intake import Intake, Taken
from ..store.hub.share import Share
from ..store.replica.outbox import Outbox
from ..store.replica.state import Replica, Standing
from ..store.wall_clock import now_ms

_HEARTBEAT_MS = 30_000


def send(
    folder: DataFolder, hub: HubFolder, share: Share, standing: Standing, batch_bytes: int
) -> Iterator[Taken]:
    """Each step is one commit on the hub. It ends once it has reached the end of the chain."""
    outbox, intake, replica = Outbox(folder), Intake(hub, share), Replica(folder)
    # First, so that an erasure does not wait behind a backlog.
    if destroyed := folder.vault.destroyed():
        alive = {key_id for key_id, exists in hub.vault.deposited(share.id).items() if exists}
        if doomed := destroyed & alive:
            yield Taken(0, 0, 0, intake.destroy_keys(doomed), False)
    if (common := _common_entry(outbox, share)) < standing.sent:
        standing.seen = {}  # the hub was restored, so its counters have started again
    standing.sent = common
    while True:
        mark = intake.journal_mark()
        batch = outbox.batch(standing.sent, mark, batch_bytes)
        _describe(folder, hub, share)
        quiet_ms = abs(now_ms() - (share.progress.synced_ms or 0))
        if batch.links or batch.segments or quiet_ms > _HEARTBEAT_MS:
            if (taken := intake.take(batch)) is None:
                standing.sent = _common_entry(outbox, share)
                continue
            standing.sent += len(batch.links)
            replica.save(standing)
            yield taken
        if batch.journal:
            return


def _common_entry(outbox: Outbox, share: Share) -> int:
    """The last entry that the hub has. Either side may have been restored from a backup."""
    low, high = 0, min(outbox.head(), share.last_entry()[0])
    middle = high
    while low < high:
        if share.has_entry(middle, outbox.hash_at(middle)):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


def _describe(folder: DataFolder, hub: HubFolder, share: Share) -> None:
    with folder.database.snapshot():
        devices, boots, gaps = folder.devices.all(), folder.boots.all(), Replica(folder).gaps()
        documents, rejections = folder.settings.documents(), folder.quarantine.rejections()
    with hub.database.transaction():
        hub.catalogue.save_devices(share.id, devices)
        hub.catalogue.save_boots(share.id, boots, gaps)
        hub.catalogue.save_report(share.id, documents, rejections)
