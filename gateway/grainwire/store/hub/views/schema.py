"""The hub's tables for series and memory. What is in them follows from segments and grains."""

CATALOGUE = """
    CREATE TABLE stays (  -- where each sensor has been
        gateway int, shape bigint, digest bytea, placing_json text NOT NULL,
        first_ms bigint NOT NULL, last_ms bigint NOT NULL,
        PRIMARY KEY (gateway, shape, digest)
    );
    CREATE TABLE models (  -- each gateway's embedding model. The hub's own, if any, prevails
        gateway int PRIMARY KEY, model text NOT NULL, generation bigint NOT NULL,
        vectors bigint NOT NULL
    );
"""

# A sensor's segments lie a page apart, so its summaries are read from an index that has room.
BRIEF = "octet_length(hours) <= 1500"

SHARES = f"""
    CREATE INDEX ON segments (shape, last_ms, first_ms) INCLUDE (gateway, hours) WHERE {BRIEF};
    CREATE INDEX ON segments (shape, last_ms) WHERE NOT {BRIEF};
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
"""
