"""Readings as plain rows, for Grafana and any other SQL client.

The small tables say which sensors a query wants, and a function reads each from its own share. So
a query plans for no other gateway's partitions, and a data server sends only what is asked for.
"""

NUMBER = r"'^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9][0-9]?)?$'"

_VALUE = f"CASE WHEN octet_length({{0}}) < 200 AND {{0}} ~ {NUMBER} THEN {{0}}::float8 END"
_TIME = "to_timestamp(0) + {} * interval '1 millisecond'"
_MS = "ceil(extract(epoch FROM {}) * 1000)::bigint"
_PLANNED_AFRESH = "LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_custom_plan"

# A filter on a view's time cannot skip segments, so a function is given the range itself.
VIEWS = f"""
    CREATE FUNCTION sensor_segments(int, bigint, since bigint, until bigint)
    RETURNS TABLE (clock text, boot text, times bigint[], seqs bigint[], cells text[])
    {_PLANNED_AFRESH} AS $$
    BEGIN
        RETURN QUERY SELECT stamp::json ->> 'clock', stamp::json ->> 'boot',
            s.times, s.seqs, s.cells
        FROM grainwire.segments s
        WHERE gateway = $1 AND shape = $2 AND last_ms >= since AND first_ms < until;
    END $$;

    CREATE FUNCTION sensor_grains(int, text, since bigint, until bigint)
    RETURNS TABLE (time_ms bigint, device text, observer_type text, subject text, reading jsonb)
    {_PLANNED_AFRESH} AS $$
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
        SELECT {_TIME.format("r.ms")}, g.name, d.name, h.observer_id, h.observer_type, h.subject,
            c.channel, {_VALUE.format("r.cell")}, coalesce(r.cell, ''), h.unit,
            s.clock, s.boot, r.seq
        FROM grainwire.shapes h
        JOIN grainwire.gateways g ON g.id = h.gateway
        JOIN grainwire.devices d ON d.id = h.device AND d.gateway = h.gateway,
        grainwire.sensor_segments(d.gateway, h.id, since, until) s,
        unnest(h.channels, s.cells) c (channel, joined),
        unnest(s.times, s.seqs, string_to_array(c.joined, chr(31))) r (ms, seq, cell)
        WHERE r.ms >= since AND r.ms < until
        UNION ALL
        SELECT {_TIME.format("w.time_ms")}, g.name, w.device, l.sensor, w.observer_type, w.subject,
            c.key, {_VALUE.format("c.value")}, c.value, w.reading ->> 'unit',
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
        SELECT * FROM grainwire.readings_ms({_MS.format("since")}, {_MS.format("until")})
    $$;
"""
