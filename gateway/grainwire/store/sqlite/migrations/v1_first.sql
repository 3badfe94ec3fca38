-- `docs/storage.md` explains the layout.
CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE devices (
    id BLOB PRIMARY KEY, name TEXT NOT NULL,
    link TEXT,  -- null for a plain device
    place TEXT, pose TEXT, pose_frame TEXT, tags TEXT NOT NULL, enrolled_ms INTEGER NOT NULL,
    revoked_ms INTEGER
) WITHOUT ROWID;
CREATE UNIQUE INDEX devices_by_name ON devices (name) WHERE revoked_ms IS NULL;
CREATE TABLE boots (
    row INTEGER PRIMARY KEY, device BLOB NOT NULL, id BLOB NOT NULL, life INTEGER NOT NULL,
    rank INTEGER, next_seq INTEGER NOT NULL, stored INTEGER NOT NULL, quarantined INTEGER NOT NULL,
    lost INTEGER NOT NULL, removed INTEGER NOT NULL, last_ms INTEGER, uptime_ms INTEGER,
    seen_ms INTEGER,
    UNIQUE (device, id, life)
);
CREATE TABLE boot_notes (
    boot INTEGER PRIMARY KEY, clock TEXT, first_sync BLOB, last_sync BLOB, host_boot BLOB,
    host_offset_ms INTEGER, not_before_ms INTEGER, not_after_ms INTEGER, health BLOB
);
CREATE TABLE gaps (
    boot INTEGER NOT NULL, first_seq INTEGER NOT NULL, count INTEGER NOT NULL,
    PRIMARY KEY (boot, first_seq)
) WITHOUT ROWID;
CREATE TABLE shapes (
    id INTEGER PRIMARY KEY, device BLOB NOT NULL, sample BLOB NOT NULL, observer_id TEXT NOT NULL,
    observer_type TEXT NOT NULL,
    UNIQUE (device, sample)
);
CREATE TABLE stamps (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
CREATE TABLE journal (
    id INTEGER PRIMARY KEY, shape INTEGER NOT NULL, boot INTEGER NOT NULL,
    stamp INTEGER,  -- null while the readings wait for their time
    count INTEGER NOT NULL, first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL,
    first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, prefixes BLOB NOT NULL, data BLOB NOT NULL
);
CREATE TABLE waiting (
    id INTEGER PRIMARY KEY, shape INTEGER NOT NULL, boot INTEGER NOT NULL,
    stamp INTEGER,  -- null while the readings wait for their time
    count INTEGER NOT NULL, first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL,
    first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, prefixes BLOB NOT NULL, data BLOB NOT NULL
);
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, salt BLOB, shape INTEGER NOT NULL, boot INTEGER NOT NULL,
    stamp INTEGER,  -- null while the readings wait for their time
    count INTEGER NOT NULL, first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL,
    first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, prefixes BLOB NOT NULL, data BLOB NOT NULL
);
CREATE INDEX segments_by_shape ON segments (shape, last_ms, first_ms);
CREATE INDEX segments_by_time ON segments (last_ms, first_ms);
CREATE INDEX segments_by_boot ON segments (boot, last_seq, first_seq);
CREATE TABLE address_chunks (
    id INTEGER PRIMARY KEY, node INTEGER NOT NULL, count INTEGER NOT NULL, entries BLOB NOT NULL
);
CREATE INDEX address_chunks_by_node ON address_chunks (node, count);
CREATE TABLE quarantine (
    id INTEGER PRIMARY KEY AUTOINCREMENT, device BLOB NOT NULL, boot INTEGER NOT NULL,
    seq INTEGER NOT NULL, uptime_ms INTEGER NOT NULL, time_ms INTEGER, clock TEXT,
    code TEXT NOT NULL, reason TEXT NOT NULL, grain BLOB NOT NULL
);
CREATE INDEX quarantine_by_device ON quarantine (device);
CREATE TABLE rollups (
    device BLOB NOT NULL, observer_id TEXT NOT NULL, channel TEXT NOT NULL, unit TEXT NOT NULL,
    hour_ms INTEGER NOT NULL, minimum REAL NOT NULL, total REAL NOT NULL, maximum REAL NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (device, observer_id, channel, unit, hour_ms)
) WITHOUT ROWID;
CREATE TABLE grains (
    id INTEGER PRIMARY KEY AUTOINCREMENT, address BLOB NOT NULL UNIQUE, time_ms INTEGER NOT NULL,
    stored_ms INTEGER NOT NULL,
    key_id TEXT,  -- of the key that encrypts blob and state, for personal data
    type TEXT NOT NULL, namespace TEXT, subject TEXT, relation TEXT, object TEXT, observer_id TEXT,
    observer_type TEXT, frame_id TEXT, sync_group TEXT, device TEXT, successor BLOB,
    ended_ms INTEGER, is_source INTEGER NOT NULL DEFAULT 0, state BLOB, blob BLOB NOT NULL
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
    seq INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
    detail TEXT NOT NULL, hash BLOB NOT NULL, signature BLOB
);
CREATE INDEX audit_by_subject ON audit (subject);
CREATE TABLE rejections (reason TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE summaries (
    shape INTEGER, hour INTEGER, slot INTEGER,
    segment INTEGER,  -- 0 for the small ones together
    first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL,
    count INTEGER,  -- null once one of the small ones has gone: then the rest are read
    minimum REAL, maximum REAL, total REAL,
    PRIMARY KEY (shape, hour, slot, segment)
) WITHOUT ROWID;
CREATE TRIGGER summaries_forget AFTER DELETE ON segments BEGIN
    DELETE FROM summaries WHERE shape = old.shape AND hour BETWEEN old.first_ms / 3600000
        AND old.last_ms / 3600000 AND segment = old.id;
    UPDATE summaries SET count = NULL, minimum = NULL, maximum = NULL, total = NULL
        WHERE old.count < 256 AND shape = old.shape AND hour BETWEEN old.first_ms / 3600000
            AND old.last_ms / 3600000 AND segment = 0;
    DELETE FROM summaries WHERE shape = old.shape AND hour BETWEEN old.first_ms / 3600000
        AND old.last_ms / 3600000 AND count IS NULL AND NOT EXISTS (
        SELECT 1 FROM segments s WHERE s.shape = old.shape AND s.count < 256
            AND s.last_ms >= summaries.first_ms AND s.first_ms <= summaries.last_ms
    );
END;
CREATE TABLE stays (
    shape INTEGER, placing TEXT, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL,
    PRIMARY KEY (shape, placing)
) WITHOUT ROWID;
CREATE TABLE sensors (
    id INTEGER PRIMARY KEY, observer_id TEXT NOT NULL, described TEXT NOT NULL,
    placing TEXT NOT NULL,
    UNIQUE (described, placing)
);
CREATE INDEX sensors_by_observer ON sensors (observer_id);
CREATE TABLE samples (
    sensor INTEGER, time_ms INTEGER, grain INTEGER, slot INTEGER, value REAL,
    PRIMARY KEY (sensor, time_ms, grain, slot)
) WITHOUT ROWID;
CREATE TRIGGER samples_forget AFTER DELETE ON grains WHEN old.observer_id IS NOT NULL
BEGIN
DELETE FROM samples WHERE time_ms = old.time_ms AND grain = old.id
    AND sensor IN (SELECT id FROM sensors WHERE observer_id = old.observer_id);
DELETE FROM sensors WHERE observer_id = old.observer_id
    AND NOT EXISTS (SELECT 1 FROM samples WHERE sensor = sensors.id);
 END;
CREATE TRIGGER samples_end AFTER UPDATE OF ended_ms, is_source ON grains
WHEN old.observer_id IS NOT NULL AND (new.ended_ms IS NOT NULL OR new.is_source)
BEGIN
DELETE FROM samples WHERE time_ms = old.time_ms AND grain = old.id
    AND sensor IN (SELECT id FROM sensors WHERE observer_id = old.observer_id);
DELETE FROM sensors WHERE observer_id = old.observer_id
    AND NOT EXISTS (SELECT 1 FROM samples WHERE sensor = sensors.id);
 END;
CREATE TABLE memories (
    id INTEGER PRIMARY KEY, address BLOB NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL,
    time REAL NOT NULL, until REAL NOT NULL, frame TEXT, x REAL NOT NULL, y REAL NOT NULL,
    z REAL NOT NULL, radius REAL NOT NULL, layer TEXT, label TEXT, episode BLOB,
    size INTEGER NOT NULL, confidence REAL NOT NULL, detail TEXT, key TEXT,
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
    scale REAL NOT NULL, coarse BLOB NOT NULL, fine BLOB NOT NULL
);
CREATE TABLE memory_journal (id INTEGER PRIMARY KEY, batch BLOB NOT NULL);
CREATE TABLE memory_jobs (job TEXT, id INTEGER, PRIMARY KEY (job, id)) WITHOUT ROWID;
CREATE TRIGGER memory_words_forget AFTER DELETE ON memories WHEN old.length IS NOT NULL BEGIN
    INSERT INTO memory_words (memory_words, rowid, text)
        VALUES ('delete', old.id, coalesce(old.spaced, old.text));
    DELETE FROM memory_vectors WHERE id = old.id;
    DELETE FROM memory_jobs WHERE job = 'embed' AND id = old.id;
END;
CREATE TRIGGER memories_forget AFTER DELETE ON grains BEGIN
DELETE FROM memories WHERE id BETWEEN old.id * 32 AND old.id * 32 + 31;
DELETE FROM memory_vectors WHERE id BETWEEN old.id * 32 AND old.id * 32 + 31;
DELETE FROM memory_jobs WHERE job IN ('embed', 'extract') AND id BETWEEN old.id * 32
    AND old.id * 32 + 31;
 END;
CREATE TRIGGER memories_end AFTER UPDATE OF ended_ms, is_source ON grains
WHEN new.ended_ms IS NOT NULL OR new.is_source BEGIN
DELETE FROM memories WHERE id BETWEEN old.id * 32 AND old.id * 32 + 31;
DELETE FROM memory_vectors WHERE id BETWEEN old.id * 32 AND old.id * 32 + 31;
DELETE FROM memory_jobs WHERE job IN ('embed', 'extract') AND id BETWEEN old.id * 32
    AND old.id * 32 + 31;
 END;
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
CREATE TABLE replica_conflicts (address BLOB PRIMARY KEY, rivals TEXT NOT NULL) WITHOUT ROWID;
