"""Whole grains can be found by their session, their run and their place."""

from typing import Any

from ....oms.grain import decode_trusted

_A_STEP = 1000


def upgrade(database: Any) -> None:
    for column in ("session_id", "run_id", "place"):
        database.run(f"ALTER TABLE grains ADD COLUMN {column} TEXT")
    public = "SELECT id, blob FROM grains WHERE id > ? AND key_id IS NULL ORDER BY id LIMIT ?"
    fill = "UPDATE grains SET session_id = ?, run_id = ?, place = ? WHERE id = ?"
    after = 0
    while rows := database.all(public, (after, _A_STEP)):
        found = [(*texts, row_id) for row_id, blob in rows if (texts := _texts(blob))]
        database.run_many(fill, found)
        after = rows[-1][0]
    database.run_script("""
        CREATE INDEX grains_by_session ON grains (session_id) WHERE session_id IS NOT NULL;
        CREATE INDEX grains_by_run ON grains (run_id) WHERE run_id IS NOT NULL
    """)


def _texts(blob: bytes) -> list[str | None] | None:
    try:
        fields = decode_trusted(blob)
    except Exception:  # a damaged grain must not keep the others from their upgrade
        return None
    context = fields.get("context")
    place = context.get("gw:place") if isinstance(context, dict) else None
    values = (fields.get("session_id"), fields.get("run_id"), place)
    texts = [value if isinstance(value, str) else None for value in values]
    return None if texts == [None] * 3 else texts
