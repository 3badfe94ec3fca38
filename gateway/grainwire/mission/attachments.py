"""`robot.content`: images, point clouds, meshes and audio, which grains only refer to."""

import mimetypes
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from ..oms.errors import GrainError, GrainwireError, brief
from ..store.content import GRACE_S, SCHEME, chunks, digest_of
from ..store.plain import plain
from .logbook import Logbook

Source = bytes | str | os.PathLike[str] | IO[bytes] | Iterable[bytes]

MODALITIES = (
    "image",
    "audio",
    "video",
    "point_cloud",
    "3d_mesh",
    "document",
    "binary",
    "embedding",
)
_BY_TYPE = {"image": "image", "audio": "audio", "video": "video", "model": "3d_mesh"}
_ROBOTS_OWN = {
    **dict.fromkeys((".pcd", ".las", ".laz", ".ply"), ("point_cloud", "application/octet-stream")),
    **{f".{name}": ("3d_mesh", f"model/{name}") for name in ("stl", "obj")},
    ".glb": ("3d_mesh", "model/gltf-binary"),
    ".gltf": ("3d_mesh", "model/gltf+json"),
    ".wav": ("audio", "audio/wav"),
}


class Attachments:
    """`robot.content`, which keeps large files such as images.

    They lie in the data folder's content/, unencrypted, and a grain holds only a reference. A
    running gateway removes what no grain refers to once it is an hour old. Deleting or erasing the
    last grain that refers to a file removes it at once.
    """

    def __init__(self, log: Logbook) -> None:
        self._log = log

    def put(
        self,
        source: Source,
        modality: str | None = None,
        mime_type: str | None = None,
        **metadata: Any,
    ) -> dict[str, Any]:
        """Store a file, and return a reference.

        `source` is bytes, a path, an open file or an iterable of chunks. A file's name gives the
        defaults of `modality` and `mime_type`. It appears whole or not at all.
        """
        if modality not in (None, *MODALITIES):
            raise GrainwireError(f"a modality is {', '.join(MODALITIES)}; not {brief(modality)}")
        name = ""
        with ExitStack() as stack:
            if isinstance(source, str | os.PathLike):
                name = Path(source).name
                source = stack.enter_context(Path(source).expanduser().open("rb"))
            digest, size = self._log.storage.content.put(_parts(source), turn=self._log.writing)
        usual = _ROBOTS_OWN.get(Path(name).suffix.lower(), (None, mimetypes.guess_type(name)[0]))
        mime_type = mime_type or usual[1] or "application/octet-stream"
        return {
            "uri": SCHEME + digest,
            "modality": modality or usual[0] or _BY_TYPE.get(mime_type.partition("/")[0], "binary"),
            "mime_type": mime_type,
            "size_bytes": size,
            "checksum": f"sha256:{digest}",
        } | ({"metadata": plain(metadata)} if metadata else {})

    def open(self, reference: Mapping[str, Any] | str) -> IO[bytes]:
        """Open a file for reading.

        It takes a reference or its URI, and fetches nothing. The whole file is hashed first. Damage
        raises ERR_INTEGRITY, and storing the same content again mends it.
        """
        fields = reference if isinstance(reference, Mapping) else {"uri": reference}
        digest = digest_of(str(fields.get("uri")))
        if str(fields.get("checksum", digest)).lower().removeprefix("sha256:") != digest:
            raise GrainError("ERR_INTEGRITY", "this reference's checksum is not that of its URI")
        return self._log.storage.content.open(digest)

    def read(self, reference: Mapping[str, Any] | str) -> bytes:
        """Return a file's bytes."""
        with self.open(reference) as file:
            return file.read()

    def collect(self, grace: float = GRACE_S) -> int:
        """Remove files that no grain refers to.

        It spares those under `grace` seconds old. Returns the bytes freed.
        """
        with self._log.alone() as storage:
            return sum(storage.content.collect(grace))


def _parts(source: Any) -> Iterable[bytes]:
    if hasattr(source, "read"):
        return chunks(source)
    if hasattr(source, "tobytes"):
        return [source.tobytes()]
    return [bytes(source)] if isinstance(source, bytes | bytearray) else source
