-- A device's former names and places, as JSON. It is null while it has none.
ALTER TABLE devices ADD COLUMN history TEXT;

-- What statistics need of an hour beyond its bucket. They are null in older rows, whose readings
-- are read instead. An extreme has its time within the hour, and the start of its address.
ALTER TABLE summaries ADD COLUMN minimum_at INTEGER;
ALTER TABLE summaries ADD COLUMN minimum_id INTEGER;
ALTER TABLE summaries ADD COLUMN maximum_at INTEGER;
ALTER TABLE summaries ADD COLUMN maximum_id INTEGER;
ALTER TABLE summaries ADD COLUMN opening REAL;
ALTER TABLE summaries ADD COLUMN closing REAL;
ALTER TABLE summaries ADD COLUMN falls REAL;
ALTER TABLE summaries ADD COLUMN sine REAL;
ALTER TABLE summaries ADD COLUMN cosine REAL;

-- The same for an hour that retention has removed, with the time in each state, as JSON.
ALTER TABLE rollups ADD COLUMN detail TEXT;

-- What each import brought, so that it can be undone: a boot, or a range of grains' rows.
CREATE TABLE imports (
    row INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    file TEXT NOT NULL,
    boot INTEGER,
    first_grain INTEGER,
    last_grain INTEGER
);
