-- Only a table's owner can index it, so a gateway asks here, and for its own share alone.
-- The index is of one width, and leaves the rows of any other out.
CREATE FUNCTION index_vectors(share int, width int) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- A parallel build needs more shared memory than a container has by default.
SET max_parallel_maintenance_workers = 0 SET maintenance_work_mem = '512MB' AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM grainwire.gateways, pg_namespace
        WHERE id = share AND nspname = 'grainwire'
            AND (role = session_user OR pg_has_role(session_user, nspowner, 'USAGE'))
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'that is another gateway''s share';
    END IF;
    EXECUTE format(
        'CREATE INDEX IF NOT EXISTS memories_by_meaning_%2$s ON grainwire_%1$s.memories'
        ' USING hnsw ((embedding::%3$s.halfvec(%2$s)) %3$s.halfvec_ip_ops)'
        ' WHERE cardinality(embedding) = %2$s',
        share, width, (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')
    );
END $$;

-- A search first counts what its filter leaves of each share. With `gateway`, that reads no rows.
DROP INDEX memories_kind_until_idx, memories_kind_layer_until_idx;
CREATE INDEX ON memories (kind, until) INCLUDE (gateway);
CREATE INDEX ON memories (kind, layer, until) INCLUDE (gateway);
