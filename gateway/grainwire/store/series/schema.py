"""The tables of `series/index.py`."""

_FORGET_GRAIN = """
    DELETE FROM samples WHERE time_ms = old.time_ms AND grain = old.id
        AND sensor IN (SELECT id FROM sensors WHERE observer_id = old.observer_id);
    DELETE FROM sensors WHERE observer_id = old.observer_id
        AND NOT EXISTS (SELECT 1 FROM samples WHERE sensor = sensors.id);
"""
_ITS_HOURS = "shape = old.shape AND hour BETWEEN old.first_ms / 3600000 AND old.last_ms / 3600000"

TABLES = f"""
    CREATE TABLE summaries (
        shape INTEGER,
        hour INTEGER,
        slot INTEGER,
        segment INTEGER,  -- 0 for the small ones together
        first_ms INTEGER NOT NULL,
        last_ms INTEGER NOT NULL,
        count INTEGER,  -- null once one of the small ones has gone: then the rest are read
        minimum REAL,
        maximum REAL,
        total REAL,
        PRIMARY KEY (shape, hour, slot, segment)
    ) WITHOUT ROWID;
    CREATE TRIGGER summaries_forget AFTER DELETE ON segments BEGIN
        DELETE FROM summaries WHERE {_ITS_HOURS} AND segment = old.id;
        UPDATE summaries SET count = NULL, minimum = NULL, maximum = NULL, total = NULL
            WHERE old.count < 256 AND {_ITS_HOURS} AND segment = 0;
        DELETE FROM summaries WHERE {_ITS_HOURS} AND count IS NULL AND NOT EXISTS (
            SELECT 1 FROM segments s WHERE s.shape = old.shape AND s.count < 256
                AND s.last_ms >= summaries.first_ms AND s.first_ms <= summaries.last_ms
        );
    END;
    CREATE TABLE stays (
        shape INTEGER,
        placing TEXT,
        first_ms INTEGER NOT NULL,
        last_ms INTEGER NOT NULL,
        PRIMARY KEY (shape, placing)
    ) WITHOUT ROWID;
    CREATE TABLE sensors (
        id INTEGER PRIMARY KEY,
        observer_id TEXT NOT NULL,
        described TEXT NOT NULL,
        placing TEXT NOT NULL,
        UNIQUE (described, placing)
    );
    CREATE INDEX sensors_by_observer ON sensors (observer_id);
    CREATE TABLE samples (
        sensor INTEGER,
        time_ms INTEGER,
        grain INTEGER,
        slot INTEGER,
        value REAL,
        PRIMARY KEY (sensor, time_ms, grain, slot)
    ) WITHOUT ROWID;
    CREATE TRIGGER samples_forget AFTER DELETE ON grains WHEN old.observer_id IS NOT NULL
    BEGIN {_FORGET_GRAIN} END;
    CREATE TRIGGER samples_end AFTER UPDATE OF ended_ms, is_source ON grains
    WHEN old.observer_id IS NOT NULL AND (new.ended_ms IS NOT NULL OR new.is_source)
    BEGIN {_FORGET_GRAIN} END
"""
