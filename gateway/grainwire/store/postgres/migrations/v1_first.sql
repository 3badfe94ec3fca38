-- A gateway's share is one partition of each large table, in a schema of its own, here or on a data
-- server. Its role may write there alone. The small tables stay here, behind row security.
-- `docs/fleet-layout.md` explains the layout.
CREATE SCHEMA grainwire;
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
CREATE TABLE stays (  -- where each sensor has been
    gateway int, shape bigint, digest bytea, placing_json text NOT NULL,
    first_ms bigint NOT NULL, last_ms bigint NOT NULL,
    PRIMARY KEY (gateway, shape, digest)
);
CREATE TABLE models (  -- each gateway's embedding model. The hub's own, if any, prevails
    gateway int PRIMARY KEY, model text NOT NULL, generation bigint NOT NULL,
    vectors bigint NOT NULL
);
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
CREATE INDEX ON segments (shape, last_ms, first_ms)
    INCLUDE (gateway, hours) WHERE octet_length(hours) <= 1500;
CREATE INDEX ON segments (shape, last_ms) WHERE NOT octet_length(hours) <= 1500;
CREATE INDEX ON audit USING hash (hash);
CREATE INDEX ON grains (series, time_ms) WHERE series IS NOT NULL;
CREATE INDEX ON grains (series) WHERE series IS NOT NULL AND ended_ms IS NOT NULL;
CREATE TABLE memories (
    gateway int NOT NULL, id bigint NOT NULL,  -- its grain's id times 32, plus its part
    stored_ms bigint NOT NULL, address bytea NOT NULL,
    entry bytea NOT NULL,  -- whole, in MessagePack. The columns after it are what finds it
    kind text NOT NULL, time float8 NOT NULL, until float8 NOT NULL, frame text,
    x float8 NOT NULL, y float8 NOT NULL, z float8 NOT NULL, radius float8 NOT NULL,
    layer text, label text, episode text, key text, revision bigint NOT NULL,
    cited bigint[],  -- the first four bytes of each address that its grain names
    length int, words tsvector,  -- null if it is not searched
    model text,  -- '' until it has a vector
    supplied boolean,  -- by the gateway's caller, and not made from the text
    embedding real[]  -- not pgvector's own type, so that a hub without it can have the table
) PARTITION BY LIST (gateway);
ALTER TABLE memories ALTER embedding SET STORAGE MAIN;
CREATE INDEX ON memories (id);
CREATE INDEX ON memories (address);
CREATE INDEX ON memories (kind, stored_ms);
CREATE INDEX ON memories (kind, until);
CREATE INDEX ON memories (kind, layer, until);
CREATE INDEX ON memories (frame, x, y);
CREATE INDEX ON memories (episode) WHERE episode IS NOT NULL;
CREATE INDEX ON memories (key) WHERE key IS NOT NULL;
CREATE INDEX ON memories (layer) WHERE label = 'interoception';
CREATE INDEX ON memories (model, id) WHERE model IS NOT NULL;
CREATE INDEX ON memories USING gin (words, cited) WITH (fastupdate = off);
CREATE FUNCTION me() RETURNS int LANGUAGE sql STABLE
RETURN (SELECT id FROM grainwire.gateways WHERE role = current_user);
CREATE FUNCTION instr(whole bytea, part bytea) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN position(part IN whole) > 0;  -- as a gateway's queries use it
CREATE FUNCTION claim(given text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE grainwire.gateways SET did = given WHERE role = session_user AND did IS NULL
$$;
CREATE FUNCTION make_period() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unit text := CASE NEW.parent WHEN 'segments' THEN 'month' WHEN 'grains' THEN 'year' END;
    start timestamp := date_trunc(unit, NEW.start::timestamp);
    parent text := format('%I.%I', TG_TABLE_SCHEMA, NEW.parent);
    child text := parent || to_char(start, '_YYYY_MM');
BEGIN
    IF unit IS NULL THEN RAISE 'only segments and grains have periods'; END IF;
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING STORAGE)', child, parent);
    EXECUTE format(
        'ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s)', parent, child,
        extract(epoch FROM start)::bigint * 1000,
        extract(epoch FROM start + ('1 ' || unit)::interval)::bigint * 1000
    );
    RETURN NULL;
