import io
from binascii import unhexlify

from rig import raises, vectors, without_heap

import grainlet
from grainlet._wide import put_ratio

DID = "did:key:z6MkhaXgBZDvotDkL5257faiztiGiC2QtKLGpbnnEGta2doK"
SECONDS = 190634400


def write_protected_fact(writer):
    writer.begin(1, 9, SECONDS)
    writer.key(b"c")
    writer.real(1)
    writer.key(b"ca")
    writer.created_at()
    writer.key(b"ip")
    writer.map(2)
    writer.key(b"authorized")
    writer.array(1)
    writer.text(DID)
    writer.key(b"mode")
    writer.text(b"locked")
    writer.key(b"ns")
    writer.text("safety")
    writer.key(b"o")
    writer.text("never delete user files without confirmation")
    writer.key(b"r")
    writer.text("constraint")
    writer.key(b"s")
    writer.text("agent-007")
    writer.key(b"st")
    writer.text("user_explicit")
    writer.key(b"t")
    writer.text("fact")
    return writer.end()


def check_the_published_minimal_fact():
    buffer = bytearray(512)
    writer = grainlet.Writer(buffer)
    writer.begin(1, 9, SECONDS)
    writer.key(b"adid")
    writer.text(DID)
    writer.key(b"c")
    writer.real(9, 1)
    writer.key(b"ca")
    writer.created_at()
    texts = ("shared", "dark mode", "prefers", "user", "user_explicit", "fact")
    for key, text in zip((b"ns", b"o", b"r", b"s", b"st", b"t"), texts):
        writer.key(key)
        writer.text(text)
    assert grainlet.address(buffer, writer.end()) == vectors("grains")["published"][0]["address"]


def check_the_published_protected_fact_with_no_allocation():
    golden = unhexlify(vectors("grains")["published"][1]["hex"])
    buffer = bytearray(512)
    writer = grainlet.Writer(buffer, "safety")
    assert buffer[: without_heap(lambda: write_protected_fact(writer))] == golden
    stream = io.BytesIO()
    stream.write(bytes(512))  # so that the stream itself need not grow
    stream.seek(0)
    writer = grainlet.Writer(stream, "safety")
    assert without_heap(lambda: write_protected_fact(writer)) == len(golden)
    assert stream.getvalue()[: len(golden)] == golden


def check_values_come_back():
    numbers = [0, 127, 128, 255, 256, 65535, 65536, 2**32 - 1, 2**32, 2**64 - 1]
    numbers += [-1, -32, -33, -128, -129, -32768, -32769, -(2**31), -(2**31) - 1, -(2**63)]
    buffer = bytearray(512)
    writer = grainlet.Writer(buffer)
    writer.begin(2, 3, 0)
    writer.key(b"a")
    writer.array(len(numbers))
    for number in numbers:
        writer.integer(number)
    writer.key(b"b")
    writer.boolean(True)
    writer.key(b"c")
    without_heap(lambda: writer.text("°C € 𝄞"))
    fields = dict(grainlet.Reader(buffer[: writer.end()]))
    assert fields == {"a": numbers, "b": True, "c": "°C € 𝄞"}


def check_floats_are_exact_whatever_the_board_has():
    item = bytearray(9)
    for top, bottom, bits in (
        (9, 10, "3feccccccccccccd"),
        (-2153, 100, "c03587ae147ae148"),
        (1, 1000000, "3eb0c6f7a0b5ed8d"),
        (0, 1, "0000000000000000"),
        (2**54 - 1, 1, "4350000000000000"),
    ):
        put_ratio(item, top, bottom)
        assert item[1:] == unhexlify(bits), bits


def check_the_writer_refuses_what_is_not_canonical():
    writer = grainlet.Writer(bytearray(600))
    writer.begin(1, 2, 0)
    raises(ValueError, lambda: writer.integer(1), "a key is due")
    writer.key(b"b")
    raises(ValueError, lambda: writer.key(b"c"), "a value is due")
    writer.integer(1)
    raises(ValueError, lambda: writer.key(b"a"), "sorted")
    raises(ValueError, lambda: writer.key(b"b"), "sorted")
    raises(ValueError, writer.end, "fewer")
    writer.key(b"c")
    raises(ValueError, lambda: writer.text("é" * 300), "512")
    writer.begin(1, 1, 0)
    writer.key(b"a")
    for _ in range(7):
        writer.array(1)
    raises(ValueError, lambda: writer.array(1), "8 levels")
    writer.begin(1, 0, 0)
    raises(ValueError, lambda: writer.integer(1), "more items")


def check_the_reader_takes_one_grain_at_a_time_from_a_stream():
    golden = vectors("grains")
    grains = [unhexlify(case["hex"]) for case in golden["published"] + golden["observations"]]
    stream = io.BytesIO(b"".join(grains))
    for grain in grains:
        reader = grainlet.Reader(stream)
        fields = dict(reader)
        assert reader.length == len(grain)
        assert (reader.type_byte, reader.seconds) == (grain[2], fields["ca"] // 1000)


def check_the_reader_refuses_invalid_grains():
    for case in vectors("invalid"):
        if case["reader"]:
            grain = unhexlify(case["hex"])
            raises(ValueError, lambda g=grain: dict(grainlet.Reader(g)), case["code"])
