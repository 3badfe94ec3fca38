"""The tables of `boots.py`.

Every commit rewrites the row of each boot that sent something, so what is wide and seldom changes
stands apart, in `boot_notes`.
"""

TABLES = """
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
        uptime_ms INTEGER,
        seen_ms INTEGER,
        UNIQUE (device, id, life)
    );
    CREATE TABLE boot_notes (
        boot INTEGER PRIMARY KEY,
        clock TEXT,
        first_sync BLOB,
        last_sync BLOB,
        host_boot BLOB,
        host_offset_ms INTEGER,
        not_before_ms INTEGER,
        not_after_ms INTEGER,
        health BLOB
    );
    CREATE TABLE gaps (
        boot INTEGER NOT NULL,
        first_seq INTEGER NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (boot, first_seq)
    ) WITHOUT ROWID
"""
