"""Readings, saved each once, and their boots' counts made to add up again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ....oms.shape import shape_of
from ....oms.upgrade import Stamp, parse_stamp
from ....times import now_ms
from ...damage import UNREADABLE
from ...devices import BOOT_FIELDS, COPIED, FILE_LINK, IMPORTED, Boot, Device
from ...readings.numbering import Numbers
from ...readings.segment import Segment, Stored, seal_digest
from ...remains import KeptSegment, Remains
from ...replication import Sealed
from ..addresses import Addresses, entries_of
from ..folder import DataFolder
from ..journal import JOURNAL_READINGS
from ..sealing import ENTRIES_AT_ONCE
from ..segment_rows import opened
from .chain import OWN_SOURCES, Chain
from .remains import Columns, FileRemains, Labels
from .tables import enrol, salvaged


@dataclass
class _Tally:
    boot: Boot
    is_counted: bool  # its own row was found, with its counts
    held: int = 0
    lowest: int = 2**62
    highest: int = -1
    last_sealed: int = -1
    numbers: Numbers = field(default_factory=Numbers)

    def known_in(self, segment: Segment) -> set[int]:
        """The places of the readings that are here already."""
        return {at for at, number in enumerate(segment.sequences) if number in self.numbers}

    def add(self, segment: Segment) -> None:
        for number in segment.sequences:
            self.numbers.take(number)
        self.held += len(segment)
        self.lowest = min(self.lowest, *segment.sequences)
        self.highest = max(self.highest, *segment.sequences)


class Readings:
    def __init__(self, folder: DataFolder, chain: Chain, files: Sequence[FileRemains]) -> None:
        self.kept = self.refilled = self.unproven = self.lost = 0
        self._folder = folder
        self._chain = chain
        self._files = files
        self._devices = {device.id for device in folder.devices.ever()}
        self._tallies: dict[int, _Tally] = {}
        self._named: dict[tuple[bytes, str], _Tally] = {}
        self._journalled = 0
        self._entries: list[int] = []
        self._gather_boots()

    def save(self, sources: Sequence[Remains], labels: Labels) -> None:
        """The first two sources are the damaged file's."""
        for number, source in enumerate(sources):
            if sought := self._chain.sought("segment"):
                for kept in source.segments(sought):
                    self._count(number, self._as_it_was_sealed(kept, number))
        Addresses(self._folder.database).add(self._entries)
        self._chain.reserve_ids("segment", "segments")
        for number, source in enumerate(sources):
            for kept in source.segments(self._chain.sought("segment")):
                self._count(number, self._loosely(kept, number))
        self._chain.give_up("segment")
        self._folder.segments.compact()
        for tally in self._tallies.values():
            self._settle(tally)
        self._keep_gaps()
        # A sensor whose readings have all been removed is still known by its rollups.
        for (device, sample), *others in filter(None, labels.shapes.values()):
            if device in self._devices and not others:
                self._folder.segments.shape_id(device, shape_of(sample))

    def _count(self, source: int, readings: int) -> None:
        if source < OWN_SOURCES:
            self.kept += readings
        else:
            self.refilled += readings

    def _as_it_was_sealed(self, kept: KeptSegment, source: int) -> int:
        for form in kept.forms:
            row_id = form.salt and self._chain.id_for("segment", seal_digest(form))
            if row_id and form.salt and (parts := self._all_new(form)):
                segments, segment = (
                    self._folder.segments,
                    Segment.from_bytes(form.data, form.prefixes),
                )
                owner = segments.owner(parts[0][0].boot, parts[0][1].shape, form.stamp)
                _, digest = segments.sealer.file(owner, segment, form.data, (row_id, form.salt))
                if source >= OWN_SOURCES:  # a hub may have been told that it was gone
                    self._folder.audit.append("seal", f"segment {row_id}", digest)
                self._chain.keep("segment", row_id)
                self._entries += entries_of(row_id, segment.prefixes)
                if len(self._entries) > ENTRIES_AT_ONCE:
                    Addresses(self._folder.database).add(self._entries)
                    self._entries = []
                for tally, stored in parts:
                    self._add(tally, stored, stored.segment)
                    tally.last_sealed = max(tally.last_sealed, *stored.segment.sequences)
                return len(segment)
        return 0

    def _all_new(self, form: Sealed) -> list[tuple[_Tally, Stored]]:
        """Its part of each boot. Nothing if some boot has another row now, or has one of them."""
        parts = []
        for stored in _opened(form):
            tally = self._tally(form.device, stored)
            if tally is None or tally.boot.row != stored.boot or tally.known_in(stored.segment):
                return []
            parts.append((tally, stored))
        return parts

    def _loosely(self, kept: KeptSegment, source: int) -> int:
        """Readings that no seal vouches for go by their addresses, and are sealed anew."""
        is_own = source < OWN_SOURCES
        if any(form.salt and self._chain.is_settled(seal_digest(form)) for form in kept.forms):
            return 0
        if is_own and kept.id and self._chain.fate("segment", kept.id) == "expire":
            return 0
        for form in sorted(kept.forms, key=self._unlikeliness):
            tallied = [(self._tally(form.device, stored), stored) for stored in _opened(form)]
            if parts := [(tally, stored) for tally, stored in tallied if tally]:
                is_current = bool(source == 0 or (is_own and kept.id))
                count = sum(self._journal(*part, is_current) for part in parts)
                self.unproven += count if is_own and kept.id else 0
                return count
        return 0

    def _journal(self, tally: _Tally, stored: Stored, is_current: bool) -> int:
        segment = stored.segment.without(tally.known_in(stored.segment))
        if not len(segment) or not (is_current or _cannot_have_left(tally, segment)):
            return 0
        self._folder.segments.append_checked(tally.boot, stored.shape, stored.stamp, segment)
        self._add(tally, stored, segment)
        self._journalled += len(segment)
        if self._journalled > JOURNAL_READINGS:
            self._folder.segments.compact()
            self._journalled = 0
        return len(segment)

    def _unlikeliness(self, form: Sealed) -> tuple[bool, bool]:
        """Two boards' shapes may be alike, so an address does not tell whose a reading is."""
        label = form.stamp and parse_stamp(form.stamp).boot
        return (form.device, label) not in self._named, form.device not in self._devices

    def _add(self, tally: _Tally, stored: Stored, segment: Segment) -> None:
        tally.add(segment)
        if stored.stamp and max(segment.times) > (tally.boot.last_ms or 0):
            tally.boot.last_ms, tally.boot.clock = max(segment.times), stored.stamp.clock

    def _tally(self, device: bytes, stored: Stored) -> _Tally | None:
        """A stamp names its boot and its device, so either can be made again from it."""
        there, stamp = self._tallies.get(stored.boot), stored.stamp
        if stamp is None:
            return there if there and there.boot.device == device else None
        name, _, life = stamp.boot.partition("-")
        boot = Boot(stored.boot, device, bytes.fromhex(name), int(life or 1))
        if device not in self._devices:
            self._enrol(boot, stamp)
        if known := self._named.get((device, stamp.boot)):
            return known
        if there and not there.held:  # its row had a damaged name
            del self._named[there.boot.device, there.boot.label]
            there.boot.device, there.boot.id, there.boot.life = boot.device, boot.id, boot.life
            return self._track(there.boot, there.is_counted)
        boot.row = max(self._tallies) + 1 if there else boot.row
        return self._track(boot, False)

    def _enrol(self, boot: Boot, stamp: Stamp) -> None:
        is_file, now = boot.id.startswith(IMPORTED) or boot.device.startswith(COPIED), now_ms()
        facts = (stamp.place, stamp.pose, stamp.pose_frame, stamp.tags)
        revoked = None if self._folder.keys.has(f"device-{boot.device.hex()}") else now
        link = FILE_LINK if is_file else "unknown"
        enrol(self._folder, Device(boot.device, stamp.device, link, *facts, now, revoked))
        self._devices.add(boot.device)

    def _track(self, boot: Boot, is_counted: bool) -> _Tally:
        tally = self._tallies[boot.row] = self._named[boot.device, boot.label] = _Tally(
            boot, is_counted
        )
        return tally

    def _gather_boots(self) -> None:
        notes: dict[int, Columns] = {}
        for row in salvaged(self._files, "boot_notes"):
            notes.setdefault(row["boot"], row)
        for row in self._boot_rows():
            known = notes.get(row["row"], {}) | row
            boot = Boot(**{name: known[name] for name in BOOT_FIELDS if name in known})
            is_new = boot.row not in self._tallies and (boot.device, boot.label) not in self._named
            if is_new and boot.life > 0:
                self._track(boot, "next_seq" in row)

    def _boot_rows(self) -> Iterator[Columns]:
        yield from salvaged(self._files, "boots")
        yield from self._files[0].rows_twice("boots", "device", "id", "life")

    def _settle(self, tally: _Tally) -> None:
        """What is neither here, nor known to have been refused or removed, is a counted loss."""
        boot, boots = tally.boot, self._folder.boots
        if boot.device not in self._devices:
            return
        # Too high a number would have new readings taken for known ones.
        counted = boot.stored + boot.quarantined + boot.lost + boot.removed
        boot.next_seq = max(min(boot.next_seq, counted), tally.highest + 1)
        if not tally.is_counted and tally.held and self._chain.has_removed("segment"):
            boot.removed = tally.lowest
        absent = boot.next_seq - tally.held
        boot.quarantined = max(0, min(boot.quarantined, absent))
        boot.removed = max(0, min(boot.removed, absent - boot.quarantined))
        lost = absent - boot.quarantined - boot.removed
        self.lost += max(0, lost - max(0, boot.lost))
        boot.stored, boot.lost = tally.held, lost
        boots.begin(boot.device, boot.id, boot.life, boot.row)
        boots.save(boot)

    def _keep_gaps(self) -> None:
        database = self._folder.database
        room = dict(database.all("SELECT row, lost FROM boots"))
        for gap in salvaged(self._files, "gaps"):
            if 0 < gap["count"] <= room.get(gap["boot"], 0):
                room[gap["boot"]] -= gap["count"]
                database.run("INSERT OR IGNORE INTO gaps VALUES (?, ?, ?)", list(gap.values()))
        database.run("UPDATE boots SET rank = row WHERE rank IS NULL AND next_seq > 0")
        database.set("boots_ranked", database.one("SELECT max(rank) FROM boots") or 0)


def _opened(form: Sealed) -> list[Stored]:
    with suppress(*UNREADABLE):
        return opened(0, form.boot, form.sample, form.stamp or None, form.prefixes, form.data, None)
    return []


def _cannot_have_left(tally: _Tally, segment: Segment) -> bool:
    """An older copy must not bring back what was removed since. Only sealed readings are."""
    boot = tally.boot
    is_short = tally.held + len(segment) <= boot.stored + boot.lost
    return not boot.removed or (is_short and min(segment.sequences) > tally.last_sealed)
