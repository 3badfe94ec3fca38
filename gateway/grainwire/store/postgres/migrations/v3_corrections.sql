-- A device's former names and places, as JSON. It is null while it has none.
ALTER TABLE devices ADD history text CHECK (json_typeof(history::json) = 'object');

-- What a gateway's operator has said of its sensors, from the tags of the grains that say it.
CREATE FUNCTION corrections_of(int) RETURNS TABLE (
    device text, sensor text, channel text, unit text, action text, since numeric, until numeric,
    scale numeric, "offset" numeric, turn numeric, kind text, valid text, rank numeric
) LANGUAGE plpgsql STABLE ROWS 5 SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY SELECT t ->> 'device', t ->> 'sensor', t ->> 'channel', t ->> 'unit',
        t ->> 'action', coalesce((t ->> 'since')::numeric, -1e19),
        coalesce((t ->> 'until')::numeric, 1e19), coalesce((t ->> 'scale')::numeric, 1),
        coalesce((t ->> 'offset')::numeric, 0), nullif((t ->> 'turn')::numeric, 0),
        t ->> 'kind', t ->> 'valid', said.time_ms * 1e19 + said.id
    FROM (
        SELECT time_ms, id, (
            SELECT jsonb_object_agg(split_part(tag, '=', 1), substr(tag, strpos(tag, '=') + 1))
            FROM unnest(tags) tag
        ) AS t
        FROM grainwire.grains
        WHERE gateway = $1 AND tags @> '{gw:corrects,version=1}' AND relation = 'gw:corrects'
            AND ended_ms IS NULL AND NOT EXISTS (
                SELECT FROM unnest(tags) tag WHERE tag ~ '^(since|until|scale|offset|turn)='
                    AND tag !~ '^[a-z]+=-?[0-9]{1,19}(\.[0-9]{1,30})?$'
            )
        OFFSET 0
    ) said;
END $$;

CREATE FUNCTION valid_range(text) RETURNS numrange LANGUAGE sql IMMUTABLE RETURN (
    SELECT CASE WHEN low > high THEN NULL ELSE numrange(low, high, '[]') END
    FROM (
        SELECT nullif(ends[1], '')::numeric AS low, nullif(ends[2], '')::numeric AS high
        FROM regexp_match(
            $1, '^((?:-?[0-9]{1,30}(?:\.[0-9]{1,30})?(?:e[-+]?[0-9]{1,2})?)?)'
                '\.\.((?:-?[0-9]{1,30}(?:\.[0-9]{1,30})?(?:e[-+]?[0-9]{1,2})?)?)$'
        ) ends
    ) parsed
);

-- The range that a sensor's grains declare, which SQL cannot read from a shape's bytes.
CREATE TABLE declared_ranges (
    gateway int, shape bigint, valid text NOT NULL, PRIMARY KEY (gateway, shape)
);
ALTER TABLE declared_ranges ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON declared_ranges USING (gateway = (SELECT me()));
CREATE POLICY seen ON declared_ranges FOR SELECT USING (true);
DO $$
DECLARE name text;
BEGIN
    FOR name IN SELECT role FROM gateways WHERE to_regrole(quote_ident(role)) IS NOT NULL LOOP
        EXECUTE format('GRANT INSERT, UPDATE ON declared_ranges TO %I', name);
    END LOOP;
END $$;

-- The corrections of one sensor. A gateway's count only for the devices that it has had.
CREATE FUNCTION sensor_corrections(int, device_name text, observer text, its_unit text)
RETURNS TABLE (
    channel text, action text, since numeric, until numeric, scale numeric, "offset" numeric,
    turn numeric, valid text, rank numeric
) LANGUAGE sql STABLE ROWS 2 AS $$
    SELECT c.channel, c.action, c.since, c.until, c.scale, c."offset", c.turn, c.valid, c.rank
    FROM (
        SELECT gateway, encode(id, 'hex') AS device FROM grainwire.devices
        WHERE id IN (SELECT id FROM grainwire.devices WHERE gateway = $1 AND name = device_name)
        UNION ALL SELECT $1, '' WHERE device_name IS NULL
    ) d
    JOIN grainwire.labels l ON l.label = 'gw:corrects' AND l.gateway = d.gateway,
    grainwire.corrections_of(l.gateway) c
    WHERE c.device = d.device AND c.sensor = observer
        AND coalesce(c.unit = coalesce(its_unit, ''), true)
