"""The hub's tables. `docs/fleet-layout.md` explains them.

A gateway's *share* is one partition of each large table, in a schema of its own, here or on a
data server. Its role may write there alone. The small tables stay here, behind row security.
"""

from .sql_functions import FUNCTIONS
from .sql_views import VIEWS
from .views import schema as views

OWN_ROWS = ("devices", "boots", "shapes", "labels", "reports", "handovers", "stays", "models")

_CATALOGUE = """
    CREATE TABLE settings (name text PRIMARY KEY, value text NOT NULL);
    CREATE TABLE gateways (  -- number 0 is the hub itself, for what is written straight to it
        id int PRIMARY KEY, name text NOT NULL UNIQUE, did text UNIQUE, role text UNIQUE,
        server text
    );
    CREATE TABLE devices (
        gateway int, id bytea, name text NOT NULL, link text, place text, pose text,
        pose_frame text, tags text NOT NULL CHECK (json_typeof(tags::json) = 'array'),
        enrolled_ms bigint NOT NULL, revoked_ms bigint,
        PRIMARY KEY (id, gateway)
    );
    CREATE INDEX ON devices (name);
    CREATE TABLE boots (
        gateway int, device bytea, id bytea, life int, next_seq bigint NOT NULL,
        quarantined bigint NOT NULL, lost bigint NOT NULL, last_ms bigint, clock text,
        uptime_ms bigint, seen_ms bigint, health bytea, first_sync bytea, last_sync bytea,
        gaps text NOT NULL CHECK (json_typeof(gaps::json) = 'array'),
        PRIMARY KEY (device, id, life, gateway)
    );
    CREATE TABLE shapes (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        gateway int NOT NULL, device bytea NOT NULL, sample bytea NOT NULL,
        observer_id text NOT NULL, observer_type text NOT NULL, subject text, unit text,
        channels text[] NOT NULL,  -- '' stands for the grain's object
        UNIQUE (device, gateway, sample)
    );
    CREATE INDEX ON shapes (observer_id);
    CREATE TABLE labels (  -- which shares have whole grains of a device or sensor, or private ones
        label text, gateway int, PRIMARY KEY (label, gateway)
    );
    CREATE TABLE reports (
        gateway int PRIMARY KEY,
        documents text NOT NULL CHECK (json_typeof(documents::json) = 'object'),
        rejections text NOT NULL CHECK (json_typeof(rejections::json) = 'object')
    );
    CREATE TABLE handovers (  -- a board's keys, which only the receiver can open
        gateway int, device bytea, receiver int NOT NULL, time_ms bigint NOT NULL, sealed bytea,
        PRIMARY KEY (gateway, device)
    );

    CREATE SCHEMA grainwire_keys;  -- apart, so that a dump can leave it out
    CREATE TABLE grainwire_keys.hub (secret bytea NOT NULL);
    CREATE TABLE grainwire_keys.subjects (
        key_id text PRIMARY KEY, gateway int NOT NULL, scope text,
        secret bytea  -- null once destroyed, so that it is never taken again
    );
"""

