import hashlib
import json
import tracemalloc

import pytest

from grainwire import GrainwireError
from support.memories import denied
from support.workshop import plain


def files(folder):
    return sorted(path for path in (folder / "content").rglob("*") if path.is_file())


def seeing(reference, **more):
    fields = {"observer_id": "zed", "observer_type": "camera", "content_refs": [reference]}
    return plain("observation", **fields | more)


def test_content_is_streamed_both_ways(robot):
    whole = hashlib.sha256()

    def chunks():
        for number in range(24):
            whole.update(chunk := bytes([number]) * 2**20)
            yield chunk

    tracemalloc.start()
    reference = robot.content.put(chunks(), "point_cloud", point_count=9)
    with robot.content.open(reference) as file:
        assert file.read(2) == b"\0\0"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 2**20
    assert reference == {
        "uri": f"cas://sha256:{whole.hexdigest()}",
        "modality": "point_cloud",
        "mime_type": "application/octet-stream",
        "size_bytes": 24 * 2**20,
        "checksum": f"sha256:{whole.hexdigest()}",
        "metadata": {"point_count": 9},
    }


@pytest.mark.parametrize(
    ("name", "modality"), [("a.JPG", "image"), ("a.glb", "3d_mesh"), ("a.wav", "audio")]
)
def test_a_files_name_gives_its_modality(robot, tmp_path, name, modality):
    (tmp_path / name).write_bytes(b"")
    assert robot.content.put(tmp_path / name)["modality"] == modality


def test_a_write_that_fails_leaves_nothing(robot, site):
    def broken():
        yield b"half"
        raise OSError("the camera went away")

    with pytest.raises(OSError, match="went away"):
        robot.content.put(broken())
    assert files(site.data) == []


def test_every_read_is_checked_and_nothing_is_fetched(robot, site):
    reference = robot.content.put(b"a mesh")
    assert robot.content.read(reference["uri"]) == b"a mesh"
    with denied("ERR_INTEGRITY"):
        robot.content.open(reference | {"checksum": "sha256:" + "0" * 64})
    files(site.data)[0].write_bytes(b"a mess")
    with denied("ERR_INTEGRITY"):
        robot.content.open(reference)
    assert "is damaged" in site.run("verify").stdout
    assert robot.content.read(robot.content.put(b"a mesh")) == b"a mesh"
    for uri in ("https://robot.example/a.jpg", "file:///a.jpg", "cas://sha256:../keys"):
        with pytest.raises(GrainwireError, match="nothing else is fetched"):
            robot.content.open({"uri": uri})


def test_content_goes_when_nothing_refers_to_it(robot, store, site):
    kept, shared, personal, loose = (robot.content.put(bytes([n]) * n) for n in range(1, 5))
    store.put(seeing({"uri": kept["uri"], "modality": "image"}))
    first = store.put(seeing(shared))
    store.put_batch([seeing(shared, user_id="ann"), seeing(personal, user_id="ann")])
    assert robot.content.collect() == 0
    assert robot.content.collect(grace=0) == loose["size_bytes"]
    store.erase("ann")
    assert sorted(path.stat().st_size for path in files(site.data)) == [1, 2]
    store.delete(first)
    assert [path.read_bytes() for path in files(site.data)] == [b"\1"]


def test_a_backup_holds_content_and_an_erasure_reaches_it(robots, store, site):
    robot = robots()
    for user in (None, "ann", "bob"):
        store.put(seeing(robot.content.put(f"the face of {user}".encode()), user_id=user))
    store.put(seeing(robot.content.put(b"")))
    site.cli("backup", "all.db")
    assert b"the face of ann" not in (site.path / "all.db").read_bytes()
    store.erase("ann")
    robot.close()
    store.close()
    for path in files(site.data):
        path.unlink()
    site.cli("restore", "all.db", "--overwrite")
    held = sorted(path.read_bytes() for path in files(site.data))
    assert held == [b"", b"the face of None", b"the face of bob"]


def test_content_travels_with_an_export_when_asked(site):
    (site.path / "a.pcd").write_bytes(b"points")
    reference = json.loads(site.cli("content", "put", "a.pcd", "--sensor", "lidar"))
    site.cli("export", "all.mg", "--content")
    (carried,) = (site.path / "all.mg.content").iterdir()
    site.data = site.path / "other"
    carried.write_bytes(b"prints")
    assert "damaged" in site.refusal("verify", "all.mg")
    assert "damaged" in site.refusal("import", "all.mg")
    carried.write_bytes(b"points")
    site.cli("import", "all.mg")
    assert site.cli("content", "get", reference["uri"]) == "points"