$$;

-- One channel's time, cut into the stretches that are not discarded, each with its calibration.
CREATE FUNCTION sensor_course(int, device_name text, observer text, its_unit text, its_channel text)
RETURNS TABLE (since bigint, until bigint, scale numeric, "offset" numeric, turn numeric, valid numrange)
LANGUAGE plpgsql STABLE ROWS 1 AS $$
#variable_conflict use_column
DECLARE
    declared text := (
        SELECT r.valid FROM grainwire.devices d
        JOIN grainwire.shapes h ON h.device = d.id AND h.gateway = d.gateway
        JOIN grainwire.declared_ranges r ON r.gateway = h.gateway AND r.shape = h.id
        WHERE d.gateway = $1 AND d.name = device_name AND h.observer_id = observer
            AND h.unit IS NOT DISTINCT FROM its_unit
        ORDER BY h.id DESC LIMIT 1
    );
BEGIN
    RETURN QUERY WITH own AS MATERIALIZED (
        SELECT * FROM grainwire.sensor_corrections($1, device_name, observer, its_unit)
        WHERE coalesce(channel = its_channel, true)
    ), starts AS (
        SELECT DISTINCT greatest(0, least(start, 1::bigint << 62))::bigint AS start FROM (
            SELECT 0 AS start UNION SELECT unnest(ARRAY[since, until]) FROM own
        ) ends
    ), stretches AS (
        SELECT start, lead(start, 1, 1::bigint << 62) OVER (ORDER BY start) AS stop FROM starts
    )
    SELECT start, stop, ruling.scale, ruling."offset", ruling.turn, grainwire.valid_range(coalesce(
        (SELECT nullif(valid, 'declared') FROM own WHERE valid IS NOT NULL AND channel <> ''
            ORDER BY rank DESC LIMIT 1),
        (SELECT nullif(valid, 'declared') FROM own WHERE valid IS NOT NULL AND channel IS NULL
            ORDER BY rank DESC LIMIT 1),
        declared
    ))
    FROM stretches LEFT JOIN LATERAL (
        SELECT * FROM own WHERE action IN ('calibration', 'discard') AND since <= start AND start < until
        ORDER BY action = 'discard' DESC, rank DESC LIMIT 1
    ) ruling ON true
    WHERE start < stop AND ruling.action IS DISTINCT FROM 'discard';
END $$;

CREATE FUNCTION cell_number(cell text) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE WHEN octet_length(cell) < 200
    AND cell ~ '^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9][0-9]?)?$' THEN cell::float8 END;

CREATE FUNCTION calibrated(cell text, scale numeric, "offset" numeric, turn numeric) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE
    WHEN scale IS NULL OR cell_number(cell) IS NULL THEN cell
    WHEN turn IS NULL THEN (cell::numeric * scale + "offset")::text
    ELSE (((cell::numeric * scale + "offset") % turn + turn) % turn)::text END;

CREATE FUNCTION is_valid(cell text, valid numrange) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN valid IS NULL OR cell_number(cell) IS NULL THEN true ELSE valid @> cell::numeric END;

-- The name that a whole grain's device has today.
CREATE FUNCTION present_name(int, borne text, time_ms bigint) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((
    SELECT name FROM grainwire.devices, json_array_elements(history::json -> 'past') earlier
    WHERE gateway = $1 AND earlier ->> 1 = borne AND name <> borne AND (
        (earlier -> 0)::text::jsonb > to_jsonb(time_ms)
        OR NOT EXISTS (SELECT FROM grainwire.devices WHERE gateway = $1 AND name = borne)
    )
    ORDER BY (earlier -> 0)::text::jsonb LIMIT 1
), borne);