END $$;
CREATE FUNCTION make_share(number int, server text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    share text := 'grainwire_' || number;
    parent text;
BEGIN
    IF to_regnamespace(share) IS NOT NULL THEN RETURN; END IF;
    EXECUTE format('CREATE SCHEMA %I', share);
    IF server IS NOT NULL THEN
        EXECUTE format('INSERT INTO grainwire_servers.%I VALUES (%s)', server, number);
        EXECUTE format(
            'IMPORT FOREIGN SCHEMA %I LIMIT TO (progress, periods, audit, absences, segments,'
            ' address_chunks, grains, memories) FROM SERVER %I INTO %I',
            share, 'grainwire_' || server, share
        );
        -- A search wants only its best few, and each comes with its vector.
        EXECUTE format('ALTER FOREIGN TABLE %I.memories OPTIONS (fetch_size ''40'')', share);
    END IF;
    FOREACH parent IN ARRAY
        '{progress,periods,audit,absences,segments,address_chunks,grains,memories}'::text[] LOOP
        IF server IS NULL THEN
            EXECUTE format(
                'CREATE TABLE %I.%I (LIKE grainwire.%2$I INCLUDING STORAGE) %s',
                share, parent, CASE parent
                    WHEN 'segments' THEN 'PARTITION BY RANGE (last_ms)'
                    WHEN 'grains' THEN 'PARTITION BY RANGE (time_ms)' END
            );
        END IF;
        EXECUTE format(
            'ALTER TABLE grainwire.%2$I ATTACH PARTITION %1$I.%2$I FOR VALUES IN (%3$s)',
            share, parent, number
        );
    END LOOP;
    IF server IS NULL THEN
        EXECUTE format(
            'CREATE UNIQUE INDEX ON %1$I.audit (seq, hash);'
            'CREATE TRIGGER make AFTER INSERT ON %1$I.periods'
            ' FOR EACH ROW EXECUTE FUNCTION grainwire.make_period();'
            'INSERT INTO %1$I.progress VALUES (%2$s, 0, 0, 0, 0, 0, '''')', share, number
        );
    END IF;
END $$;
-- On a data server, the front makes a share by inserting its number here.
CREATE SCHEMA grainwire_servers;
CREATE TABLE shares (number int NOT NULL);
CREATE FUNCTION make_asked_share() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM grainwire.make_share(NEW.number, NULL);
    RETURN NULL;
END $$;
CREATE TRIGGER make AFTER INSERT ON shares FOR EACH ROW EXECUTE FUNCTION make_asked_share();
REVOKE EXECUTE ON FUNCTION make_share, make_period, make_asked_share FROM PUBLIC;
ALTER TABLE devices ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON devices USING (gateway = (SELECT me()));
CREATE POLICY seen ON devices FOR SELECT USING (true);
ALTER TABLE boots ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON boots USING (gateway = (SELECT me()));
CREATE POLICY seen ON boots FOR SELECT USING (true);
ALTER TABLE shapes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shapes USING (gateway = (SELECT me()));
CREATE POLICY seen ON shapes FOR SELECT USING (true);
ALTER TABLE labels ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON labels USING (gateway = (SELECT me()));
CREATE POLICY seen ON labels FOR SELECT USING (true);
ALTER TABLE reports ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON reports USING (gateway = (SELECT me()));
CREATE POLICY seen ON reports FOR SELECT USING (true);
ALTER TABLE handovers ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON handovers USING (gateway = (SELECT me()));
CREATE POLICY seen ON handovers FOR SELECT USING (true);
ALTER TABLE stays ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON stays USING (gateway = (SELECT me()));
CREATE POLICY seen ON stays FOR SELECT USING (true);
ALTER TABLE models ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON models USING (gateway = (SELECT me()));
CREATE POLICY seen ON models FOR SELECT USING (true);
ALTER TABLE grainwire_keys.subjects ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON grainwire_keys.subjects USING (gateway = (SELECT me()));
CREATE FUNCTION sensor_segments(int, bigint, since bigint, until bigint)
RETURNS TABLE (clock text, boot text, times bigint[], seqs bigint[], cells text[])
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY SELECT stamp::json ->> 'clock', stamp::json ->> 'boot',
        s.times, s.seqs, s.cells
    FROM grainwire.segments s
    WHERE gateway = $1 AND shape = $2 AND last_ms >= since AND first_ms < until;
END $$;
CREATE FUNCTION sensor_grains(int, text, since bigint, until bigint)
RETURNS TABLE (time_ms bigint, device text, observer_type text, subject text, reading jsonb)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    holders int[] := ARRAY(
        SELECT gateway FROM grainwire.labels
        WHERE label = 'observer_id ' || $2 AND gateway <= $1
    );
BEGIN
    RETURN QUERY SELECT w.time_ms, w.device, w.observer_type, w.subject, w.reading
    FROM grainwire.grains w
    WHERE gateway = $1 AND observer_id = $2 AND w.time_ms >= since AND w.time_ms < until
        AND w.reading IS NOT NULL AND ended_ms IS NULL AND is_source = 0 AND NOT doubled
        AND NOT EXISTS (
            SELECT FROM grainwire.grains o
            WHERE o.gateway = ANY (holders) AND o.address = w.address AND o.id < w.id
                AND o.time_ms = w.time_ms AND o.reading = w.reading AND o.is_source = 0
                AND NOT o.doubled
            OFFSET 0
        );
END $$;
CREATE FUNCTION readings_ms(since bigint, until bigint) RETURNS TABLE (
    "time" timestamptz, gateway text, device text, sensor text, sensor_type text,
    subject text, channel text, value float8, "text" text, unit text, clock text, boot text,
    seq bigint
) LANGUAGE sql STABLE AS $$
    SELECT to_timestamp(0) + r.ms * interval '1 millisecond', g.name, d.name, h.observer_id,
        h.observer_type, h.subject, c.channel, CASE WHEN octet_length(r.cell) < 200
            AND r.cell ~ '^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9][0-9]?)?$'
            THEN r.cell::float8 END, coalesce(r.cell, ''), h.unit,
        s.clock, s.boot, r.seq
    FROM grainwire.shapes h
    JOIN grainwire.gateways g ON g.id = h.gateway
    JOIN grainwire.devices d ON d.id = h.device AND d.gateway = h.gateway,
    grainwire.sensor_segments(d.gateway, h.id, since, until) s,
    unnest(h.channels, s.cells) c (channel, joined),
    unnest(s.times, s.seqs, string_to_array(c.joined, chr(31))) r (ms, seq, cell)
    WHERE r.ms >= since AND r.ms < until
    UNION ALL
    SELECT to_timestamp(0) + w.time_ms * interval '1 millisecond', g.name, w.device, l.sensor,
        w.observer_type, w.subject, c.key, CASE WHEN octet_length(c.value) < 200
            AND c.value ~ '^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9][0-9]?)?$'
            THEN c.value::float8 END, c.value, w.reading ->> 'unit',
        w.reading ->> 'clock', w.reading ->> 'boot', (w.reading ->> 'seq')::bigint
    FROM (
        SELECT gateway, substr(label, length('observer_id ') + 1) AS sensor
        FROM grainwire.labels WHERE starts_with(label, 'observer_id ')
    ) l
    JOIN grainwire.gateways g ON g.id = l.gateway,
    grainwire.sensor_grains(g.id, l.sensor, since, until) w,
    jsonb_each_text(w.reading -> 'cells') c
$$;
CREATE VIEW readings AS SELECT * FROM readings_ms(0, 1::bigint << 62);
CREATE FUNCTION readings_between(since timestamptz, until timestamptz) RETURNS SETOF readings
LANGUAGE sql STABLE AS $$
    SELECT * FROM grainwire.readings_ms(
        ceil(extract(epoch FROM since) * 1000)::bigint, ceil(extract(epoch FROM until) * 1000)::bigint)
$$;
