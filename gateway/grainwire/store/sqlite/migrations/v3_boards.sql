-- What boards declare, what they were asked to do, and what they wrote to their logs.

CREATE TABLE declarations (
    device BLOB PRIMARY KEY,
    state INTEGER NOT NULL,
    description TEXT NOT NULL
);

CREATE TABLE orders (
    row INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    device BLOB NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    given TEXT,
    call TEXT NOT NULL,
    outcome TEXT,
    result TEXT
);
CREATE INDEX open_orders ON orders (row) WHERE outcome IS NULL;
CREATE INDEX orders_by_device ON orders (device);

CREATE TABLE log_lines (
    row INTEGER PRIMARY KEY,
    device BLOB NOT NULL,
    name TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (device, name)
);
