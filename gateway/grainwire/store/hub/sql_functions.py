"""The functions with which a hub makes its own partitions, on whichever server holds them."""

SHARED = (
    "progress",
    "periods",
    "audit",
    "absences",
    "segments",
    "address_chunks",
    "grains",
    "memories",
)

# ATTACH, unlike PARTITION OF, holds up no reader and no other gateway.
FUNCTIONS = f"""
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
                'IMPORT FOREIGN SCHEMA %I LIMIT TO ({", ".join(SHARED)}) FROM SERVER %I INTO %I',
                share, 'grainwire_' || server, share
            );
            -- A search wants only its best few, and each comes with its vector.
            EXECUTE format('ALTER FOREIGN TABLE %I.memories OPTIONS (fetch_size ''40'')', share);
        END IF;
        FOREACH parent IN ARRAY '{{{",".join(SHARED)}}}'::text[] LOOP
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
"""
