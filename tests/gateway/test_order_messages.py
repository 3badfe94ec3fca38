import pytest

from grainwire.downlink.messages import Envelope, Kind, open_reply, seal
from grainwire.ingest.frames import FrameError
from grainwire.store.keys import DeviceKey
from support import reference
from support.vectors import by_name, vectors

GOLDEN = vectors("orders")
SECRET, TURN = bytes.fromhex(GOLDEN["key"]), bytes.fromhex(GOLDEN["turn"])
KEY = DeviceKey(1, SECRET)


@pytest.mark.parametrize("step", GOLDEN["exchange"], ids=by_name)
def test_the_golden_orders(step):
    order, reply = step["order"], step["reply"]
    ticket, turn = bytes.fromhex(order["ticket"]), bytes.fromhex(order["turn"])
    fields = (ticket, turn, order["number"], Kind(order["kind"]), order["part"])
    fields += (order["content"].encode(),)
    assert seal(Envelope(*fields), KEY) == reference.order(SECRET, *fields)
    assert seal(Envelope(*fields), KEY).hex() == order["hex"]

    fields, answer = (ticket, TURN, reply["number"], reply["status"]), reply["answer"].encode()
    assert reference.reply(SECRET, *fields, answer).hex() == reply["hex"]
    assert open_reply(bytes.fromhex(reply["hex"]), KEY) == (*fields, False, answer)


@pytest.mark.parametrize("body", [bytes(20), bytes(20) + b"\x05", bytes(21 + 897)])
def test_a_malformed_reply_is_refused(body):
    with pytest.raises(FrameError, match="malformed reply"):
        open_reply(body, KEY)
