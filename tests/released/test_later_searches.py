"""What the release wrote is searched in any script, and it reads the exports of today."""

import subprocess
import sys

from grainwire import SpatioTemporalMemory, Store
from support.commands import succeed

_RELEASED = """
import sys
from grainwire import SpatioTemporalMemory
with SpatioTemporalMemory(sys.argv[1]) as memory:
    memory.add("灭火器在门旁边", 3, 4)
    memory.add("온도가 θερμοκρασία ポンプ Straße", 30, 40)
"""


def test_its_words_are_found_and_it_imports_a_file_with_vectors(older, site):
    def released(*arguments):
        subprocess.run([sys.executable, *arguments], env=older, check=True)

    with SpatioTemporalMemory(site.path / "new") as memory:
        address = memory.add("a cup", 0, 0, embedding=[1, 0])
    succeed(site.path / "new", "export", site.path / "new.mg")
    released("-m", "grainwire", "import", site.path / "new.mg", "--data", site.data)
    released("-c", _RELEASED, site.data)
    with Store(site.data) as store:
        assert store.exists(address)
        for word in ("灭火器", "온도", "θερμοκρασία", "ポンプ", "strasse"):
            assert store.search(word)["total"] == 1, word
    with SpatioTemporalMemory(site.data) as memory:
        assert "Location: (3.0, 4.0" in memory.locate("灭火器在哪里")
    assert "is whole" in succeed(site.data, "verify")
