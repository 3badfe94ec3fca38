"""The tables derived from the memory's grains. An id is a grain's row times 32, plus a part."""

_ITS_PARTS = "id BETWEEN old.id * 32 AND old.id * 32 + 31"
_FORGET_GRAIN = f"""
    DELETE FROM memories WHERE {_ITS_PARTS};
    DELETE FROM memory_vectors WHERE {_ITS_PARTS};
    DELETE FROM memory_jobs WHERE job IN ('embed', 'extract') AND {_ITS_PARTS};
"""

TABLES = f"""
    CREATE TABLE memories (
        id INTEGER PRIMARY KEY,
        address BLOB NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        time REAL NOT NULL,
        until REAL NOT NULL,
        frame TEXT,
        x REAL NOT NULL,
        y REAL NOT NULL,
        z REAL NOT NULL,
        radius REAL NOT NULL,
        layer TEXT,
        label TEXT,
        episode BLOB,
        size INTEGER NOT NULL,
        confidence REAL NOT NULL,
        detail TEXT,
        key TEXT,
        revision INTEGER NOT NULL,
        strip INTEGER NOT NULL,  -- x, rounded down
        length INTEGER,  -- in words, or null if it is not searched
        spaced TEXT  -- what the full-text index was given, where that is not the text
    );
    CREATE INDEX memories_by_time ON memories (kind, until);
    CREATE INDEX memories_by_layer ON memories (kind, layer, until);
    CREATE INDEX memories_by_place ON memories (kind, frame, strip, y, x, z);
    CREATE INDEX memories_by_episode ON memories (episode, kind, until) WHERE episode IS NOT NULL;
    CREATE INDEX memories_of_body ON memories (layer) WHERE label = 'interoception';
    CREATE UNIQUE INDEX memories_by_key ON memories (key) WHERE key IS NOT NULL;
    CREATE VIRTUAL TABLE memory_words USING fts5 (
        text, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    CREATE TABLE memory_vectors (
        id INTEGER PRIMARY KEY,
        supplied INTEGER NOT NULL,  -- by the caller, and not made from the text
        scale REAL NOT NULL,
        coarse BLOB NOT NULL,
        fine BLOB NOT NULL
    );
    CREATE TABLE memory_journal (id INTEGER PRIMARY KEY, batch BLOB NOT NULL);
    CREATE TABLE memory_jobs (job TEXT, id INTEGER, PRIMARY KEY (job, id)) WITHOUT ROWID;
    CREATE TRIGGER memory_words_forget AFTER DELETE ON memories WHEN old.length IS NOT NULL BEGIN
        INSERT INTO memory_words (memory_words, rowid, text)
            VALUES ('delete', old.id, coalesce(old.spaced, old.text));
        DELETE FROM memory_vectors WHERE id = old.id;
        DELETE FROM memory_jobs WHERE job = 'embed' AND id = old.id;
    END;
    CREATE TRIGGER memories_forget AFTER DELETE ON grains BEGIN {_FORGET_GRAIN} END;
    CREATE TRIGGER memories_end AFTER UPDATE OF ended_ms, is_source ON grains
    WHEN new.ended_ms IS NOT NULL OR new.is_source BEGIN {_FORGET_GRAIN} END
"""
