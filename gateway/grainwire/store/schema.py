"""The tables. `docs/storage.md` explains the layout."""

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
    CREATE TABLE boots (
        row INTEGER PRIMARY KEY,
        device BLOB NOT NULL,
        id BLOB NOT NULL,
        life INTEGER NOT NULL,
        rank INTEGER,
        next_seq INTEGER NOT NULL,
        stored INTEGER NOT NULL,
        quarantined INTEGER NOT NULL,
        lost INTEGER NOT NULL,
        removed INTEGER NOT NULL,
        last_ms INTEGER,
        clock TEXT,
        first_sync BLOB,
        last_sync BLOB,
        host_boot BLOB,
        host_offset_ms INTEGER,
        not_before_ms INTEGER,
        not_after_ms INTEGER,
        uptime_ms INTEGER,
        seen_ms INTEGER,
        health BLOB,
        UNIQUE (device, id, life)
    );
    CREATE TABLE gaps (
        boot INTEGER NOT NULL,
        first_seq INTEGER NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (boot, first_seq)
    ) WITHOUT ROWID;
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
    CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, {_SEGMENT});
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
    CREATE TABLE rejections (reason TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID
    """,
)
