"""The tables that a gateway keeps for its hub."""

TABLES = """
    CREATE TABLE replica_removed (  -- so that the hub can be told which grain it was
        id INTEGER PRIMARY KEY,
        after_seq INTEGER NOT NULL,
        address BLOB NOT NULL,
        time_ms INTEGER NOT NULL,
        device TEXT
    );
    CREATE TRIGGER replica_removal AFTER DELETE ON grains
    WHEN old.key_id IS NULL AND EXISTS (SELECT 1 FROM settings WHERE name = 'hub') BEGIN
        INSERT OR REPLACE INTO replica_removed
        VALUES (old.id, (SELECT max(seq) FROM audit), old.address, old.time_ms, old.device);
    END;
    CREATE TABLE replica_received (address BLOB PRIMARY KEY, sender TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE replica_refused (
        address BLOB PRIMARY KEY, sender TEXT NOT NULL, reason TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE replica_conflicts (address BLOB PRIMARY KEY, rivals TEXT NOT NULL) WITHOUT ROWID
"""
