from binascii import unhexlify

from rig import Board, advance, vectors, without_heap


class Greenhouse(Board):
    """The board that `orders.json` describes."""

    def __init__(self, folder=None):
        super().__init__(folder)
        self.pumped = []
        self.interval = self.node.setting("interval_s", 60, low=1, high=3600)

        @self.node.command("pump", seconds=(1, 600))
        def pump(seconds):
            self.pumped.append(seconds)
            return 2 * seconds

        @self.node.command("echo", text=str)
        def echo(text):
            return text

        @self.node.command("jam")
        def jam():
            raise RuntimeError("the valve is stuck")

        self.drain()

    def reply_to(self, order):
        self.wire.acks.append(order)
        for _ in range(60):
            advance(5)
            self.node.poll()
            for frame in self.wire.sent:
                if frame[1] == 3:
                    self.wire.sent.remove(frame)
                    return frame[74:-32]
            self.answer()
        return None


def _golden():
    golden = vectors("orders")
    board = Greenhouse()
    board.node._obeying()._turn = unhexlify(golden["turn"])
    return board, golden["exchange"]


def check_the_golden_orders():
    board, exchange = _golden()
    for step in exchange:
        reply = board.reply_to(unhexlify(step["order"]["hex"]))
        assert reply == unhexlify(step["reply"]["hex"]), step["name"]
    assert board.pumped == [10] and board.interval.value == 300

    board.node.close()
    restarted = Greenhouse(board.folder)
    assert restarted.interval.value == 300
    for step in exchange:
        assert restarted.reply_to(unhexlify(step["order"]["hex"]))[20] == 4, step["name"]
    assert restarted.pumped == []


def check_a_forged_or_cut_order_gets_no_reply():
    board, exchange = _golden()
    order = unhexlify(exchange[1]["order"]["hex"])
    forged = [order[:-1], order + bytes(200)]
    for at in (0, 2, 10, 21, 22, 23, 30, len(order) - 1):
        forged.append(order[:at] + bytes((order[at] ^ 1,)) + order[at + 1 :])
    for message in forged:
        assert board.reply_to(message) is None
    assert board.pumped == []
    assert board.reply_to(order) and board.pumped == [10]


def check_a_reply_that_waits_does_not_outlive_its_key():
    board, exchange = _golden()
    session = board.node._session
    session.order = unhexlify(exchange[1]["order"]["hex"])
    while not session.reply:
        board.node._obeying().step()
    board.node._obeying().use_key(bytes(32))
    assert board.reply_to(b"nothing") is None and board.pumped == [10]


def check_recording_allocates_nothing_beside_declarations():
    board = Greenhouse()

    def record():
        taken = 0
        for _ in range(500):
            taken += board.sensor.record_scaled(board.interval.value)
        return taken

    assert without_heap(record) == 500
