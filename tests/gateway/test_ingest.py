import sqlite3
import struct
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grainwire.ingest import committer, verification
from grainwire.ingest.frames import ShapeReadings
from grainwire.ingest.reception import MAX_QUEUED_FRAMES
from grainwire.ingest.replay import replay
from grainwire.store.filter import Filter
from grainwire.store.sqlite import sealing
from grainwire.store.sqlite.devices import KEPT_A_DEVICE
from support import reference
from support.desk import BOOT, COUNTER, DEVICE, KEY, OFFSET, SYNC
from support.vectors import vectors

OTHER = b"otherdev"
OTHER_KEY = b"k" * 32


def whole(desk):
    return list(desk.folder.faults(lambda _: None)) == []


def bare(value, created_at=OFFSET + 1000):
    return reference.grain(reference.observation("n", "counter", value, created_at))


def test_the_golden_conversation(desk):
    golden = vectors("frames")
    for step in golden["exchange"]:
        desk.uptime = step["uptime"]
        desk.receive(bytes.fromhex(step["frame"]))
        desk.committer.commit()
        assert [ack.hex() for ack in desk.acks] == ([step["ack"]] if step["ack"] else []), step[
            "name"
        ]
        desk.acks.clear()
    stored = desk.stored()
    originals = [desk.folder.readings.grain(bytes.fromhex(g["derived_from"][0])) for g in stored]
    assert [grain.hex() for grain in originals] == golden["grains"]
    assert [g["created_at"] - OFFSET for g in stored] == [500, 750, 750, 1400, 1400]
    assert [g["context"]["gw:clock"] for g in stored] == ["reconstructed"] * 3 + ["synced"] * 2


def test_no_ack_before_a_durable_commit(desk):
    desk.count(0, 3, commit=False)
    assert desk.acks == []
    desk.committer.commit()
    assert desk.last_ack() == (False, 3)
    assert desk.folder.database.one("PRAGMA synchronous") == 2


def test_equal_readings_in_one_millisecond_are_two(desk):
    desk.send(0, [(COUNTER, 5, [7])] * 2)
    assert [grain["context"]["gw:seq"] for grain in desk.stored()] == ["0", "1"]


def test_repeats_and_overlaps_are_stored_once(desk):
    desk.count(0, 4, commit=False)
    desk.count(0, 4)
    desk.folder.segments.compact()
    desk.restart()
    desk.count(2, 7)
    desk.count(0, 2)
    assert desk.last_ack() == (False, 2)
    assert desk.values() == list(range(7)) and whole(desk)


def test_a_damaged_segment_holds_up_nothing_new(desk):
    desk.count(0, 3)
    desk.folder.database.run("UPDATE journal SET data = x'01ff'")
    desk.count(0, 5)
    assert desk.last_ack() == (False, 5) and desk.values(since_ms=OFFSET + 3) == [3, 4]


def test_a_run_that_comes_early_is_asked_for_again(desk):
    desk.count(3, 6, oldest=0)
    assert (desk.last_ack(), desk.values()) == ((True, 0), [])


def test_what_the_board_no_longer_holds_is_a_counted_gap(desk):
    desk.count(0, 2)
    desk.count(10, 12)
    desk.send(20, [])
    assert desk.folder.boots.gaps(DEVICE, 9) == [(BOOT.hex(), 12, 8), (BOOT.hex(), 2, 8)]
    assert desk.last_ack() == (False, 20) and whole(desk)


def test_a_duplicate_with_other_bytes_loses_neither(desk):
    desk.count(0, 5)
    again = [(COUNTER, 10 + n, [100 + n]) for n in range(3)]
    desk.send(0, again)
    assert desk.last_ack() == (False, 3)
    desk.send(0, again)
    desk.count(3, 5)  # the first life's, played again
    desk.send(3, [(COUNTER, 13, [103])])
    assert desk.values() == [0, 1, 2, 3, 4, 100, 101, 102, 103] and whole(desk)
    assert desk.stored()[-1]["context"]["gw:boot"] == BOOT.hex() + "-2"


