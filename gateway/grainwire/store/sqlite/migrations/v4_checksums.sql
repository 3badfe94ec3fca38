-- SQLite has no checksums of its own, so a flipped bit would be read as another number.

-- Null in rows from before this version, which are checked by their grains' addresses.
ALTER TABLE segments ADD COLUMN checksum INTEGER;
ALTER TABLE journal ADD COLUMN checksum INTEGER;
ALTER TABLE waiting ADD COLUMN checksum INTEGER;

ALTER TABLE summaries ADD COLUMN checksum REAL;
UPDATE summaries
    SET checksum = (shape + hour + slot + segment + first_ms % 1000003 + last_ms % 1000003 + count)
        * (minimum + 1.0 / (1 << 62)) / (maximum + 1.0 / (1 << 62)) * (total + 1.0 / (1 << 62));

ALTER TABLE rollups ADD COLUMN checksum INTEGER;
UPDATE rollups
    SET checksum = crc32(CAST(device || observer_id || channel || unit AS BLOB), NULL,
        hour_ms + 0, count + 0, minimum + 0, maximum + 0, total + 0);
