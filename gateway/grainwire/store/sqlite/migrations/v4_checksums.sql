-- SQLite has no checksums of its own, so a flipped bit would be read as another number.

-- Null in rows from before this version, which are checked by their grains' addresses.
ALTER TABLE segments ADD COLUMN checksum INTEGER;
ALTER TABLE journal ADD COLUMN checksum INTEGER;
ALTER TABLE waiting ADD COLUMN checksum INTEGER;

ALTER TABLE summaries ADD COLUMN checksum REAL;
UPDATE summaries
    SET checksum = first_ms % 1000003 + last_ms % 1000003 + count + minimum + maximum + total;

ALTER TABLE rollups ADD COLUMN checksum REAL;
UPDATE rollups
    SET checksum = (crc32(CAST(device || observer_id || channel || unit AS BLOB)) + hour_ms) % 1000003
        + count + minimum + maximum + total;