def test_what_is_not_authentic_is_counted_and_not_acked(desk):
    run = reference.run(BOOT, 0, [(None, 1, [bare(1)])])
    good = desk.frame(run)
    for frame in (
        *(b"", b"noise" * 40, good[:-1], bytes(5000)),
        *(desk.frame(run, key=OTHER_KEY), desk.frame(run, device=OTHER)),
        *(desk.frame(run[:-1]), desk.frame(run, kind=9)),
    ):
        desk.receive(frame)
    assert desk.rejections() == {
        "not a frame": 1,
        "not a frame, or one of a newer version": 1,
        "oversized frame": 1,
        "wrong key": 2,
        "unknown or revoked device": 1,
        "malformed frame": 1,
        "frame of an unknown type": 1,
    }
    assert desk.acks == []
    desk.receive(good)
    desk.committer.commit()
    assert desk.values() == [1]


def test_invalid_grains_are_quarantined_acked_and_block_nothing(desk):
    invalid = vectors("invalid")
    for index, case in enumerate(invalid):
        desk.send(
            2 * index, [(None, index, [bytes.fromhex(case["hex"])]), (COUNTER, index, [index])]
        )
    assert desk.last_ack() == (False, 2 * len(invalid))
    assert desk.values() == list(range(len(invalid))) and whole(desk)
    found = [(held.code, held.grain.hex()) for held in desk.quarantined()]
    assert found == [(case["code"], case["hex"]) for case in invalid]


def test_a_bad_value_or_shape_is_quarantined_as_the_grain_that_was_meant(desk):
    decomposed = reference.definition("n", "counter", subject="cafe\u0301")
    values = ["e\u0301", b"\xff", "x" * 450]
    desk.send(0, [*((COUNTER, 1, [v]) for v in values), (decomposed, 2, [5]), (COUNTER, 3, [1, 2])])
    desk.send(5, [(COUNTER, 4, [6])])
    reasons = [held.reason for held in sorted(desk.quarantined(), key=lambda held: held.seq)]
    for reason, words in zip(reasons, ("NFC", "UTF-8", "too large", "NFC", "shape"), strict=True):
        assert words in reason
    meant = reference.observation("n", "counter", 5, OFFSET + 2, subject="cafe\u0301")
    assert reference.grain(meant) in [held.grain for held in desk.quarantined()]
    assert desk.values() == [6]


@given(
    st.lists(
        st.integers(-(2**63), 2**63)
        | st.text(max_size=420).map(str.encode)
        | st.binary(max_size=4),
        min_size=1,
        max_size=4,
    ),
    st.integers(0, 18),
)
def test_a_known_shape_gives_what_checking_each_grain_would(values, decimals):
    definition = verification.define(bytes([decimals]) + COUNTER[1:])
    places = list(range(len(values)))

    def outcomes(verdicts):
        found = {}
        for verdict in verdicts:
            if isinstance(verdict, verification.Refused):
                found[verdict.place] = verdict.error.code
            else:
                grains = verdict.shape.grains(verdict.created, verdict.columns)
                found.update(zip(verdict.places, grains, strict=True))
        return found

    entry, times = ShapeReadings(b"id", places, [values]), [OFFSET] * len(values)
    fast = verification.verify(entry, definition, times)
    assert outcomes(fast) == outcomes(
        verification.verify(entry, definition._replace(shape=None), times)
    )


def test_a_shape_that_the_board_has_lost_blocks_nothing(desk):
    run = desk.frame(reference.run(BOOT, 0, [(COUNTER, 1, [1])], SYNC))
    desk.receive(run)
    assert desk.acks[-1][60:-32] == reference.shape_id(COUNTER)
    desk.receive(desk.frame(reference.shape_id(COUNTER), kind=2))
    desk.receive(run)
    desk.count(1, 2)
    assert "lost" in desk.quarantined()[0].reason
    assert desk.values() == [1]


