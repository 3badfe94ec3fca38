"""The tables. `docs/storage.md` explains the layout."""

from . import boots_schema
from .memory import schema as memory_schema
from .replica import schema as replica_schema
from .series import schema as series_schema

APPLICATION_ID = 0x47524E57  # "GRNW"

_SEGMENT = """
    shape INTEGER NOT NULL,
    boot INTEGER NOT NULL,
    stamp INTEGER,  -- null while the readings wait for their time
    count INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    first_ms INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    prefixes BLOB NOT NULL,
    data BLOB NOT NULL
"""

# Step n takes a store from format version n to n + 1. A released step never changes.
MIGRATIONS = (
    f"""
    CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
    CREATE TABLE devices (
        id BLOB PRIMARY KEY,
        name TEXT NOT NULL,
        link TEXT,  -- null for a plain device
        place TEXT,
        pose TEXT,
        pose_frame TEXT,
        tags TEXT NOT NULL,
        enrolled_ms INTEGER NOT NULL,
        revoked_ms INTEGER
    ) WITHOUT ROWID;
    CREATE UNIQUE INDEX devices_by_name ON devices (name) WHERE revoked_ms IS NULL;
    {boots_schema.TABLES};
    CREATE TABLE shapes (
        id INTEGER PRIMARY KEY,
        device BLOB NOT NULL,
        sample BLOB NOT NULL,
        observer_id TEXT NOT NULL,
        observer_type TEXT NOT NULL,
        UNIQUE (device, sample)
    );
    CREATE TABLE stamps (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
    CREATE TABLE journal (id INTEGER PRIMARY KEY, {_SEGMENT});
    CREATE TABLE waiting (id INTEGER PRIMARY KEY, {_SEGMENT});
    CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, salt BLOB, {_SEGMENT});
    CREATE INDEX segments_by_shape ON segments (shape, last_ms, first_ms);
    CREATE INDEX segments_by_time ON segments (last_ms, first_ms);
    CREATE INDEX segments_by_boot ON segments (boot, last_seq, first_seq);
    CREATE TABLE address_chunks (
        id INTEGER PRIMARY KEY,
        node INTEGER NOT NULL,
        count INTEGER NOT NULL,
        entries BLOB NOT NULL
    );
    CREATE INDEX address_chunks_by_node ON address_chunks (node, count);
    CREATE TABLE quarantine (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        device BLOB NOT NULL,
        boot INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        uptime_ms INTEGER NOT NULL,
        time_ms INTEGER,
        clock TEXT,
        code TEXT NOT NULL,
        reason TEXT NOT NULL,
        grain BLOB NOT NULL
    );
    CREATE INDEX quarantine_by_device ON quarantine (device);
    CREATE TABLE rollups (
        device BLOB NOT NULL,
        observer_id TEXT NOT NULL,
        channel TEXT NOT NULL,
        unit TEXT NOT NULL,
        hour_ms INTEGER NOT NULL,
        minimum REAL NOT NULL,
        total REAL NOT NULL,
        maximum REAL NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (device, observer_id, channel, unit, hour_ms)
    ) WITHOUT ROWID;
    CREATE TABLE grains (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        address BLOB NOT NULL UNIQUE,
        time_ms INTEGER NOT NULL,
        stored_ms INTEGER NOT NULL,
        key_id TEXT,  -- of the key that encrypts blob and state, for personal data
        type TEXT NOT NULL,
        namespace TEXT,
        subject TEXT,
        relation TEXT,
        object TEXT,
        observer_id TEXT,
        observer_type TEXT,
        frame_id TEXT,
        sync_group TEXT,
        device TEXT,
        successor BLOB,
        ended_ms INTEGER,
        is_source INTEGER NOT NULL DEFAULT 0,
        state BLOB,
        blob BLOB NOT NULL
    );
    CREATE INDEX grains_by_time ON grains (time_ms);
    CREATE INDEX grains_by_type ON grains (type, time_ms);
    CREATE INDEX grains_by_subject ON grains (subject, relation) WHERE subject IS NOT NULL;
    CREATE INDEX grains_by_relation ON grains (relation) WHERE relation IS NOT NULL;
    CREATE INDEX grains_by_object ON grains (object) WHERE object IS NOT NULL;
    CREATE INDEX grains_by_group ON grains (sync_group) WHERE sync_group IS NOT NULL;
    CREATE INDEX grains_by_key ON grains (key_id) WHERE key_id IS NOT NULL;
    CREATE INDEX grains_by_successor ON grains (successor) WHERE successor IS NOT NULL;
    CREATE TABLE tags (grain INTEGER, tag TEXT, PRIMARY KEY (grain, tag)) WITHOUT ROWID;
    CREATE INDEX tags_by_tag ON tags (tag);
    CREATE TABLE links (
        grain INTEGER, kind INTEGER, target BLOB, PRIMARY KEY (grain, kind, target)
    ) WITHOUT ROWID;
    CREATE INDEX links_by_target ON links (target);
    CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2');
    CREATE TABLE audit (
        seq INTEGER PRIMARY KEY,
        time_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        subject TEXT NOT NULL,
        detail TEXT NOT NULL,
        hash BLOB NOT NULL,
        signature BLOB
    );
    CREATE INDEX audit_by_subject ON audit (subject);
    CREATE TABLE rejections (reason TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
    {series_schema.TABLES};
    {memory_schema.TABLES};
    {replica_schema.TABLES};
    """,
)
