"""The entries' vectors on the hub. Each is marked with its model, and only one model's are used.

That is the one with which the hub's owner has embedded, or else the one that most vectors are from.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ...memory.entries import PARTS
from ...memory.index import Model, Supplied, Vectors
from ...memory.scoring import Vector, unit
from ..connection import HUB, HubDatabase
from ..share import Share
from .filing import gateway_of, unpacked
from .shortlist import Indexing

_A_COMMIT = 500


def tag_of(model: Model) -> str:
    return json.dumps([model.name, model.dim])


def array_text(vector: Vector) -> str:
    """PostgreSQL refuses a number that is too small for a real."""
    numbers = np.where(np.abs(vector) < 1e-20, 0, vector).tolist()
    return "{" + ("%.7g," * len(numbers) % tuple(numbers))[:-1] + "}"


class HubVectors(Vectors):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database
        self._indexing = Indexing(database)

    def model(self) -> Model | None:
        """None without pgvector too."""
        rows = self._database.all(
            "SELECT model, max(generation) FROM models WHERE to_regtype('vector') IS NOT NULL"
            " GROUP BY model ORDER BY bool_or(gateway = $1) DESC, sum(vectors) DESC, model LIMIT 1",
            (HUB,),
        )
        return Model._make([*json.loads(rows[0][0]), rows[0][1]]) if rows else None

    def sample(self) -> tuple[str, Vector] | None:
        if (model := self.model()) is None:
            return None
        sql = "SELECT entry, embedding FROM memories WHERE model = $1 AND NOT supplied LIMIT 8"
        for entry, embedding in self._database.all(sql, (tag_of(model),)):
            if any(embedding):
                return unpacked(entry).text, np.array(embedding, np.float32)
        return None

    def adopt(self, name: str | None, dim: int, *, afresh: bool) -> Model:
        """Make this the fleet's model. With `afresh`, vectors under its name are thrown away."""
        database, old = self._database, self.model()
        model = Model(name, dim, old.generation + afresh if old else 0)
        with database.transaction():
            if afresh:
                drop_vectors(database, "memories", model)
            elif old:
                sql = "UPDATE memories SET model = $1 WHERE model = $2"
                database.run(sql, (tag_of(model), tag_of(old)))
            save_model(database, HUB, model, 0)
        return self.model() or model

    def unembedded(self, after: int, count: int) -> list[tuple[int, str]]:
        """Those with no vector of the fleet's model."""
        if (model := self.model()) is None:
            return []
        sql = (
            f"SELECT id, entry FROM memories WHERE {lacking('$1')} AND id > $2 ORDER BY id LIMIT $3"
        )
        rows = self._database.all(sql, (tag_of(model), after, count))
        return [(row_id, unpacked(entry).text) for row_id, entry in rows]

    def keep(self, model: Model, ids: Sequence[int], vectors: Vector) -> None:
        """Unless the fleet's model has changed while they were being made."""
        for gateway in sorted({gateway_of(row_id) for row_id in ids}):
            with self._database.transaction():
                self._database.lock(gateway)
                if self.model() == model:
                    pairs = zip(ids, vectors, strict=True)
                    own = {i: (v, False) for i, v in pairs if gateway_of(i) == gateway}
                    put_vectors(self._database, gateway, model, own)
            self._indexing.consider(gateway, tag_of(model), model.dim)

    def supplied(self, address: str) -> list[Supplied]:
        rows = self._database.all(
            f"SELECT DISTINCT ON (1) id % {PARTS}, model, embedding FROM memories"
            " WHERE address = $1 AND supplied AND embedding IS NOT NULL ORDER BY 1, id",
            (bytes.fromhex(address),),
        )
        return [Supplied(part, json.loads(tag)[0], vector) for part, tag, vector in rows]

    def supply(self, model: Model, address: str, supplied: Supplied) -> None:
        sql = f"SELECT id FROM memories WHERE address = $1 AND id % {PARTS} = $2 AND length >= 0"
        vector = unit(np.array(supplied.vector, np.float32))
        for (row_id,) in self._database.all(sql, (bytes.fromhex(address), supplied.part)):
            self._database.lock(gateway := gateway_of(row_id))
            put_vectors(self._database, gateway, model, {row_id: (vector, True)})


def lacking(mark: str) -> str:
    """Unlike <>, it can use the index."""
    return f"(model < {mark} OR model > {mark})"


def save_model(database: HubDatabase, gateway: int, model: Model, more: int) -> None:
    database.run(
        "INSERT INTO models VALUES ($1, $2, $3, $4) ON CONFLICT (gateway) DO UPDATE SET"
        " model = $2, generation = $3, vectors = $4 + CASE WHEN models.model = $2"
        " AND models.generation = $3 THEN models.vectors ELSE 0 END",
        (gateway, tag_of(model), model.generation, more),
    )


def drop_vectors(database: HubDatabase, table: str, model: Model) -> None:
    sql = f"UPDATE {table} SET model = '', embedding = NULL WHERE model = $1"
    database.run(sql, (tag_of(model),))


def put_vectors(
    database: HubDatabase, gateway: int, model: Model, vectors: Mapping[int, tuple[Vector, bool]]
) -> None:
    """Each with whether the gateway's caller supplied it."""
    database.run_many(
        f"UPDATE grainwire_{gateway}.memories SET model = $1, embedding = $2::real[], supplied = $3"
        " WHERE id = $4::bigint",
        [(tag_of(model), array_text(v), supplied, i) for i, (v, supplied) in vectors.items()],
    )


class OwnVectors(Protocol):
    """A gateway's."""

    def model(self) -> Model | None: ...

    def revision(self) -> int: ...

    def of_entries(
        self, model: Model, named: Mapping[int, tuple[bytes, int]]
    ) -> dict[int, tuple[Vector, bool]] | None: ...


class VectorSending:
    """A gateway's vectors are made after their grains, so sending them is a step of its own.

    The hub's entries that lack one are the cursor, so a cut loses nothing.
    """

    def __init__(self, vectors: OwnVectors, share: Share) -> None:
        self._vectors = vectors
        self._share = share
        self._database = share.database
        self._indexing = Indexing(share.database)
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
            self._indexing.consider(share.id, tag, model.dim)
        self._vectors_then, self._changes_then = vectors_now, share.progress.changes

    def _send_lacking(self, model: Model) -> None:
        database, share = self._database, self._share
        sql = f"SELECT id, address FROM {share.schema}.memories WHERE {lacking('$1')} AND id > $2"
        while rows := database.all(
            f"{sql} ORDER BY id LIMIT {_A_COMMIT}", (tag_of(model), self._after)
        ):
            self._after = rows[-1][0]
            named = {row_id: (address, row_id % PARTS) for row_id, address in rows}
            if (found := self._vectors.of_entries(model, named)) is None:
                return
            if found:
                with database.transaction():
                    database.lock(share.id)
                    put_vectors(database, share.id, model, found)
                    save_model(database, share.id, model, len(found))
