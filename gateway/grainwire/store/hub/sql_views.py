"""Readings as plain rows, for Grafana and any other SQL client."""

NUMBER = r"'^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9][0-9]?)?$'"

_VALUE = f"CASE WHEN octet_length({{0}}) < 200 AND {{0}} ~ {NUMBER} THEN {{0}}::float8 END"
_MS = "(extract(epoch FROM {}) * 1000)"

# A filter on a view's time cannot skip segments, so the function is given the range itself.
VIEWS = f"""
    CREATE FUNCTION readings_ms(since bigint, until bigint) RETURNS TABLE (
        "time" timestamptz, gateway text, device text, sensor text, sensor_type text,
        subject text, channel text, value float8, "text" text, unit text, clock text, boot text,
        seq bigint
    ) LANGUAGE sql STABLE AS $$
        SELECT to_timestamp(0) + r.ms * interval '1 millisecond', g.name, d.name, h.observer_id,
            h.observer_type, h.subject, c.channel,
            {_VALUE.format("r.cell")}, coalesce(r.cell, ''), h.unit,
            substring(s.stamp FROM '"clock": "([a-z]+)"'),
            substring(s.stamp FROM '"boot": "([-0-9a-f]+)"'), r.seq
        FROM grainwire.shapes h
        JOIN grainwire.gateways g ON g.id = h.gateway
        JOIN grainwire.devices d ON d.id = h.device AND d.gateway = h.gateway,
        LATERAL (
            SELECT stamp, times, seqs, cells FROM grainwire.segments
            WHERE gateway = h.gateway AND shape = h.id AND last_ms >= since AND first_ms < until
            OFFSET 0  -- a sensor at a time, so that a data server sends only what is asked for
        ) s,
        unnest(h.channels, s.cells) c (channel, joined),
        unnest(s.times, s.seqs, string_to_array(c.joined, chr(31))) r (ms, seq, cell)
        WHERE r.ms >= since AND r.ms < until
        UNION ALL
        SELECT to_timestamp(0) + w.time_ms * interval '1 millisecond', g.name, w.device,
            w.observer_id, w.observer_type, w.subject, c.key,
            {_VALUE.format("c.value")}, c.value, w.reading ->> 'unit',
            w.reading ->> 'clock', w.reading ->> 'boot', (w.reading ->> 'seq')::bigint
        FROM grainwire.grains w
        JOIN grainwire.gateways g ON g.id = w.gateway,
        jsonb_each_text(w.reading -> 'cells') c
        WHERE w.reading IS NOT NULL AND w.time_ms >= since AND w.time_ms < until
            AND w.ended_ms IS NULL AND w.is_source = 0 AND NOT w.doubled AND NOT EXISTS (
                SELECT FROM grainwire.grains o
                WHERE o.address = w.address AND o.reading = w.reading AND o.id < w.id
                    AND o.time_ms = w.time_ms AND o.is_source = 0 AND NOT o.doubled
                OFFSET 0
            )
    $$;
    CREATE VIEW readings AS SELECT * FROM readings_ms(0, 1::bigint << 62);
    CREATE FUNCTION readings_between(since timestamptz, until timestamptz) RETURNS SETOF readings
    LANGUAGE sql STABLE AS $$
        SELECT * FROM grainwire.readings_ms(
            ceil({_MS.format("since")})::bigint, ceil({_MS.format("until")})::bigint
        )
    $$;
"""