def test_the_quarantine_is_bounded_and_still_counts(desk):
    desk.enrol("other", OTHER)
    desk.send(0, [(None, 0, [b"theirs"])], device=OTHER)
    for first in range(0, 1500, 300):
        desk.send(first, [(None, 0, [b"x"])] * 300)
    assert len(desk.quarantined()) == KEPT_A_DEVICE + 1
    assert desk.folder.boots.totals()[DEVICE].quarantined == 1500


def test_replay_stores_what_has_become_valid(desk, monkeypatch):
    with monkeypatch.context() as older_gateway:
        older_gateway.setattr(verification, "_CLAIMS", {"object"})
        desk.send(0, [(None, 7, [bare(1)]), (None, 8, [b"never valid"])])
    assert replay(desk.folder) == (1, 1)
    assert replay(desk.folder) == (0, 1)
    (grain,) = desk.stored()
    assert (grain["created_at"], grain["context"]["gw:seq"]) == (OFFSET + 7, "0") and whole(desk)


def test_one_device_cannot_write_as_another(desk):
    desk.enrol("other", OTHER, OTHER_KEY)
    desk.count(0, 1, key=OTHER_KEY)
    desk.reception.receive(desk.frame(), desk.acks.append, OTHER)
    assert desk.rejections() == {"wrong key": 2, "frame of another device": 1}
    desk.count(0, 1, key=OTHER_KEY, device=OTHER)  # the same sensor name, and the same boot id
    desk.count(0, 2)
    assert (desk.values(device="other"), desk.values(device="boiler")) == ([0], [0, 1])


def test_a_rotated_key_counts_until_the_new_one_is_used(desk):
    new = desk.folder.devices.rotate(desk.folder.devices.named("boiler")).secret
    desk.count(0, 1)
    desk.count(1, 2, key=new)
    assert desk.acks[-1] == reference.ack(
        new, DEVICE, BOOT, desk.uptime, desk.acks[-1][27:44], BOOT, 2
    )
    desk.count(2, 3, key=KEY)
    assert desk.values() == [0, 1] and desk.rejections() == {"wrong key": 2}


def test_revoking_stops_even_what_is_queued(desk):
    desk.count(0, 1, commit=False)
    desk.folder.devices.revoke(desk.folder.devices.named("boiler"), OFFSET)
    desk.count(1, 2)
    assert (desk.values(), desk.acks) == ([], [])


def test_a_frame_played_again_changes_nothing(desk):
    first = desk.frame(reference.run(BOOT, 0, [(None, 1, [bare(1)])], SYNC), health=b"old")
    desk.receive(first)
    desk.count(1, 2, health=b"new")
    for restarts in (False, True):
        desk.uptime += 3_600_000
        if restarts:
            desk.restart()
        changes = desk.folder.database.one("SELECT total_changes()")
        desk.receive(first)
        desk.committer.commit()
        assert desk.folder.database.one("SELECT total_changes()") == changes
        desk.receive(desk.frame())
        assert desk.acks[-1][36:44] == SYNC[9:]  # the time that the board is given
        desk.committer.commit()


def test_a_flood_is_bounded_and_starves_nobody(desk):
    desk.enrol("other", OTHER)
    for first in range(0, 100_000, 500):
        desk.count(first, first + 500, oldest=0, commit=False)
    assert len(desk.reception._queues[DEVICE]) == MAX_QUEUED_FRAMES
    desk.count(0, 1, device=OTHER)
    assert desk.values(device="other") == [0]
    assert len(desk.values(device="boiler")) < 10_000


def test_a_locked_database_acks_nothing_and_says_why(desk):
    holder = sqlite3.connect(desk.folder.database.path, isolation_level=None)
    holder.execute("BEGIN IMMEDIATE")
    desk.count(0, 3)
    assert desk.acks == [] and "locked" in desk.committer.trouble
    holder.close()
    desk.committer.commit()
    assert (desk.last_ack(), desk.values(), desk.committer.trouble) == ((False, 3), [0, 1, 2], None)


