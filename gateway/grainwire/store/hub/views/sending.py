"""Sending a gateway's vectors. They are made after their grains, so they have a step of their own.

The hub's entries that lack one are the cursor, so a cut loses nothing.
"""

from ...folder import DataFolder
from ...memory.index import Model
from ...memory.rows import PARTS
from ...memory.vectors import Vector, Vectors
from ..migration import HUB
from ..share import Share
from .vectors import drop_vectors, lacking, put_vectors, save_model, tag_of

_A_COMMIT = 500


class VectorSending:
    def __init__(self, folder: DataFolder, share: Share) -> None:
        self._local = folder.database
        self._vectors = Vectors(folder.database)
        self._share = share
        self._database = share.database
        self._vectors_then: object = None
        self._changes_then = 0
        self._after = 0  # the last of the hub's entries that was tried with those vectors

    def send(self) -> None:
        """Nothing, while the hub's owner embeds with another model."""
        share, model = self._share, self._vectors.model()
        sql = "SELECT gateway, model, generation FROM models WHERE gateway IN ($1, $2)"
        known = {row[0]: row[1:] for row in self._database.all(sql, (HUB, share.id))}
        vectors_now = (model, self._vectors.revision(), known.get(HUB))
        if vectors_now != self._vectors_then:
            self._after = 0
        elif share.progress.changes == self._changes_then:
            return
        if model is None:
            return
        tag, own = tag_of(model), known.get(share.id)
        if known.get(HUB, (tag,))[0] == tag:
            if own != (tag, model.generation):
                if own and own[0] == tag:  # another model has taken the same name
                    drop_vectors(self._database, f"{share.schema}.memories", model)
                save_model(self._database, share.id, model, 0)
            self._send_lacking(model)
        self._vectors_then, self._changes_then = vectors_now, share.progress.changes

    def _send_lacking(self, model: Model) -> None:
        database, share = self._database, self._share
        sql = f"SELECT id, address FROM {share.schema}.memories WHERE {lacking('$1')} AND id > $2"
        while rows := database.all(
            f"{sql} ORDER BY id LIMIT {_A_COMMIT}", (tag_of(model), self._after)
        ):
            self._after = rows[-1][0]
            with self._local.snapshot():
                if self._vectors.model() != model:
                    return
                found, supplied = self._own(dict(rows))
            if found:
                with database.transaction():
                    database.lock(share.id)
                    put_vectors(database, share.id, model, found, supplied)
                    save_model(database, share.id, model, len(found))

    def _own(self, addresses: dict[int, bytes]) -> tuple[dict[int, Vector], set[int]]:
        """By the hub's ids: the vectors that this gateway has, and which of them were supplied."""
        sql = (
            "SELECT v.id, supplied FROM grains g CROSS JOIN memory_vectors v"
            f" ON v.id = g.id * {PARTS} + ? WHERE address = ?"
        )
        here = {
            row_id: row
            for row_id, address in addresses.items()
            for row in self._local.all(sql, (row_id % PARTS, address))
        }
        exact = self._vectors.exact([own for own, _ in here.values()])
        found = {row_id: exact[own] for row_id, (own, _) in here.items()}
        return found, {row_id for row_id, (_, supplied) in here.items() if supplied}
