from binascii import unhexlify

from rig import ON_BOARD, Random, raises, vectors, without_heap

import grainlet
from grainlet._pack import decimal_text
from grainlet._runtime import load, viper


def each_encoder(*names, **keywords):
    """The same shape on the bytecode path and, where it runs, the viper one."""
    for encoder in (load("_encode"), viper("_encode_viper")):
        if encoder:
            shape = grainlet.Observation(*names, **keywords)
            shape._use(encoder)
            yield shape


def encoded(shape, value, seconds=1000, millis=0):
    buffer = bytearray(b"\xee" * 512)
    length = shape.encode_into(buffer, value, seconds, millis)
    assert buffer[length:] == b"\xee" * (512 - length)
    return bytes(buffer[:length])


def check_golden_observations():
    for case in vectors("grains")["observations"]:
        for shape in each_encoder(case["observer_id"], case["observer_type"], **case["keywords"]):
            grain = encoded(shape, case["value"], case["seconds"], case["millis"])
            assert grain == unhexlify(case["hex"]), case["name"]
            assert grainlet.address(grain) == case["address"]


def check_viper_is_chosen_where_it_runs():
    chosen = grainlet.Observation("a", "b")._encoder
    assert chosen is (viper("_encode_viper") or load("_encode"))


def check_every_length_of_number():
    random = Random(1)
    for decimals in (0, 1, 2, 5, 9, 10, 18):
        for shape in each_encoder("a", "b", decimals=decimals):
            for digits in range(11):
                for value in (10**digits, 10**digits - 1, random.below(10**digits) + 1):
                    for signed in (value, -value):
                        fields = dict(grainlet.Reader(encoded(shape, signed)))
                        assert fields["o"].encode() == decimal_text(signed, decimals)


def check_encoding_allocates_nothing():
    buffer = bytearray(512)
    group = grainlet.SyncGroup("capture")
    axes = [1, -0x3FFFFFFF, 0x3FFFFFFF]
    for single in each_encoder("a", "b", decimals=2, unit="°C"):
        for imu in each_encoder("a", "imu", channels=("x", "y", "z"), sync_group=group):

            def encode(single=single, imu=imu):
                for step in range(200):
                    single.encode_into(buffer, step * 5368709 - 7, 0x3FFFFFFF - step, step)
                    group.next()
                    imu.encode_into(buffer, axes, 220000000 + step, 999)
                return single.encode_into(buffer, -0x3FFFFFFF, 0, 0)

            assert dict(grainlet.Reader(buffer[: without_heap(encode)]))["o"] == "-10737418.23"


def check_the_heap_lock_is_real():
    if ON_BOARD:
        raises(MemoryError, lambda: without_heap(lambda: bytearray(9)))


def check_sensors_share_a_sync_group():
    group = grainlet.SyncGroup("grasp")
    shapes = [grainlet.Observation(name, "t", sync_group=group) for name in "ab"]
    for _ in range(9):
        group.next()
    assert [dict(grainlet.Reader(encoded(shape, 1)))["sg"] for shape in shapes] == ["grasp-10"] * 2
    group.set("x" * 37)
    assert dict(grainlet.Reader(encoded(shapes[0], 1)))["sg"] == "x" * 37


def check_a_short_buffer_is_refused_not_overrun():
    for shape in each_encoder("a", "b", decimals=2):
        length = len(encoded(shape, -2153))
        for size in range(length):
            backing = bytearray(length)
            view = memoryview(backing)[:size]
            raises(ValueError, lambda s=shape, v=view: s.encode_into(v, -2153, 0, 0), "too small")
            assert not any(backing[size:])
        assert shape.encode_into(bytearray(length), -2153, 0, 0) == length


def check_bad_arguments():
    make = grainlet.Observation
    raises(ValueError, lambda: make("a" * 300, "b"), "512")
    raises(ValueError, lambda: make("a", "b", channels=["c%d" % i for i in range(40)]), "512")
    raises(ValueError, lambda: make("", "b"), "observer_id")
    raises(ValueError, lambda: make("a", "b", confidence=1.5), "confidence")
    raises(ValueError, lambda: make("a", "b", decimals=-1), "decimals")
    raises(ValueError, lambda: make("a", "b", channels="xyz"), "channels")
    raises(ValueError, lambda: make("a", "b", channels=("unit",), unit="m"), "distinct")
    raises(ValueError, lambda: make("a", "b", context={"gw:device": "x"}), "gw:")
    for shape in each_encoder("a", "b"):
        raises(TypeError, lambda s=shape: encoded(s, 1.5), "scaled integer")
        raises(ValueError, lambda s=shape: encoded(s, 1, 0, 1000), "millis")
        raises(ValueError, lambda s=shape: encoded(s, 1, 2717130496), "2106")
        raises(ValueError, lambda s=shape: encoded(s, 1, 2**32 + 5), "2106")
        raises(ValueError, lambda s=shape: s.encode_into(bytearray(999), "x" * 450, 0, 0), "512")