@pytest.mark.parametrize(
    ("claimed", "time", "clock"),
    [
        (OFFSET + 900, OFFSET + 900, "synced"),
        (OFFSET - 86_400_000, OFFSET - 86_400_000, "estimated"),
        (7000, OFFSET + 1000, "estimated"),
        (OFFSET + 86_400_000, OFFSET + 1000, "estimated"),
    ],
)
def test_a_plain_devices_grain_is_stored_once_and_dated(desk, claimed, time, clock):
    desk.enrol("other", OTHER, link=None)
    for _ in range(2):
        desk.reception.receive_plain("other", bare(1, claimed))
        desk.reception.receive_plain("other", bare(1, claimed))
        desk.committer.commit()
        desk.folder.segments.compact()
    (grain,) = desk.stored()
    assert (grain["created_at"], grain["context"]["gw:clock"]) == (time, clock)
    assert desk.folder.readings.grain(sha256(bare(1, claimed)).digest()) == bare(1, claimed)


def test_bare_grains_are_only_for_plain_devices(desk):
    desk.enrol("other", OTHER, link=None)
    desk.reception.receive_plain("boiler", bare(1))
    desk.reception.receive_plain("other", bytes(100_000))
    assert desk.rejections() == {"bare grain from a device not enrolled as plain": 1}
    assert "100000 bytes" in desk.quarantined()[0].reason and whole(desk)


def test_many_sensors_with_a_backlog_are_sealed_in_longer_segments(desk, monkeypatch):
    monkeypatch.setattr(committer, "JOURNAL_READINGS", 40)
    monkeypatch.setattr(committer, "_MANY_PIECES", 4)
    monkeypatch.setattr(sealing, "ENTRIES_AT_ONCE", 50)
    sensors = [reference.definition(f"n{number}", "counter") for number in range(4)]
    held = []
    for first in range(0, 192, 32):
        desk.send(first, [(sensors[n % 4], n, [n]) for n in range(first, first + 32)])
        held.append(desk.folder.segments.journal_size())
    desk.count(192, 193)
    assert held == [32, 64, 96, 0, 32, 64] and desk.folder.segments.journal_size() == 0
    assert desk.values() == list(range(193))
    assert list(desk.folder.faults(lambda _count: None)) == []


def test_health_that_only_wavers_is_saved_once_a_minute(desk):
    def saved(first, heap, backlog, faults=0):
        """The board's own figure also counts the reading that it sends."""
        desk.count(first, first + 1, health=struct.pack(">III13x", heap, backlog + 1, faults))
        return struct.unpack_from(">III", desk.folder.boots.latest(DEVICE).health)

    assert saved(0, 900, 1) == saved(1, 800, 2) == (900, 1, 0)
    assert saved(2, 700, 500) == (700, 500, 0)
    assert saved(3, 600, 500, faults=1) == saved(4, 500, 500, faults=1) == (600, 500, 1)
    desk.uptime += 60_000
    assert saved(5, 400, 500, faults=1) == (400, 500, 1)
    assert desk.folder.boots.latest(DEVICE).uptime_ms == desk.uptime


def test_a_reading_is_found_by_the_start_of_either_address(desk):
    desk.count(0, 50)
    for _ in ("in the journal", "sealed"):
        for grain in list(desk.folder.readings.pairs(Filter()))[17]:
            digest = sha256(grain).digest()
            assert desk.folder.readings.starting_with(digest[:5]) == [grain]
            assert desk.folder.readings.grain(digest[:5]) is None
            assert desk.folder.readings.starting_with(digest[:4] + bytes([digest[4] ^ 1])) == []
        desk.folder.segments.compact()


def test_a_first_time_that_answered_a_delayed_frame_does_not_date_readings(desk):
    desk.uptime = 2235
    desk.receive(reference.frame(KEY, DEVICE, BOOT, 0, b"", latest=reference.NO_SYNC))
    desk.uptime = 2800
    late = reference.sync(0, OFFSET + 2235)
    desk.send(0, [(COUNTER, 100, [7])], own_sync=reference.NO_SYNC, latest=late)
    (grain,) = desk.stored()
    assert (grain["created_at"] - OFFSET, grain["context"]["gw:clock"]) == (100, "reconstructed")
