"""What live readers are sent, against what the commit then stores."""

import msgpack
import pytest

from grainwire.ingest.foreign.messages import Message
from grainwire.ingest.foreign.source import TOPIC, Source
from grainwire.ingest.preview import Preview
from grainwire.oms.shape import shape_of
from grainwire.oms.upgrade import parse_stamp
from grainwire.store.filter import Filter
from grainwire.store.readings.segment import Segment
from support import reference
from support.desk import OFFSET

LIVE = 16


@pytest.fixture
def sent(desk):
    """The grains, in the order in which they are sent."""
    grains = []

    def reader(message):
        for sample, stamp, *rest in msgpack.unpackb(message)[2]:
            grains.extend(Segment(*rest).upgraded(shape_of(sample), parse_stamp(stamp)))

    desk.reception.preview = Preview(desk.folder.keys.gateway_did)
    desk.count(0, 1)
    with desk.reception.previewing(reader):
        yield grains


def stored(desk, device):
    return list(desk.folder.readings.query(Filter(device=device)))


def test_live_frames_do_not_hasten_the_commit(desk, sent):
    for number in range(1, 1001):
        desk.count(number, number + 1, commit=False, urgent=LIVE)
    assert len(sent) == 1000 and not desk.reception.urgent
    desk.committer.commit()
    assert sent == stored(desk, "boiler")[1:]


def test_a_lost_frame_is_asked_for_at_once_and_nothing_overtakes_it(desk, sent):
    desk.count(1, 2, commit=False, urgent=LIVE)
    desk.count(3, 4, oldest=1, commit=False, urgent=LIVE)
    assert len(sent) == 1 and desk.last_ack() == (True, 0)
    desk.count(1, 4, urgent=LIVE)
    assert sent == stored(desk, "boiler")[1:] and len(sent) == 3


def test_devices_with_no_frames_are_rehearsed_without_a_write(desk, sent):
    desk.enrol("bare", b"bare1234", link=None)
    desk.enrol("plug", b"plug1234", link=Source(TOPIC, ("plug/#",)).link)
    grain = reference.grain(reference.observation("n", "counter", "7", OFFSET + 1000))
    for _ in range(2):
        desk.reception.receive_plain("bare", grain)
    desk.reception.receive_foreign(b"plug1234", Message(b'{"power": 5}', "plug/state"))
    desk.reception.preview.rehearse(desk.folder, desk.reception, b"hostboot")
    assert len(sent) == 2 and not stored(desk, "bare")
    desk.uptime += 500
    desk.committer.commit()
    assert sent == stored(desk, "bare") + stored(desk, "plug")