_SHARES = """
    CREATE TABLE progress (
        gateway int NOT NULL, entries bigint NOT NULL, segments bigint NOT NULL,
        changes bigint NOT NULL, forks int NOT NULL, journal_id bigint NOT NULL,
        journal_digest bytea NOT NULL, synced_ms bigint
    ) PARTITION BY LIST (gateway);
    CREATE TABLE periods (  -- a row here makes its partition, on whichever server holds the share
        gateway int NOT NULL, parent text NOT NULL, start date NOT NULL
    ) PARTITION BY LIST (gateway);
    CREATE TABLE audit (
        gateway int NOT NULL, number bigint NOT NULL,  -- in order of arrival: a chain may fork
        seq bigint NOT NULL, time_ms bigint NOT NULL, kind text NOT NULL, subject text NOT NULL,
        detail text NOT NULL, previous bytea NOT NULL, hash bytea NOT NULL, signature bytea,
        origin bytea
    ) PARTITION BY LIST (gateway);
    CREATE TABLE absences (  -- a signed word that the data of an entry is rightly not here
        gateway int NOT NULL, change bigint NOT NULL, holder int NOT NULL, entry bytea NOT NULL,
        kind text NOT NULL, subject text, address bytea, time_ms bigint, device text,
        signature bytea NOT NULL
    ) PARTITION BY LIST (gateway);
    CREATE INDEX ON absences (change);
    CREATE INDEX ON absences (address) WHERE address IS NOT NULL;
    CREATE INDEX ON absences (device, time_ms) WHERE device IS NOT NULL;
    CREATE TABLE segments (
        gateway int NOT NULL, id bigint NOT NULL, shape bigint NOT NULL,
        stream bigint NOT NULL,  -- one sensor in one boot, whichever gateway heard it
        first_seq bigint NOT NULL, last_seq bigint NOT NULL,
        first_ms bigint NOT NULL, last_ms bigint NOT NULL,
        seal bytea,  -- the hash of its audit entry; null while it is in the gateway's journal
        signature bytea,  -- where no seal covers it as it stands
        salt bytea, stamp text NOT NULL, boot bigint NOT NULL,
        prefixes bytea NOT NULL, data bytea NOT NULL,
        hidden bigint[] NOT NULL,  -- the numbers of readings that are counted elsewhere
        count int NOT NULL, times bigint[] NOT NULL, seqs bigint[] NOT NULL,  -- of the others
        cells text[] NOT NULL,  -- for each channel, its values joined by U+001F
        hours bytea NOT NULL  -- their summaries, for charts
    ) PARTITION BY LIST (gateway);
    ALTER TABLE segments ALTER prefixes SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL;
    CREATE INDEX ON segments (id);
    CREATE INDEX ON segments (shape, last_ms, first_ms);
    CREATE INDEX ON segments (last_ms, first_ms);
    CREATE INDEX ON segments (stream, last_seq);
    CREATE INDEX ON segments (gateway) WHERE seal IS NULL;
    CREATE TABLE address_chunks (
        gateway int NOT NULL, node int NOT NULL, count int NOT NULL, entries bytea NOT NULL
    ) PARTITION BY LIST (gateway);
    ALTER TABLE address_chunks ALTER entries SET STORAGE EXTERNAL;
    CREATE INDEX ON address_chunks (node);
    CREATE TABLE grains (  -- a row for each gateway that holds the grain
        gateway int NOT NULL, id bigint NOT NULL, change bigint NOT NULL,
        origin bytea NOT NULL, audited_as text NOT NULL,  -- its put entry's hash, and subject
        address bytea NOT NULL, time_ms bigint NOT NULL, stored_ms bigint NOT NULL, key_id text,
        blob bytea NOT NULL, state bytea, successor bytea, ended_ms bigint,
        is_source int NOT NULL, signature bytea,  -- where the chain does not end on this state
        doubled boolean NOT NULL,  -- a reading that another gateway has in a segment
        type text NOT NULL, namespace text, subject text, relation text, object text,
        observer_id text, observer_type text, frame_id text, sync_group text, device text,
        tags text[], derives bytea[], cites bytea[], addressee text, words tsvector,
        reading jsonb,  -- of an observation, for the view
        series bytea, numbers float8[]  -- of a reading, for charts
    ) PARTITION BY LIST (gateway);
    CREATE INDEX ON grains (address);
    CREATE INDEX ON grains (origin);
    CREATE INDEX ON grains (change);
    CREATE INDEX ON grains (time_ms);
    CREATE INDEX ON grains (type, time_ms);
    CREATE INDEX ON grains (subject, relation) WHERE subject IS NOT NULL;
    CREATE INDEX ON grains (device, time_ms) WHERE device IS NOT NULL;
    CREATE INDEX ON grains (sync_group) WHERE sync_group IS NOT NULL;
    CREATE INDEX ON grains (key_id) WHERE key_id IS NOT NULL;
    CREATE INDEX ON grains (successor) WHERE successor IS NOT NULL;
    CREATE INDEX ON grains USING gin (tags, derives, cites, words) WITH (fastupdate = off);
"""

_POLICIES = "".join(
    f"""
    ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON {table} USING (gateway = (SELECT me()));
    {f"CREATE POLICY seen ON {table} FOR SELECT USING (true);" if table in OWN_ROWS else ""}
    """
    for table in (*OWN_ROWS, "grainwire_keys.subjects")
)

# Step n takes a hub from version n to n + 1. A released step never changes.
MIGRATIONS = (
    f"CREATE SCHEMA grainwire; {_CATALOGUE} {views.CATALOGUE} {_SHARES} {views.SHARES}"
    f" {FUNCTIONS} {_POLICIES} {VIEWS}",
)
