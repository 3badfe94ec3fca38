"""Exported readings, filed in segments under copies of their devices.

A copy has an id of its own and no key, and belongs to one import. So a file never touches the
boots or the numbers of an enrolled device, even if it names them, and `undo` takes a copy whole.
"""

import os

from ..oms.errors import GrainError
from ..oms.grain import read_trusted
from ..oms.shape import shape_of
from ..store.devices import COPIED, FILE_LINK, Boot, Device, boot_id
from ..store.filter import Filter
from ..store.readings.numbering import Numbers
from ..store.sqlite.folder import DataFolder
from ..times import now_ms
from .exported import Run


class Copies:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._names = folder.names()
        self._devices: dict[tuple[str, str], Device] = {}  # by their grains' name, and today's
        self._boot_name = ("", "")  # runs come boot by boot, so only the present one is kept
        self._boot_row = 0
        self._numbers = Numbers()

    def file(self, run: Run) -> tuple[Run, Run]:
        """Inside a transaction. Returns the readings that it has filed, and those that must be
        stored as whole grains. The store had the others already."""
        folder, segment = self._folder, run.segment
        try:
            folder.writing.admit(read_trusted(list(run.pick([0]).grains())[-1]))
        except GrainError:
            return run.pick([]), run
        rows, held = folder.grains.among(run.sources + run.upgrades), self._held(run)
        new, whole = [], []
        for place, name in enumerate(segment.named()):
            if run.upgrades[place] in rows or (run.sources[place] in rows and name not in held):
                whole.append(place)  # its board's grain must be hidden behind it
            elif name not in held:
                new.append(place)
        if new:
            boot = self._boot(run)
            # A boot has one reading of each number, whatever a file may say.
            free = {place: self._numbers.take(segment.sequences[place]) for place in new}
            whole += [place for place in new if not free[place]]
            new = [place for place in new if free[place]]
            self._append(boot, run.pick(new))
        return run.pick(new), run.pick(sorted(whole))

    def _held(self, run: Run) -> set[tuple[int, bytes]]:
        """The readings of its sensor and boot that segments have, around its time."""
        stamp, times, held = run.stamp, run.segment.times, set[tuple[int, bytes]]()
        sensor = shape_of(run.sample).observer_id
        for name in {stamp.device, self._names.present(stamp.device, times[0], stamp.boot)}:
            wanted = Filter(name, sensor, since_ms=min(times), until_ms=max(times) + 1)
            for span in list(self._folder.segments.spans(wanted, False)):
                for stored in span.load():
                    if stored.stamp and stored.stamp.boot == stamp.boot:
                        held.update(stored.segment.named())
        return held

    def _append(self, boot: Boot, run: Run) -> None:
        """The numbers that the file leaves out count as removed, since no board lost them."""
        if not (segment := run.segment):
            return
        self._folder.segments.append_checked(boot, shape_of(run.sample), run.stamp, segment)
        boot.stored += len(segment)
        boot.next_seq = max(boot.next_seq, max(segment.sequences) + 1)
        boot.removed = boot.next_seq - boot.stored
        boot.last_ms, boot.clock = max(boot.last_ms or 0, *segment.times), run.stamp.clock
        self._folder.boots.save(boot)

    def _boot(self, run: Run) -> Boot:
        boots, label = self._folder.boots, run.stamp.boot
        if self._boot_name != (run.stamp.device, label):
            life = int(label.partition("-")[2] or 1)
            self._boot_row = boots.begin(self._device(run).id, boot_id(label), life).row
            self._boot_name, self._numbers = (run.stamp.device, label), Numbers()
        return boots.get(self._boot_row)

    def _device(self, run: Run) -> Device:
        """A device that was renamed here takes the readings that bear its former name."""
        borne = run.stamp.device
        owner = self._names.owner(borne, run.segment.times[0], run.stamp.boot)
        name, past = (owner.name, owner.past) if owner else (borne, ())
        if (borne, name) not in self._devices:
            now, own_id = now_ms(), COPIED + os.urandom(8)
            device = Device(own_id, name, FILE_LINK, enrolled_ms=now, revoked_ms=now, past=past)
            self._folder.devices.rewrite(device)
            self._devices[borne, name] = device
        return self._devices[borne, name]