CREATE FUNCTION values_ms(since bigint, until bigint, raw boolean) RETURNS SETOF readings
LANGUAGE sql STABLE AS $$
    SELECT to_timestamp(0) + r.ms * interval '1 millisecond', g.name, d.name, h.observer_id,
        h.observer_type, h.subject, c.channel,
        grainwire.cell_number(grainwire.calibrated(r.cell, k.scale, k."offset", k.turn)),
        coalesce(grainwire.calibrated(r.cell, k.scale, k."offset", k.turn), ''), h.unit,
        s.clock, s.boot, r.seq
    FROM grainwire.shapes h
    JOIN grainwire.gateways g ON g.id = h.gateway
    JOIN grainwire.devices d ON d.id = h.device AND d.gateway = h.gateway,
    unnest(h.channels) WITH ORDINALITY c (channel, place),
    LATERAL (
        SELECT greatest($1, o.since) AS since, least($2, o.until) AS until, scale, "offset", turn, valid
        FROM grainwire.sensor_course(d.gateway, d.name, h.observer_id, h.unit, c.channel) o
        WHERE NOT raw AND o.since < $2 AND o.until > $1
        UNION ALL SELECT $1, $2, NULL, NULL, NULL, NULL WHERE raw
    ) k,
    grainwire.sensor_segments(d.gateway, h.id, k.since, k.until) s,
    unnest(s.times, s.seqs, string_to_array(s.cells[c.place], chr(31))) r (ms, seq, cell)
    WHERE r.ms >= k.since AND r.ms < k.until AND grainwire.is_valid(r.cell, k.valid)
    UNION ALL
    SELECT to_timestamp(0) + w.time_ms * interval '1 millisecond', g.name, w.device, l.sensor,
        w.observer_type, w.subject, w.channel,
        grainwire.cell_number(grainwire.calibrated(w.cell, k.scale, k."offset", k.turn)),
        grainwire.calibrated(w.cell, k.scale, k."offset", k.turn), w.reading ->> 'unit',
        w.reading ->> 'clock', w.reading ->> 'boot', (w.reading ->> 'seq')::bigint
    FROM (
        SELECT gateway, substr(label, length('observer_id ') + 1) AS sensor,
            NOT raw AND EXISTS (
                SELECT FROM grainwire.labels o WHERE o.gateway = own.gateway AND o.label = 'gw:corrects'
            ) AS is_corrected
        FROM grainwire.labels own WHERE starts_with(label, 'observer_id ')
    ) l
    JOIN grainwire.gateways g ON g.id = l.gateway,
    LATERAL (
        SELECT time_ms, observer_type, subject, reading, c.key AS channel, c.value AS cell,
            CASE WHEN device IS NOT NULL THEN grainwire.present_name(g.id, device, time_ms) END AS device
        FROM grainwire.sensor_grains(g.id, l.sensor, $1, $2), jsonb_each_text(reading -> 'cells') c
    ) w,
    LATERAL (
        SELECT scale, "offset", turn, valid
        FROM grainwire.sensor_course(g.id, w.device, l.sensor, w.reading ->> 'unit', w.channel) o
        WHERE l.is_corrected AND o.since <= w.time_ms AND w.time_ms < o.until
        UNION ALL SELECT NULL, NULL, NULL, NULL WHERE NOT l.is_corrected
    ) k
    WHERE grainwire.is_valid(w.cell, k.valid)
$$;

CREATE OR REPLACE FUNCTION readings_ms(since bigint, until bigint) RETURNS TABLE (
    "time" timestamptz, gateway text, device text, sensor text, sensor_type text,
    subject text, channel text, value float8, "text" text, unit text, clock text, boot text,
    seq bigint
) LANGUAGE sql STABLE AS $$ SELECT * FROM grainwire.values_ms(since, until, false) $$;

CREATE VIEW raw_readings AS SELECT * FROM values_ms(0, 1::bigint << 62, true);
