from binascii import unhexlify

from rig import ON_BOARD, Random, finish, raises

from grainlet._runtime import load, system, viper
from grainlet._sha256 import Hmac, choose, derive, digest, digesting, engine_name, use_engine

OWN_ENGINES = ["bytecode"] + (["viper"] if viper("_sha256_viper") else [])
ENGINES = OWN_ENGINES + (["hashlib"] if system.sha256 else [])


def check_published_vectors_on_every_engine():
    try:
        for name in ENGINES:
            use_engine(name)
            assert engine_name().startswith(name)
            assert digest(b"abc") == unhexlify(  # FIPS 180-4
                "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
            )
            assert derive(b"Jefe", b"what do ya want for nothing?") == unhexlify(  # RFC 4231
                "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
            )
    finally:
        use_engine("auto")


def check_engines_agree_at_every_padding():
    data = Random(2).bytes(200)
    engines = [choose(name)[1] for name in ENGINES]
    for length in (0, 1, 54, 55, 56, 57, 63, 64, 65, 119, 120, 128, 200):
        for head in (b"", data[:64]):
            for engine in engines:
                assert engine(head, memoryview(data)[:length]) == digest(head + data[:length])


def check_hashes_in_bytecode_can_be_taken_in_turns():
    first, second = b"\xff" * 150, Random(6).bytes(56)
    expected = (derive(b"key", first), digest(second))
    use_engine("bytecode")
    try:
        hmac = Hmac(b"key")
        for _ in range(2):  # the second starts from the states that the first has kept
            steps = 0
            for _ in hmac.tagging(first):
                steps += 1
                if steps % 20 == 0:
                    assert finish(digesting(second)) == expected[1]
            assert hmac.tag == expected[0] and steps >= 40
    finally:
        use_engine("auto")


def check_an_engine_that_is_missing_is_named():
    raises(ValueError, lambda: choose("md5"), "sha256 must be")
    if not ON_BOARD:
        raises(ValueError, lambda: choose("viper"), "no viper")


def check_the_rp2350_block_is_used_only_if_it_gives_the_known_answer():
    block = viper("_sha256_rp2350")
    if not block:
        assert choose()[0] != "rp2350"
        return
    block._registers = registers = bytearray(40)  # plain memory: a block that does nothing
    system.SHA256_BLOCK = True
    feed = block._feed
    try:
        assert choose()[0] != "rp2350"
        assert registers[:2] == b"\x11\x12"
        block._feed = _model_of_the_block(feed)
        name, engine = choose()
        assert name == "rp2350"
        data = Random(3).bytes(130)
        for length in (0, 55, 56, 64, 130):
            assert engine(data[:64], data[:length]) == digest(data[:64] + data[:length])
    finally:
        system.SHA256_BLOCK = False
        block._feed = feed


def _model_of_the_block(real_feed):
    """Does with the bytes fed what the datasheet says: whole blocks, and no padding of its own."""
    blocks = load("_sha256_blocks")
    compress = load("_sha256_bytecode").compress
    fed = bytearray()

    def feed(registers, data, length):
        if registers[0] & 1:
            registers[0] = 6
            fed[:] = b""
        real_feed(registers, data, length)
        assert not length or registers[4] == data[length - 1]
        fed.extend(data[:length])
        state = bytearray(blocks._INITIAL)
        for at in range(0, len(fed) - 63, 64):
            finish(compress(state, fed, at, blocks._ROUNDS))
        for index in range(32):
            registers[8 + (index ^ 3)] = state[index]

    return feed
